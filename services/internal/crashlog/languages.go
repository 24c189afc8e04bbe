package crashlog

import (
	"slices"
	"strings"
)

var (
	goHeader = mustCompile(`^(?:panic: |fatal error: |SIG[A-Z]+: )`)
	goFrame  = mustCompile(`^([^\s(]\S*)\(.*\)$`)
	goPlace  = mustCompile(`^\s*\S+\.(?:go|s):\d+(?: \+0x.*)?$`)
	// numbering is how compilers tell closures and lambdas apart; it shifts with unrelated edits.
	numbering = mustCompile(`\.func[\d.]+|\$+Lambda[$/\w]*|\$[0-9a-f]+\b|\$Proxy\d+|__\w*\d\w*|\|\d+_\d+|::h[0-9a-f]{16}|\[[0-9a-f]{8,}\]`)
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
	f.end = 1 + max(first, lastIndex(lines, func(line string) bool { return goPlace.MatchString(line) }))
	if start < 0 {
		// The trace of a recovered panic or of a fatal log call follows its message.
		logged := lastError(classify(lines[:first]), 0)
		f.line, f.identity, f.start, f.traced = logged.line, logged.identity, logged.start, logged.end > 0
		if f.line == "" && len(f.frames) > 0 {
			f.line = "in " + f.frames[0]
		}
		return f
	}
	// SIGQUIT is sent from outside, to see the stacks.
	f.line, f.identity, f.start, f.traced = lines[start], gist(lines[start], f.frames), start, !strings.HasPrefix(lines[start], "SIGQUIT")
	f.causes = []string{message(lines[start:first])}
	return f
}

