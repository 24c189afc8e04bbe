package crashlog

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

// record holds the fields in which logging libraries put a level, a message and a trace.
type record struct {
	Level, Severity, Levelname, Lvl, LogLevel, Msg, Message, Event field
	Error, Err, Exception, Cause, Reason, Stack, Stacktrace        field
	StackTrace                                                     field `json:"stack_trace"`
	ExcInfo                                                        field `json:"exc_info"`
	// Elastic's schema has dots in its names.
	ElasticLevel field `json:"log.level"`
	ElasticError field `json:"error.message"`
	ElasticTrace field `json:"error.stack_trace"`
	// Serilog and MongoDB have short ones, and Log4j and Rust's tracing nest theirs.
	SerilogLevel     field `json:"@l"`
	SerilogMessage   field `json:"@m"`
	SerilogTemplate  field `json:"@mt"`
	SerilogException field `json:"@x"`
	MongoLevel       field `json:"s"`
	Attr             field
	Thrown, Fields   field
}

// field is text, a number, or an object that holds an error.
type field string

// maxDepth is how deep the objects in a field are read. Each level is decoded again, so this bounds the work.
const maxDepth = 4

func (f *field) UnmarshalJSON(b []byte) error {
	*f = field(fieldText(b, maxDepth))
	return nil
}

func fieldText(b []byte, depth int) string {
	var s string
	var object struct{ Message, Stack, Errmsg, Error, Cause json.RawMessage }
	switch {
	case len(b) == 0 || depth == 0:
	case json.Unmarshal(b, &s) == nil:
	case json.Unmarshal(b, &object) == nil:
		if s = fieldText(object.Stack, 1); s == "" {
			for _, part := range [][]byte{object.Message, object.Errmsg, object.Error, object.Cause} {
				s = appendDetail(s, fieldText(part, depth-1))
			}
		}
	case '0' <= b[0] && b[0] <= '9':
		s = string(b)
	}
	return s
}

func appendDetail(message, detail string) string {
	switch {
	case message == "":
		return detail
	case strings.Contains(message, detail):
		return message
	case strings.Contains(detail, "\n"):
		return message + "\n" + detail
	}
	return message + ": " + detail
}

// shortLevels are pino's, bunyan's and MongoDB's.
var shortLevels = map[field]field{
	"10": "trace", "20": "debug", "30": "info", "40": "warn", "50": "error", "60": "fatal", "I": "info", "W": "warn", "E": "error", "F": "fatal",
}

func (r *record) plain() string {
	plain := string(cmp.Or(r.Msg, r.Message, r.Event, r.SerilogMessage, r.SerilogTemplate, r.Fields))
	for _, detail := range []field{
		r.Error, r.Err, r.ElasticError, r.Cause, r.Reason, r.Attr, r.Thrown, r.Exception, r.SerilogException,
		r.Stack, r.Stacktrace, r.StackTrace, r.ElasticTrace, r.ExcInfo,
	} {
		plain = appendDetail(plain, string(detail))
	}
	level := cmp.Or(shortLevels[r.Level], r.Level, r.Severity, r.Levelname, r.Lvl, r.LogLevel, r.ElasticLevel, r.SerilogLevel, shortLevels[r.MongoLevel])
	if level != "" && plain != "" {
		plain = strings.ToUpper(string(level)) + " " + plain
	}
	return plain
}

var logfmtPair = regexp.MustCompile(`^([\w.@-]+)=("(?:[^"\\]|\\.)*"|\S*)(?: +|$)`)

// logfmt reads a line that is nothing but key=value pairs, with a level among them.
func logfmt(line string) (r record, ok bool) {
	if !containsAny(line, "level=", "lvl=") {
		return r, false
	}
	fields := map[string]*field{
		"level": &r.Level, "lvl": &r.Lvl, "msg": &r.Msg, "message": &r.Message, "error": &r.Error, "err": &r.Err, "cause": &r.Cause, "reason": &r.Reason,
	}
	for line != "" {
		m := logfmtPair.FindStringSubmatch(line)
		if m == nil {
			return r, false
		}
		if f := fields[m[1]]; f != nil {
			value, err := strconv.Unquote(m[2])
			if *f = field(value); err != nil {
				*f = field(m[2])
			}
		}
		line = line[len(m[0]):]
	}
	return r, true
}

// unwrap returns a log's lines, with each JSON or logfmt record as the plain lines that it stands for.
func unwrap(log string) []string {
	var lines []string
	for line := range strings.SplitSeq(log, "\n") {
		var r record
		if strings.HasPrefix(line, "{") && json.Unmarshal([]byte(line), &r) == nil {
			line = cmp.Or(r.plain(), line)
		} else if r, ok := logfmt(line); ok {
			line = cmp.Or(r.plain(), line)
		}
		for part := range strings.SplitSeq(line, "\n") {
			lines = append(lines, strings.TrimRight(shorten(part), " \t\r"))
		}
	}
	return lines[max(0, len(lines)-maxLogLines):]
}

// shorten takes the middle out of a long line. Wrapped errors have their root at the end.
func shorten(line string) string {
	if len(line) <= maxMessage {
		return line
	}
	return text.Cut(line, maxMessage/2) + text.Tail(line, 1, maxMessage/2)
}
