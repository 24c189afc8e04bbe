package crashlog

import (
	"regexp"
	"slices"
	"strings"
)

var (
	goHeader = regexp.MustCompile(`^(?:panic: |fatal error: |SIG[A-Z]+: )`)
	goFrame  = regexp.MustCompile(`^([^\s(]\S*)\(.*\)$`)
	// numbering is how compilers tell closures and lambdas apart; it shifts with unrelated edits.
	numbering = regexp.MustCompile(`\.func[\d.]+|\$+Lambda[$/\w]*|\$[0-9a-f]+\b|\$Proxy\d+|__\w*\d\w*|\|\d+_\d+|::h[0-9a-f]{16}|\[[0-9a-f]{8,}\]`)
)

func goTrace(lines []string) failure {
	isGoroutine := func(line string) bool { return strings.HasPrefix(line, "goroutine ") && strings.HasSuffix(line, "]:") }
	start := lastIndex(lines, goHeader.MatchString)
	first := slices.IndexFunc(lines[start+1:], isGoroutine)
	if first < 0 {
		return failure{}
	}
	first += start + 1
	var f failure
	for _, line := range lines[first+1:] {
		if line == "" || strings.HasPrefix(line, "created by ") {
			break
		}
		if m := goFrame.FindStringSubmatch(line); m != nil {
			f.frames = append(f.frames, numbering.ReplaceAllLiteralString(m[1], ""))
		}
	}
	f.frames = ownFrames(f.frames, func(frame string) bool {
		return frame == "panic" || hasAnyPrefix(frame, "runtime.", "runtime/", "internal/", "log.")
	})
	f.end = 1 + max(first, lastIndex(lines, func(line string) bool { return strings.HasPrefix(line, "\t") && strings.Contains(line, ".go:") }))
	if start < 0 {
		// The trace of a recovered panic or of a fatal log call follows its message.
		logged := plainFailure(lines[:first])
		f.line, f.kind = logged.line, logged.kind
		if f.line == "" && len(f.frames) > 0 {
			f.line = "in " + f.frames[0]
		}
		return f
	}
	f.line, f.kind = lines[start], gist(lines[start], f.frames)
	return f
}

var (
	pythonFrame = regexp.MustCompile(`^[ |]+File "(.+)", line \d+(?:, in (.+))?$`)
	pythonError = regexp.MustCompile(`^(?:[ |]*\| )?(([A-Za-z_][\w.<>]*)(?::.*)?)$`)
)

func pythonTrace(lines []string) failure {
	last := lastIndex(lines, pythonFrame.MatchString)
	if last < 0 {
		return failure{}
	}
	at := slices.IndexFunc(lines[last:], pythonError.MatchString)
	if at < 0 {
		return failure{}
	}
	var frames []string
	for _, line := range slices.Backward(lines[:last+1]) {
		if !strings.HasPrefix(line, " ") || strings.Contains(line, "Traceback (") {
			break
		}
		if m := pythonFrame.FindStringSubmatch(line); m != nil {
			frame := baseName(m[1]) + " " + m[2]
			if strings.Contains(m[1], "/lib/python") || strings.HasPrefix(m[1], "<frozen") {
				frame = "lib " + frame
			}
			frames = append(frames, frame)
		}
	}
	frames = ownFrames(frames, func(frame string) bool { return strings.HasPrefix(frame, "lib ") })
	line := pythonError.FindStringSubmatch(lines[last+at])[1]
	kind := gist(line, frames)
	if strings.HasSuffix(frames[0], " <module>") {
		// All of a module's top level is one frame, so only the name of the missing key or module tells two bugs apart.
		kind = generalize(line)
	}
	return failure{line: line, kind: kind, frames: frames, end: last + at + 1}
}

var (
	// rustHeader has the message in quotes before the place, or since Rust 1.73 on the next line.
	rustHeader = regexp.MustCompile(`^thread '.*?'(?: \(\d+\))? panicked at (?:'(.*)', )?(\S+?):\d+:\d+:?$`)
	rustDetail = regexp.MustCompile(`^(?:\s+\d+: |\s+at |stack backtrace:|note: )`)
)

// rustTrace leaves the backtrace out of the fingerprint, since whether there is one is a setting.
func rustTrace(lines []string) failure {
	start := lastIndex(lines, rustHeader.MatchString)
	if start < 0 {
		return failure{}
	}
	m := rustHeader.FindStringSubmatch(lines[start])
	message, end := m[1], start+1
	if message == "" && end < len(lines) {
		message, end = lines[end], end+1
	}
	end += 1 + lastIndex(lines[end:], rustDetail.MatchString)
	frames := []string{generalize(m[2])}
	return failure{line: "panicked at " + m[2] + ": " + message, kind: generalize(message), frames: frames, end: end}
}