var (
	pythonFrame = mustCompile(`^[ |]*File "(.+)", line \d+(?:, in (.+))?$`)
	pythonError = mustCompile(`^(?:[ |]*\| )?(((?:[\w<>]+\.)*(?:_*[A-Z]\w*|\w*error|timeout))(?::.*)?)$`)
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
		if pythonError.MatchString(line) || strings.Contains(line, "Traceback (") {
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
	frames = ownFrames(frames, isLibrary)
	line := pythonError.FindStringSubmatch(lines[last+at])[1]
	if rest := lines[last+at+1:]; strings.Contains(line, " validation error") && len(rest) > 1 && isIndented(rest[1]) {
		// Pydantic names the field, and what is wrong with it, on the next lines. The brackets after that quote its input.
		wrong, _, _ := strings.Cut(strings.TrimSpace(rest[1]), " [")
		line += ": " + rest[0] + ": " + wrong
	}
	identity := gist(line, frames)
	if strings.HasSuffix(frames[0], " <module>") {
		// All of a module's top level is one frame, so only the name of the missing key or module tells two bugs apart.
		identity = generalize(line)
	}
	f := failure{line: line, identity: identity, frames: frames, traced: true, end: last + at + 1}
	f.start, f.causes = pythonChain(lines, last+at)
	return f
}

// pythonChain returns where the chain of tracebacks starts whose last error is at that index, and its errors, the innermost first.
func pythonChain(lines []string, at int) (start int, causes []string) {
	isHeading := func(line string) bool { return strings.Contains(line, "Traceback (most recent") }
	isLink := func(line string) bool {
		return hasAnyPrefix(line, "The above exception was", "During handling of the above")
	}
	for {
		causes = slices.Insert(causes, 0, message(lines[at:]))
		start = max(lastIndex(lines[:at], isHeading), 0)
		link := lastIndex(lines[:start], func(line string) bool { return line != "" })
		if link < 0 || !isLink(lines[link]) {
			return start, causes
		}
		frame := lastIndex(lines[:link], pythonFrame.MatchString)
		next := slices.IndexFunc(lines[frame+1:link], pythonError.MatchString)
		if next < 0 {
			return start, causes
		}
		at = frame + 1 + next
	}
}

var (
	// rustHeader has the message in quotes before the place, or since Rust 1.73 on the next line.
	rustHeader = mustCompile(`^thread '.*?'(?: \(\d+\))? panicked at (?:'(.*)', )?(\S+?):\d+:\d+:?$`)
	rustDetail = mustCompile(`^(?:\s+\d+: |\s+at |stack backtrace:|note: )`)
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
	return failure{line: "panicked at " + m[2] + ": " + message, identity: generalize(message), frames: frames, traced: true, start: start, end: end}
}

var (
	// rubyHeader is the place and the message, which ends in the class. An error's cause is printed after it.
	rubyHeader = mustCompile("^(\\S+?):\\d+:in [`']([^']+)': (.*\\([A-Z][\\w:]*\\))$")
	rubyFrame  = mustCompile("^\\s*(?:from )?(\\S+?):\\d+:in [`']([^']+)'$")
)

func rubyTrace(lines []string) failure {
	start := lastIndex(lines, func(line string) bool { return strings.Contains(line, ":in ") && rubyHeader.MatchString(line) })
	if start < 0 {
		return failure{}
	}
	header := rubyHeader.FindStringSubmatch(lines[start])
	f := failure{line: header[3], traced: true, start: start, end: start + 1}
	name := func(m []string) string {
		if strings.Contains(m[1], "/gems/") || strings.Contains(m[1], "/lib/ruby/") || strings.HasPrefix(m[1], "<internal") {
			return "lib " + baseName(m[1]) + " " + m[2]
		}
		return baseName(m[1]) + " " + m[2]
	}
	f.frames = []string{name(header)}
	for i := start + 1; i < len(lines) && i < f.end+maxMessageLines; i++ {
		if m := rubyFrame.FindStringSubmatch(lines[i]); m != nil {
			f.frames, f.end = append(f.frames, name(m)), i+1
		}
	}
	f.frames = ownFrames(f.frames, isLibrary)
	f.identity, f.causes = gist(f.line, f.frames), []string{message(append([]string{f.line}, lines[start+1:]...))}
	// The error that it caused stands above its own frames.
	if outer := lastIndex(lines[:start], func(line string) bool { return !rubyFrame.MatchString(line) }); outer >= 0 {
		if m := rubyHeader.FindStringSubmatch(lines[outer]); m != nil {
			f.causes, f.start = append(f.causes, m[3]), outer
		}
	}
	return f
}

var (
	// phpHeader is the innermost error. Those that wrap it follow, each after "Next".
	phpHeader = mustCompile(`Fatal error: +Uncaught (.*?)(?: in (\S+?)(?::| on line )\d+)?$`)
	phpDetail = mustCompile(`^(?:#\d+ |Stack trace:|Next \S+: |\s*thrown in )`)
)

func phpTrace(lines []string) failure {
	start := lastIndex(lines, func(line string) bool { return strings.Contains(line, "Uncaught ") && phpHeader.MatchString(line) })
	if start < 0 {
		return failure{}
	}
	m := phpHeader.FindStringSubmatch(lines[start])
	frames := []string{baseName(m[2])}
	end := start + 2 + lastIndex(lines[start+1:], phpDetail.MatchString)
	return failure{line: m[1], identity: gist(m[1], frames), frames: frames, traced: true, start: start, end: end}
}

// springReport reads what Spring Boot prints in place of a trace when it knows the error.
func springReport(lines []string) failure {
	start := lastIndex(lines, func(line string) bool { return line == "APPLICATION FAILED TO START" })
	if start < 0 {
		return failure{}
	}
	heading := slices.Index(lines[start:], "Description:")
	rest := lines[start+heading+1:]
	at := slices.IndexFunc(rest, func(line string) bool { return line != "" })
	if heading < 0 || at < 0 {
		return failure{}
	}
	line, end := rest[at], at+1
	if action := slices.Index(rest, "Action:"); action > at {
		end = min(action+3, len(rest))
		if strings.HasSuffix(line, ":") {
			line = strings.Join(rest[at:action], " ")
		}
	}
	return failure{line: line, identity: generalize(line), start: start, end: start + heading + 1 + end}
}

func isLibrary(frame string) bool { return strings.HasPrefix(frame, "lib ") }

// message returns an error's first line with the indented lines that continue it.
func message(lines []string) string {
	end := 1
	for end < min(len(lines), maxMessageLines) && isIndented(lines[end]) && !isFrame(lines[end]) {
		end++
	}
	return strings.Join(lines[:end], "\n")
}

// elixirError is followed by frames that start with their application in brackets.
var elixirError = mustCompile(`^\s*\*\* \([A-Z][\w.]*Error\) `)

func elixirTrace(lines []string) failure {
	start := lastIndex(lines, func(line string) bool { return strings.Contains(line, "** (") && elixirError.MatchString(line) })
	if start < 0 || start+1 == len(lines) || !isIndented(lines[start+1]) {
		return failure{}
	}
	return failure{line: lines[start], identity: generalize(lines[start]), traced: true, start: start, end: start + 1}
}
