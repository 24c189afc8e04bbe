// Package text turns bytes into text, and text from pods into text that is safe to show.
package text

import (
	"io"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func decoder() transform.Transformer {
	return unicode.BOMOverride(mostlyValid{unicode.UTF8.NewDecoder()})
}

// mostlyValid copies valid UTF-8, which package utf8 checks many times faster than the decoder does.
type mostlyValid struct{ transform.Transformer }

func (m mostlyValid) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	if len(src) <= len(dst) && utf8.Valid(src) {
		return copy(dst, src), len(src), nil
	}
	return m.Transformer.Transform(dst, src, atEOF)
}

// NewReader reads UTF-8, or UTF-16 that starts with a byte order mark, as UTF-8 without the mark.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// Decode is NewReader for bytes in memory.
func Decode(b []byte) string {
	// These decoders replace what they cannot read, and never fail.
	decoded, _, _ := transform.Bytes(decoder(), b)
	return string(decoded)
}

var pasted = regexp.MustCompile(`^(?:` +
	`(?:\([\w.-]+\) )?(?:` +
	`[\w.~/-]*[$%>❯➜λ»](?:\s|$)` + // $, bash-5.2$, ~/src>
	`|\[?[\w.-]+@[\w.-]+.*[$#%>](?:\s|$)` + // user@host:~$
	`|[~/]\S* [$#%❯](?:\s|$)` +
	`|PS[ >]|[A-Z]:\\.*>)` +
	`|(?:\+ )?(?:kubectl|oc|k|cat|crashfeed) [^:]` +
	`|(?:Warning|WARNING|warning|Error from server[^:]*): ` +
	`|[IWE]\d{4} \d\d:\d\d:\d\d` + // klog
	"|```)")

// Pasted reports whether a line is what comes along when data is copied from a terminal or a chat:
// a prompt, a command, one of kubectl's warnings or a code fence.
func Pasted(line string) bool { return pasted.MatchString(line) }
