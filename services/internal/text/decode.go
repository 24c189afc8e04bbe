// Package text turns bytes into text, and text from pods into text that is safe to show.
package text

import (
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func decoder() transform.Transformer { return unicode.BOMOverride(unicode.UTF8.NewDecoder()) }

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
