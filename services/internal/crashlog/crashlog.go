// Package crashlog finds the root error in the log of a crashed process.
package crashlog

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	maxLogLines = 1000
	maxLogBytes = 64 << 10
	maxLine     = 300
	// maxMessage is how much of a line, or of a message of several lines, is read.
	maxMessage = 2000
	// maxFrames is how many of the innermost frames identify a bug.
	maxFrames = 4
	// maxSteps is how many errors are passed over, each for being the result of the one before.
	maxSteps = 6
)

// failure is one stack trace, or one line that reports an error.
type failure struct {
	line string
	// causes holds the messages of an error and of those that it wraps, the innermost first. It is empty for a lone line.
	causes []string
	// identity is the part of the line that identifies the bug. Frames name functions, the innermost first.
	identity string
	frames   []string
	// traced is true for a stack trace whose error is in the log too.
	traced bool
	// fault is set by the parser only if the frames tell it.
	fault
	// start is the index of its first line, and end of the line after it. Both are 0 if there is no failure.
	start, end int
}

// parsers each return their language's last trace.
var parsers = []func(lines []string) failure{goTrace, pythonTrace, rustTrace, exceptionTrace, rubyTrace, phpTrace, elixirTrace, springReport}

// Read returns the root error of a log. It is zero for an empty log. It reads the last 1,000 lines and 64 KiB, in linear time.
func Read(log string) RootError {
	log = text.Tail(log, maxLogLines, maxLogBytes)
	last := lastRead.Load()
	if last == nil || last.log != log {
		last = &reading{log, findRoot(log)}
		lastRead.Store(last)
	}
	return last.root.clone()
}

type reading struct {
	log  string
	root RootError
}

// lastRead spares work, and changes no result. A crash, its incident and its diagnosis each ask about the same log in turn.
var lastRead atomic.Pointer[reading]

func findRoot(log string) RootError {
	lines := unwrap(text.Block(log))
	entries := classify(lines)
	root := lastFailure(lines, entries)
	if root.end == 0 {
		root = lastWords(entries)
		if at := lastIndex(lines, func(line string) bool { return strings.ContainsFunc(line, isWordRune) }); root.end == 0 && at >= 0 {
			root = entry{text: lines[at]}.failure(at)
		}
	} else {
		root = rootOf(root, lines, entries)
	}
	if root.line == "" {
		return RootError{}
	}
	if root.address.Host == "" && (root.kind == Overloaded || root.kind.Unreachable() && throughDriver(lines[root.start:root.end])) {
		root.address = onlyDatabase(lines)
	}
	frames := slices.Compact(root.frames)
	sum := sha256.Sum256([]byte(root.identity + "\n" + strings.Join(frames[:min(len(frames), maxFrames)], "\n")))
	return RootError{
		Line: text.Cut(text.Line(root.line), maxLine), Fingerprint: hex.EncodeToString(sum[:6]), Unhandled: root.traced && !isEcho(root.line),
		Kind: root.kind, Address: root.address, Path: root.path, Resolver: root.resolver, Listening: listening(entries),
	}
}

// lastFailure returns the last trace or error, unless the process outlived it.
func lastFailure(lines []string, entries []entry) failure {
	var trace failure
	for _, parse := range parsers {
		if found := parse(lines); found.end > trace.end {
			trace = found
		}
	}
	f := lastError(entries, trace.end)
	// What a program logs as it goes down after a trace, short of a fatal error of its own, is not why it does.
	if trace.end > 0 && !outlived(entries[trace.end:]) && (f.end == 0 || entries[f.start].level < fatal || isEcho(f.line)) {
		f = trace
	}
	if f.end > 0 {
		f.explain()
	}
	return f
}

// rootOf goes back from an error that does not say why to the one that does.
func rootOf(f failure, lines []string, entries []entry) failure {
	for range maxSteps {
		if first := firstOfCascade(f, entries); first.end > 0 {
			return first
		}
		echo := isEcho(f.line) || isOutcome(f.line) || isAftermath(f, lines)
		if f.kind != "" && f.kind != ConnectionFailed || !echo && !isBare(f.line) && f.kind == "" {
			break
		}
		earlier := lastFailure(lines[:f.start], entries[:f.start])
		if earlier.kind == "" && echo {
			// A program that retries often only warns, until it gives up.
			if warned := lastWarning(entries[:f.start]); warned.end > earlier.end {
				earlier = warned
			}
		}
		// An error that may stand by itself gives way only to a known kind of error just before it.
		explains := earlier.kind != "" && countEntries(entries[earlier.end:f.start]) <= 1 && (f.kind == "" || earlier.kind.network())
		if earlier.end == 0 || !explains && (!echo || f.kind != "") {
			break
		}
		earlier.traced = earlier.traced || f.traced && !isEcho(f.line)
		f = earlier
	}
	return f
}

// explain finds the kind of error in the failure's messages, and lets the one that says most of it be the line.
func (f *failure) explain() {
	if len(f.causes) == 0 {
		f.causes = []string{f.line}
	}
	for i, message := range f.causes {
		found := recognize(message)
		switch {
		case found.kind == "":
			continue
		case f.kind == "" && (i == 0 || found.kind != ConnectionFailed):
			// A wrapper says "cannot connect" whatever went wrong, so that counts only from the innermost error.
			f.fault = found
			if recognize(f.line).kind != found.kind {
				f.line = firstLine(message)
			}
		case f.kind.network() && found.kind.network() && f.address.Host == "" && found.address.Host != "":
			// The innermost error knows what happened, and one further out to whom.
			f.address = found.address
			if found.kind == f.kind {
				f.line = firstLine(message)
			}
		}
	}
	for _, message := range f.causes {
		// Java's own error names no port. The server that wraps it does.
		if f.kind == AddressInUse && f.address.Port == 0 && binding.MatchString(message) {
			f.address.Port = localPort(firstLine(message))
		}
	}
}

func firstLine(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	return line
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

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

func isIndented(line string) bool { return hasAnyPrefix(line, " ", "\t") }
