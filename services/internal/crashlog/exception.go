package crashlog

import (
	"regexp"
	"slices"
	"strings"
)

// Java, .NET and Node all print an exception and then its frames, each after an indented "at".
var (
	atFrame = regexp.MustCompile(`^\s+at (?:async |new )?(\S.*)`)
	// traceFiller is what may stand between and after frames.
	traceFiller     = regexp.MustCompile(`^\s+(?:\.\.\. \d+ |--- End of )|^--- End of `)
	exceptionHeader = regexp.MustCompile(`(?:^|[\s\]])((?:[\w$]+\.)*[\w$]*(?:Exception|Error|Throwable)(?:\$\w+)?(?: ?[\[(][\w]+[\])])?(?::.*)?)$|^(Stack overflow\.)$`)
	// nodePlace ends a Node frame: the file, line and column, with or without a function before them.
	nodePlace = regexp.MustCompile(`^(?:(.*?) \()?(\S+?):\d+:\d+\)?(?: \{)?$`)
)

// maxMessageLines is how far above its frames an exception's first line is looked for.
const maxMessageLines = 12

// exceptionTrace reads the root cause, which Java prints last and .NET first.
func exceptionTrace(lines []string) failure {
	inTrace := func(line string) bool { return atFrame.MatchString(line) || traceFiller.MatchString(line) }
	end := 1 + lastIndex(lines, inTrace)
	for stop := end; stop > 0; {
		start := 1 + lastIndex(lines[:stop], func(line string) bool { return !inTrace(line) })
		above := lines[max(0, start-maxMessageLines):start]
		above = above[1+lastIndex(above, inTrace):]
		at := lastIndex(above, exceptionHeader.MatchString)
		// What Java suppressed while it unwound is indented, and is not the cause.
		if at < 0 || !strings.HasPrefix(above[at], "\t") {
			return exception(above, at, lines[start:stop], end)
		}
		stop = 1 + lastIndex(lines[:start], inTrace)
	}
	return failure{}
}

func exception(above []string, header int, body []string, end int) failure {
	f := failure{end: end}
	for _, line := range body {
		if strings.Contains(line, "End of inner exception") {
			break
		}
		if m := atFrame.FindStringSubmatch(line); m != nil {
			f.frames = append(f.frames, frameName(m[1]))
		}
	}
	f.frames = ownFrames(f.frames, func(frame string) bool {
		return hasAnyPrefix(frame, "java.", "javax.", "jdk.", "sun.", "kotlin.", "scala.", "org.springframework.", "System.", "Microsoft.", "lib ")
	})
	if header < 0 {
		if f.line = plainFailure(above).line; f.line == "" && len(f.frames) > 0 {
			f.line = "in " + f.frames[0]
		}
		f.kind = generalize(f.line)
		return f
	}
	m := exceptionHeader.FindStringSubmatch(above[header])
	f.line = m[1] + m[2]
	kind, message, _ := strings.Cut(f.line, ":")
	if len(f.frames) > 0 && strings.HasPrefix(f.frames[0], "lib ") {
		f.kind = kind + generalize(message)
	} else {
		f.kind = kind + gist(message, f.frames)
	}
	if strings.HasSuffix(kind, "StackOverflowError") || strings.Contains(message, "call stack size") {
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
