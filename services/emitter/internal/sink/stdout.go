package sink

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// stdoutWait is how long a line waits for a reader. It is also the longest that a full pipe holds up a shutdown.
const stdoutWait = 2 * time.Second

// terminalControls matches what JSON leaves unescaped and a terminal acts on.
var terminalControls = regexp.MustCompile(`[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// stdout prints a CloudEvent a line, or the message if the sink has a template.
//
// A write to a full pipe cannot be interrupted, so it runs apart from Send, which can give up on it.
type stdout struct {
	writer
	out    io.Writer
	worded bool
	wait   time.Duration
	// turn is held during a write, so that only one can be stuck.
	turn chan struct{}

	mu sync.Mutex
	// unfinished holds, by notice, the result of each write that Send gave up on. The retry waits for that one.
	unfinished map[string]chan error
}

func newStdout(s *setup) Sender {
	return &stdout{
		writer: s.writer, out: os.Stdout, worded: s.Template != policy.MessageTemplate{}, wait: stdoutWait,
		turn: make(chan struct{}, 1), unfinished: map[string]chan error{},
	}
}

func (s *stdout) Send(ctx context.Context, n Notice) (Handle, error) {
	line, err := s.line(n)
	if err != nil {
		return "", permanent("%v", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.wait, &Error{Reason: "nothing is reading standard output"})
	defer cancel()
	id := n.id()
	s.mu.Lock()
	written := s.unfinished[id]
	delete(s.unfinished, id)
	s.mu.Unlock()
	if written == nil {
		select {
		case s.turn <- struct{}{}:
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
		written = make(chan error, 1)
		go func() {
			// One write, and os.File serialises writes, so the lines of two sinks do not mix.
			_, err := s.out.Write(append(line, '\n'))
			<-s.turn
			written <- err
		}()
	}
	select {
	case err := <-written:
		return "", err
	case <-ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unfinished[id] = written
		return "", context.Cause(ctx)
	}
}

func (s *stdout) line(n Notice) ([]byte, error) {
	if s.worded {
		return []byte(framed(n, roomyLimit, func(message.Limit) message.Message { return s.composer.ComposeNews(n.News()) }).String()), nil
	}
	line, err := n.cloudEvent()
	return terminalControls.ReplaceAllFunc(line, func(control []byte) []byte {
		r, _ := utf8.DecodeRune(control)
		return fmt.Appendf(nil, `\u%04x`, r)
	}), err
}
