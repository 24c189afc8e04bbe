package sink

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"unicode/utf8"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// terminalControls matches what JSON leaves unescaped and a terminal acts on.
var terminalControls = regexp.MustCompile(`[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// stdout prints a CloudEvent a line, or the message if the sink has a template.
type stdout struct {
	writer
	out    io.Writer
	worded bool
}

func newStdout(s *setup) Sender {
	return &stdout{writer: s.writer, out: os.Stdout, worded: s.Template != policy.MessageTemplate{}}
}

// Send writes once, and os.File serialises writes, so concurrent lines do not mix.
func (s *stdout) Send(_ context.Context, n Notice) (Handle, error) {
	if s.worded {
		_, err := fmt.Fprintln(s.out, s.composer.Compose(n.Event, n.RemindAt))
		return "", err
	}
	line, err := n.cloudEvent()
	if err != nil {
		return "", permanent("%v", err)
	}
	_, err = fmt.Fprintf(s.out, "%s\n", terminalControls.ReplaceAllFunc(line, func(control []byte) []byte {
		r, _ := utf8.DecodeRune(control)
		return fmt.Appendf(nil, `\u%04x`, r)
	}))
	return "", err
}
