package crashlog

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// jsonRecord holds the fields in which logging libraries put a level, a message and a trace.
type jsonRecord struct {
	Level, Severity, Levelname, Msg, Message, Event field
	Error, Err, Exception, Stack, Stacktrace        field
	StackTrace                                      field `json:"stack_trace"`
	ExcInfo                                         field `json:"exc_info"`
}

// field is text, a number, or an error object.
type field string

func (f *field) UnmarshalJSON(b []byte) error {
	var s string
	var object struct{ Message, Stack string }
	switch {
	case json.Unmarshal(b, &s) == nil:
		*f = field(s)
	case json.Unmarshal(b, &object) == nil:
		*f = field(cmp.Or(object.Stack, object.Message))
	case '0' <= b[0] && b[0] <= '9':
		*f = field(b)
	}
	return nil
}

// numberedLevels are pino's and bunyan's.
var numberedLevels = map[field]field{"10": "trace", "20": "debug", "30": "info", "40": "warn", "50": "error", "60": "fatal"}

// unwrap returns a log's lines, with each JSON record as the plain lines that it stands for.
func unwrap(log string) []string {
	var lines []string
	for line := range strings.SplitSeq(log, "\n") {
		var r jsonRecord
		if strings.HasPrefix(line, "{") && json.Unmarshal([]byte(line), &r) == nil {
			line = cmp.Or(r.plain(), line)
		}
		for part := range strings.SplitSeq(line, "\n") {
			lines = append(lines, strings.TrimRight(part, " \t\r"))
		}
	}
	return lines
}

func (r *jsonRecord) plain() string {
	plain := string(cmp.Or(r.Msg, r.Message, r.Event))
	for _, detail := range []field{r.Error, r.Err, r.Exception, r.Stack, r.Stacktrace, r.StackTrace, r.ExcInfo} {
		switch {
		case detail == "":
		case plain == "":
			plain = string(detail)
		case strings.Contains(string(detail), "\n"):
			plain += "\n" + string(detail)
		case !strings.Contains(plain, string(detail)):
			plain += ": " + string(detail)
		}
	}
	if level := cmp.Or(numberedLevels[r.Level], r.Level, r.Severity, r.Levelname); level != "" && plain != "" {
		plain = strings.ToUpper(string(level)) + " " + plain
	}
	return plain
}

var (
	fatalLine = regexp.MustCompile(`\b(?:FATAL|CRITICAL|PANIC|FTL|Segmentation fault)\b|(?i:^(?:fatal|panic)\b|\[(?:fatal|emerg|crit)\]|level=(?:fatal|panic))|^F\d{4} `)
	errorLine = regexp.MustCompile(`(?i)(?:error|exception)\b|\b(?:err|fatal|failed|failure|cannot|can't|could not|unable|denied|refused|invalid|missing|not found|no such|out of memory)\b|^E\d{4} `)
	calmLine  = regexp.MustCompile(`\b(?:INFO|DEBUG|TRACE)\b|(?i:level=(?:info|debug)|\[(?:info|debug|notice)\])|^I\d{4} `)
	// wrapperLine is what a launcher adds after the program that it ran has failed.
	wrapperLine = regexp.MustCompile(`^(?:npm (?:ERR!|error)|exit status \d|error Command failed|make(?:\[\d+\])?: \*\*\*|\s*ELIFECYCLE)`)
	// stamp is the time with which a logger starts a line.
	stamp = regexp.MustCompile(`^(?:[IWEF]\d{4} [\d:.]+ +\d+ |(?:time=|ts=)?["\[]?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} +\d+ )?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC)?["\]]?:?\s+)`)
)

func isLastWords(line string) bool { return fatalLine.MatchString(line) && !calmLine.MatchString(line) }

func isError(line string) bool {
	return errorLine.MatchString(line) && !calmLine.MatchString(line) && !wrapperLine.MatchString(line)
}

// plainFailure picks the gravest of the last lines, and of those the latest.
func plainFailure(lines []string) failure {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.ContainsFunc(line, isWordRune) })
	if len(lines) == 0 {
		return failure{}
	}
	lines = lines[max(0, len(lines)-staleAfter):]
	at := lastIndex(lines, isLastWords)
	if at < 0 {
		at = lastIndex(lines, isError)
	}
	if at < 0 {
		at = len(lines) - 1
	}
	line := stamp.ReplaceAllLiteralString(lines[at], "")
	return failure{line: line, kind: generalize(line)}
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// varying matches what differs between two occurrences of one message: pod names, ids, addresses, dates and numbers.
var varying = regexp.MustCompile(`[a-z0-9-]+-[bcdfghjklmnpqrstvwxz2456789]{5}\b` +
	`|(?i:\b\w*(?:_id|-id|\bid|uid|(?-i:I[Dd]))"?[=:] ?"?[\w-]+)` +
	`|\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b|\b[0-9a-f]{7,}\b|\[[0-9a-f:]+\]` +
	`|[\w.+-]+@[\w.-]+|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b` +
	`|\w*\d[\w.µ]*`)

var (
	placeholders = regexp.MustCompile(`-?#(?:[ :.,/+-]*#)*`)
	quotedValue  = regexp.MustCompile(`"[^"]*"|\B'[^']*'`)
)

// generalize keeps of a message what is the same each time.
func generalize(message string) string {
	message = strings.Join(strings.Fields(message[:min(len(message), 4*maxLine)]), " ")
	return placeholders.ReplaceAllLiteralString(varying.ReplaceAllLiteralString(message, "#"), "#")
}

// gist is generalize for a message whose frames are known, where quoted text is most likely the input that set the bug off.
func gist(message string, frames []string) string {
	if len(frames) > 0 {
		message = quotedValue.ReplaceAllLiteralString(message, "#")
	}
	return generalize(message)
}
