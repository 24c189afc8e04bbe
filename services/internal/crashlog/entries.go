package crashlog

import (
	"slices"
	"strings"
	"unicode"
)

// level says how grave a line is.
type level int

const (
	// noise is what is no message of its own: a frame, a continuation, a usage text.
	noise level = iota
	// plain is a line that names no level, and no error.
	plain
	calm
	warning
	failed
	fatal
)

// entry is one line of a log, without its time, and with the lines that complete it.
type entry struct {
	text  string
	level level
}

var (
	// stamp is the time with which a logger starts a line.
	stamp = mustCompile(`^(?:[IWEF]\d{4} [\d:.]+ +\d+ |\d+:[MCSX] \d+ \w+ \d{4} [\d:.]+ |` +
		`(?:time=|ts=)?["\[]?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} +\d+ )?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC)?(?:\]:?\s*|"?:?\s+))`)
	klogLevel = mustCompile(`^[IWEF]\d{4} `)
	// otherFrame matches the frames of Ruby, PHP, C and Go's loggers, and Python's pointers into a line.
	otherFrame = mustCompile("^\\s*(?:(?:from )?\\S+:\\d+:in [`'][^']*'$|#\\d+ |\\d+: 0x|\\S+\\.go:\\d+(?: \\+0x.*)?$|File \"|goroutine \\d|[\\w./-]+\\.[\\w.()*]+(?:\\(.*\\))?$)")
	// erlangFrame is a frame or an empty line of a report, of which each line has the logger's prefix.
	erlangFrame = mustCompile(`<\d+\.\d+\.\d+>(?: +=+| {3,}\S.*)?$`)
	// clientSession is how PostgreSQL and nginx log an error that ends one client's session, and not the server.
	clientSession = mustCompile(`^\[\d+\] (?:\S+ )?FATAL:  (?:password auth|no pg_hba|role "|database "|sorry, too many|remaining connection|connection to client)|` +
		`^\[(?:error|crit)\] \d+#\d+: \*\d+ `)
	// dotnetHeading stands on a line of its own, above its message.
	dotnetHeading = mustCompile(`^(?:info|warn|fail|crit|dbug): \S+\[\d+\]$`)
	usageHeading  = mustCompile(`(?i)^(?:usage\b|(?:global |available )?(?:flags|options|commands|examples|aliases):$|(?:try|use|run|see) .*(?:--help|-h)\b)`)
)

// levels are the words by which loggers name them, in lower case.
var levels = map[string]level{
	"trace": calm, "debug": calm, "dbug": calm, "dbg": calm, "info": calm, "inf": calm, "information": calm, "notice": calm, "note": calm,
	"log": calm, "system": calm, "hint": calm, "detail": calm, "statement": calm,
	"warn": warning, "warning": warning, "wrn": warning,
	"error": failed, "err": failed, "eror": failed, "erro": failed, "fail": failed, "severe": failed,
	"fatal": fatal, "fata": fatal, "ftl": fatal, "panic": fatal, "crit": fatal, "critical": fatal, "emerg": fatal, "alert": fatal,
}

// levelReach is how far into a line its level is looked for.
const levelReach = 90

// namedLevel returns the first word that is set off as a level: in capitals, in brackets, before a colon, or first in the line.
func namedLevel(line string) (level, bool) {
	line = line[:min(len(line), levelReach)]
	for start := 0; start < len(line); start++ {
		end := start
		for end < len(line) && (isWordRune(rune(line[end])) || strings.ContainsRune("_./", rune(line[end]))) {
			end++
		}
		word, before, after := line[start:end], line[:start], line[end:]
		if l, ok := levels[strings.ToLower(word)]; ok {
			bracketed := strings.HasSuffix(before, "[") && hasAnyPrefix(after, "]", " ]") || strings.HasSuffix(before, "level=")
			labelled := strings.HasPrefix(after, ":") && (start == 0 || strings.HasSuffix(before, ": "))
			leading := strings.Trim(before, "# ") == "" && (l >= warning || strings.HasPrefix(after, "\t"))
			if word == strings.ToUpper(word) || bracketed || labelled || leading {
				return l, true
			}
		}
		start = end
	}
	return plain, false
}

var errorWords = mustCompile(`(?:error|exception)\b|\b(?:err|fatal|failed|failure|cannot|can't|could not|couldn't|unable|denied|refused|invalid|missing|` +
	`not found|no such|out of memory|bad|unknown|unrecognized|not defined|not set|is required|must be|timed out|giving up|corrupt\w*)\b|^\s*\*\* \(`)

// lostTelemetry is how OpenTelemetry's exporters say that their collector is away. They say it last as a process ends, and it ends none.
var lostTelemetry = []string{"traces export: ", "failed to upload metrics: ", "Failed to export spans", "Failed to export metrics", "Failed to export logs"}

func levelOf(line, text string) level {
	if klogLevel.MatchString(line) {
		return [...]level{calm, warning, failed, fatal}[strings.IndexByte("IWEF", line[0])]
	}
	if clientSession.MatchString(text) || containsAny(text, lostTelemetry...) {
		return warning
	}
	if l, ok := namedLevel(text); ok {
		return l
	}
	switch lower := strings.ToLower(text); {
	case containsAny(lower, "segmentation fault", "fatal error", "terminate called", ") at pc=0x"):
		return fatal
	case containsAny(lower, "warning:", " 0 failed", " 0 errors"):
		return warning
	case errorWords.MatchString(lower) || kindOf(lower) != "":
		return failed
	case len(text) < len(line):
		return calm
	}
	return plain
}

func isFrame(line string) bool {
	return inTrace(line) || otherFrame.MatchString(line) || strings.Contains(line, "] <") && erlangFrame.MatchString(line)
}

