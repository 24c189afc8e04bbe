package text

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// escape matches a terminal's control sequences, control strings and short escapes.
var escape = regexp.MustCompile(`(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]`)

// Block removes all that could steer a terminal or reorder what it shows. Lines and tabs stay, every kind
// of line break becomes \n, and invalid UTF-8 becomes U+FFFD.
func Block(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, unsafe) {
		return s
	}
	s = escape.ReplaceAllLiteralString(strings.ToValidUTF8(s, "\uFFFD"), "")
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029':
			return '\n'
		case unsafe(r):
			return -1
		}
		return r
	}, strings.ReplaceAll(s, "\r\n", "\n"))
}

// Line is Block on one line, with a single space for each run of white space.
func Line(s string) string { return strings.Join(strings.Fields(Block(s)), " ") }

func unsafe(r rune) bool {
	if r < 0x7f {
		return r < ' ' && r != '\n' && r != '\t'
	}
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || r == '\uFEFF' || r == '\u200B'
}
