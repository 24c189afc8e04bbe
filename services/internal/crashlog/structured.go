package crashlog

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"unicode"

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

// logfmt reads a line that is nothing but key=value pairs, with a level among them.
func logfmt(line string) (r record, ok bool) {
	if !containsAny(line, "level=", "lvl=") {
		return r, false
	}
	for line != "" {
		var key, value string
		if key, value, line, ok = cutPair(line); !ok {
			return r, false
		}
		if f := r.named(key); f != nil {
			if unquoted, err := strconv.Unquote(value); err == nil {
				value = unquoted
			}
			*f = field(value)
		}
	}
	return r, true
}

// named returns nil for a key of logfmt that is not read.
func (r *record) named(key string) *field {
	switch key {
	case "level":
		return &r.Level
	case "lvl":
		return &r.Lvl
	case "msg":
		return &r.Msg
	case "message":
		return &r.Message
	case "error":
		return &r.Error
	case "err":
		return &r.Err
	case "cause":
		return &r.Cause
	case "reason":
		return &r.Reason
	}
	return nil
}

// cutPair takes key=value, and the spaces after it, off a line. A value is quoted, or has no white space.
// Every line of a log may come here before a crash is reported, and a regular expression takes several times as long.
func cutPair(line string) (key, value, rest string, ok bool) {
	key, rest, ok = strings.Cut(line, "=")
	if !ok || key == "" || strings.ContainsFunc(key, func(r rune) bool { return r > unicode.MaxASCII || !isWordRune(r) && !strings.ContainsRune("_.@-", r) }) {
		return "", "", "", false
	}
	endsValue := func(at int) bool { return at == len(rest) || rest[at] == ' ' }
	end := quotedLength(rest)
	if end == 0 || !endsValue(end) {
		if end = strings.IndexAny(rest, " \t\n\f\r"); end < 0 {
			end = len(rest)
		}
	}
	return key, rest[:end], strings.TrimLeft(rest[end:], " "), endsValue(end)
}

// quotedLength is that of the text in double quotes with which s starts, or 0.
func quotedLength(s string) int {
	if !strings.HasPrefix(s, `"`) {
		return 0
	}
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return 0
}

func jsonRecord(line string) (record, bool) {
	if !strings.HasPrefix(line, "{") {
		return record{}, false
	}
	var r record
	err := json.Unmarshal([]byte(line), &r)
	return r, err == nil
}

// unwrap returns a log's lines, with each JSON or logfmt record as the plain lines that it stands for.
func unwrap(log string) []string {
	lines := make([]string, 0, strings.Count(log, "\n")+1)
	for line := range strings.SplitSeq(log, "\n") {
		if r, ok := jsonRecord(line); ok {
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