// classify returns an entry for each line.
func classify(lines []string) []entry {
	entries := make([]entry, len(lines))
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		indented := isIndented(line) && !hasAnyPrefix(strings.TrimSpace(line), "** (", "what():", "[", "WARN ", "INFO ", "ERROR ")
		// Some frameworks set an error off with an empty line and an indent.
		indented = indented && (i == 0 || lines[i-1] != "" || kindOf(strings.ToLower(line)) == "")
		if indented || !strings.ContainsFunc(line, isWordRune) || isFrame(line) || usageHeading.MatchString(line) {
			continue
		}
		text := stamp.ReplaceAllLiteralString(line, "")
		e := &entries[i]
		e.text, e.level = text, levelOf(line, text)
		if more := completion(text, lines[i+1:]); len(more) > 0 && (e.level >= failed || dotnetHeading.MatchString(line)) {
			e.text = shorten(text + " " + strings.Join(more, " "))
			i += len(more)
		}
	}
	return entries
}

// completion returns the lines without which a line says nothing.
func completion(line string, next []string) []string {
	next = next[:min(len(next), maxMessageLines)]
	indentedFrom := func(from int) []string {
		for from < len(next) && isIndented(next[from]) && !isFrame(next[from]) {
			from++
		}
		return next[:from]
	}
	switch {
	case len(next) == 0:
		return nil
	case len(next) > 2 && next[0] == "" && next[1] == "Caused by:":
		// Rust's anyhow.
		return indentedFrom(2)
	case strings.HasPrefix(next[0], "[1]: "), strings.HasPrefix(line, "terminate called") && strings.Contains(next[0], "what():"),
		line == "Error occurred during initialization of VM" && !isExceptionHeader(next[0]):
		return next[:1]
	case dotnetHeading.MatchString(line) && isIndented(next[0]):
		return next[:1]
	case strings.HasSuffix(line, ":") && next[0] != "" && !isFrame(next[0]) && !stamp.MatchString(next[0]):
		return indentedFrom(1)
	case strings.Contains(next[0], "Is the server running"):
		return indentedFrom(0)
	}
	return nil
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func countEntries(entries []entry) (n int) {
	for _, e := range entries {
		if e.level != noise {
			n++
		}
	}
	return n
}

var (
	// lifeSign is what a process logs once it has got over whatever came before.
	lifeSign = mustCompile(`\b(?:listening (?:on|at)|ready (?:to|for) (?:accept|connections|handle)|(?:re)?connected to|reconnected|connection established|` +
		`started \S+ in \d|(?:server|application) (?:started|is running)|startup complete|start completed|successfully connected)|"(?:get|post) /\S* http/[\d.]+" 2`)
	farewell = mustCompile(`shut|stop|clos|exit|terminat|destr[ou]|abort|clean|flush|drain|dispos|deregist|de-regist|unregist|releas|signal|bye|waiting for|pausing`)
)

// A process has outlived an error once it has logged so many ordinary lines, or so many of any sort.
const (
	ordinaryAfter = 5
	staleAfter    = 20
)

// outlived reports whether the lines after an error show that the process went on.
func outlived(after []entry) bool {
	ordinary, others := 0, 0
	for _, e := range after {
		if e.level == noise {
			continue
		}
		lower := strings.ToLower(e.text)
		switch {
		case farewell.MatchString(lower) || isEcho(e.text):
			continue
		case isLifeSign(e):
			return true
		case e.level == calm:
			ordinary++
		}
		if others++; ordinary >= ordinaryAfter || others > staleAfter {
			return true
		}
	}
	return false
}

func (e entry) failure(at int) failure {
	return failure{line: e.text, identity: generalize(e.text), start: at, end: at + 1}
}

// lastError returns the gravest error from an index on that the process did not outlive, and of those the latest.
// A line that only repeats that something failed counts when there is no other.
func lastError(entries []entry, from int) failure {
	best, bestRank := -1, noise
	for i, seen := len(entries)-1, 0; i >= from && seen <= staleAfter; i-- {
		rank := entries[i].level
		if rank < failed {
			continue
		}
		if seen++; isEcho(entries[i].text) {
			rank = warning
		}
		if rank > bestRank {
			// A fatal error is seldom survived, but other threads may log on for a while.
			if after := entries[i+1:]; outlived(after) && (rank < fatal || countEntries(after) > staleAfter || slices.ContainsFunc(after, isLifeSign)) {
				break
			}
			best, bestRank = i, rank
		}
	}
	if best < 0 {
		return failure{}
	}
	return entries[best].failure(best)
}

// isLifeSign passes over advice, which uses the same words.
func isLifeSign(e entry) bool {
	lower := strings.ToLower(e.text)
	return e.level <= calm && lifeSign.MatchString(lower) && !containsAny(lower, "make sure", "ensure", "check ", "verify ", "is the server", " not ")
}

// lastWarning returns the last of the entries if it warns of a known kind of error.
func lastWarning(entries []entry) failure {
	for i, e := range slices.Backward(entries) {
		if e.level == noise || isEcho(e.text) {
			continue
		}
		f := e.failure(i)
		if f.explain(); e.level == warning && f.kind != "" {
			return f
		}
		break
	}
	return failure{}
}

// lastWords returns the last line of a log that reports no error, or the last that is no notice of its shutdown.
func lastWords(entries []entry) (last failure) {
	for i, e := range slices.Backward(entries) {
		if e.level == noise {
			continue
		}
		if !farewell.MatchString(strings.ToLower(e.text)) {
			return e.failure(i)
		}
		if last.end == 0 {
			last = e.failure(i)
		}
	}
	return last
}
