// Package crashlog finds the root error in the log of a crashed process.
package crashlog

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	maxLogLines = 1000
	maxLogBytes = 64 << 10
	maxLine     = 300
	// maxFrames is how many of the innermost frames identify a bug.
	maxFrames = 4
	// staleAfter is how many lines may follow a trace that is still taken for the cause.
	staleAfter = 20
)

// failure is one trace, or failing that one line.
type failure struct {
	line string
	// kind is the part of the line that identifies the bug. Frames name functions, the innermost first.
	kind   string
	frames []string
	// end is the index of the line after it.
	end int
}

// parsers each return their language's last trace; its end is 0 if there is none.
var parsers = []func(lines []string) failure{goTrace, pythonTrace, rustTrace, exceptionTrace}

// Read returns the root error of a log. It is zero for an empty log.
func Read(log string) RootError {
	lines := unwrap(text.Block(text.Tail(log, maxLogLines, maxLogBytes)))
	var last failure
	for _, parse := range parsers {
		if found := parse(lines); found.end > last.end {
			last = found
		}
	}
	// An error that the process logged and outlived is not why it ended.
	if after := lines[last.end:]; last.end == 0 || len(after) > staleAfter || slices.ContainsFunc(after, isLastWords) {
		last = plainFailure(after)
	}
	if last.line == "" {
		return RootError{}
	}
	frames := slices.Compact(last.frames)
	sum := sha256.Sum256([]byte(last.kind + "\n" + strings.Join(frames[:min(len(frames), maxFrames)], "\n")))
	return RootError{Line: text.Cut(text.Line(last.line), maxLine), Fingerprint: hex.EncodeToString(sum[:6])}
}

// lastIndex returns the index of the last line that satisfies match, or -1.
func lastIndex(lines []string, match func(string) bool) int {
	for i, line := range slices.Backward(lines) {
		if match(line) {
			return i
		}
	}
	return -1
}

// ownFrames drops the frames of the runtime and of libraries, unless there are no others.
func ownFrames(frames []string, foreign func(string) bool) []string {
	if own := slices.DeleteFunc(slices.Clone(frames), foreign); len(own) > 0 {
		return own
	}
	return frames
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

func baseName(path string) string { return path[strings.LastIndexAny(path, `/\`)+1:] }
