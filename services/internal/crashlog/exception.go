package crashlog

import (
	"cmp"
	"slices"
	"strings"
)

// Java, .NET and Node all print an exception and then its frames, each after an "at".
var (
	// Some collectors strip the indentation, so a line that ends as a frame does needs none.
	atFrame = mustCompile(`^(?:\s+at (?:async |new )?(\S.*)|at (?:async |new )?([\w$.<>/@]+ ?\(.*|\S+:\d+:\d+))$`)
	// traceFiller is what may stand between and after frames.
	traceFiller     = mustCompile(`^\s*(?:\.\.\. \d+ |--- End of )`)
	exceptionHeader = mustCompile(`(?:^|[\s\]])((?:[\w$]+\.)*[\w$]*(?:Exception|Error|Throwable)(?:\$\w+)?(?: ?[\[(][\w]+[\])])?(?::.*)?)$|^(Stack overflow\.)$`)
	// nodePlace ends a Node frame: the file, line and column, with or without a function before them.
	nodePlace = mustCompile(`^(?:(.*?) \()?(\S+?):\d+:\d+\)?(?: \{)?$`)
)

// maxMessageLines is how far above its frames an exception's first line is looked for.
const maxMessageLines = 12

func inTrace(line string) bool {
	return hasAnyPrefix(strings.TrimLeft(line, " \t"), "at ", "... ", "--- ") && (atFrame.MatchString(line) || traceFiller.MatchString(line))
}

func isExceptionHeader(line string) bool {
	return containsAny(line, "Exception", "Error", "Throwable", "Stack overflow") && exceptionHeader.MatchString(line)
}

// exceptionTrace reads the root cause, which Java and Node print last and .NET first, and the exceptions that wrap it.
func exceptionTrace(lines []string) (f failure) {
	end := 1 + lastIndex(lines, inTrace)
	for stop := end; stop > 0; {
		frames := 1 + lastIndex(lines[:stop], func(line string) bool { return !inTrace(line) })
		top := max(0, frames-maxMessageLines)
		top += 1 + lastIndex(lines[top:frames], inTrace)
		above := lines[top:frames]
		at := lastIndex(above, isExceptionHeader)
		if len(above) == 1 && strings.HasPrefix(above[0], "Emitted 'error' event") {
			// Node goes on to say where the error above was emitted.
			stop = top
			continue
		}
		// What Java suppressed while it unwound is indented, and is not the cause.
		suppressed := at >= 0 && hasAnyPrefix(above[at], "\t", "Suppressed: ")
		if f.end == 0 && !suppressed {
			f = exception(above, at, lines[frames:stop])
			f.end = end
		}
		if at < 0 {
			f.start = top
			break
		}
		if !suppressed {
			f.causes = append(f.causes, exceptionMessages(above, at)...)
		}
		if f.start = top + at; !suppressed && !isIndented(above[at]) && !hasAnyPrefix(above[at], "Caused by", "[cause]") {
			break
		}
		if stop = top; top == 0 || !inTrace(lines[top-1]) {
			break
		}
	}
	return f
}

// exceptionMessages returns the message at the header, and then those that wrap it with no frames between, as in .NET.
func exceptionMessages(above []string, header int) (messages []string) {
	for end := len(above); header >= 0; end, header = header, lastIndex(above[:header], isExceptionHeader) {
		m := exceptionHeader.FindStringSubmatch(above[header])
		messages = append(messages, strings.Join(append([]string{m[1] + m[2]}, above[header+1:end]...), "\n"))
		if !containsAny(above[header], "---> ", "Caused by: ") {
			break
		}
	}
	return messages
}

// connecting matches the frames in which Java waits for a connection to an address that it has resolved.
var connecting = mustCompile(`(?:java\.net|sun\.nio\.ch)\.\w+\.(?:socketConnect|doConnect|pollConnect|connect0|timedFinishConnect)\(`)

func exception(above []string, header int, body []string) (f failure) {
	for _, line := range body {
		if strings.Contains(line, "End of inner exception") {
			break
		}
		if m := atFrame.FindStringSubmatch(line); m != nil {
			f.frames = append(f.frames, frameName(m[1]+m[2]))
		}
	}
	f.frames = ownFrames(f.frames, func(frame string) bool {
		return hasAnyPrefix(frame, "java.", "javax.", "jdk.", "sun.", "kotlin.", "scala.", "org.springframework.", "System.", "Microsoft.", "lib ")
	})
	if header < 0 {
		entries := classify(above)
		if f.line = cmp.Or(lastError(entries, 0).line, lastWords(entries).line); f.line != "" {
			f.traced = true
		} else if len(f.frames) > 0 {
			// The tail began below the error.
			f.line = "in " + f.frames[0]
			if slices.ContainsFunc(body, connecting.MatchString) {
				f.kind = ConnectionFailed
			}
		}
		f.identity = generalize(f.line)
		return f
	}
	m := exceptionHeader.FindStringSubmatch(above[header])
	f.line, f.traced = m[1]+m[2], true
	if strings.HasSuffix(f.line, ":") {
		f.line += " " + strings.Join(above[header+1:], " ")
	}
	class, message, _ := strings.Cut(f.line, ":")
	if len(f.frames) > 0 && isLibrary(f.frames[0]) {
		f.identity = class + generalize(message)
	} else {
		f.identity = class + gist(message, f.frames)
	}
	if strings.HasSuffix(class, "StackOverflowError") || strings.Contains(message, "call stack size") {
		// Where in the cycle the stack ran out is chance.
		f.frames = slices.Compact(slices.Sorted(slices.Values(f.frames)))
	}
	return f
}

// frameName keeps of a frame what a rebuild does not change. Node's own and its libraries' frames start with "lib".
func frameName(frame string) string {
	if m := nodePlace.FindStringSubmatch(frame); m != nil {
		name := m[1] + " " + generalize(baseName(m[2]))
		if hasAnyPrefix(m[2], "node:", "internal/") || strings.Contains(m[2], "node_modules") {
			return "lib " + name
		}
		return name
	}
	name, place, _ := strings.Cut(frame, "(")
	if strings.HasSuffix(name, " ") && hasAnyPrefix(place, "<anonymous>", "index ", "native") {
		return "lib " + name
	}
	// A Java frame may start with its class loader and module.
	return baseName(numbering.ReplaceAllLiteralString(name, ""))
}
