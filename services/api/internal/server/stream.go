package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/api/internal/access"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/view"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	maxStreams = 500
	keepAlive  = 15 * time.Second
	// recheckEvery is how soon an idle stream notices a sign-out.
	recheckEvery = 5 * time.Second
	retryEvery   = time.Second
	// sendTimeout drops a reader that has stopped reading. It loses nothing, since it can resume.
	sendTimeout = 30 * time.Second
)

// Starting answers while the process waits for NATS. It has no data, so it asks for no token.
func Starting() http.Handler {
	mux := http.NewServeMux()
	const reason = "the api is starting, and waits for NATS"
	mux.HandleFunc("GET "+prefix+"stream", func(w http.ResponseWriter, r *http.Request) {
		// The stream ends here, so a failure to write changes nothing.
		out := openEvents(w)
		if r.Header.Get("Last-Event-ID") == "" && r.URL.Query().Get("since") == "" && r.URL.Query().Get("start") == "" {
			_ = out.send("id: %s\n\n", history.At(time.Now()))
		}
		_ = out.wait(errors.New(reason))
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "5")
		httperr.Write(w, httperr.New(http.StatusServiceUnavailable, reason))
	})
	return mux
}

// stream refuses only what asking again cannot mend, because an EventSource gives up for good on any status but 200.
func (s *Server) stream(w http.ResponseWriter, r *request) error {
	filter, kinds := s.filter(r), r.someOf("kind", "crash", "opened", "updated", "resolved")
	openFirst := r.oneOf("start", "open") != ""
	if openFirst && !filter.Since.IsZero() {
		r.refuse("start", "cannot be given with since")
	}
	if openFirst && (!slices.Contains(kinds, "opened") || !slices.Contains(kinds, "updated") || !slices.Contains(kinds, "resolved")) {
		r.refuse("kind", "must have opened, updated and resolved to start with what is open: an incident's first event may be any of them")
	}
	if r.err != nil {
		return r.err
	}
	f := eventStream{Server: s, request: r.Request, view: r.view, filter: filter, kinds: kinds}
	if last := r.Header.Get("Last-Event-ID"); last != "" {
		tail, err := r.view.Resume(last)
		if err != nil {
			return httperr.Parameter("Last-Event-ID", "%v", err)
		}
		// An age such as 1h would move on with each reconnection, and cut off what was missed.
		f.tail, f.filter.Since = tail, time.Time{}
	} else if openFirst {
		f.tail = r.view.TailFromOpen()
	} else if filter.Since.IsZero() {
		f.tail = r.view.TailFromNow(r.ctx)
	}
	f.out = openEvents(w)
	if r.Method == http.MethodHead {
		return nil
	}
	// An id without data is no event, but lets a reader that has had none resume without a gap.
	err := f.sendPosition()
	select {
	case s.streams <- struct{}{}:
		defer func() { <-s.streams }()
	default:
		_ = f.out.wait(fmt.Errorf("this replica already serves %d streams", maxStreams)) // The stream ends here anyway.
		return nil
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.Stopping, cancel)()
	for err == nil {
		err = f.step(ctx)
	}
	s.Log.Debug("an event stream ended", "reason", err)
	return nil
}

// eventStream is one reader's connection.
type eventStream struct {
	*Server
	request *http.Request
	// view follows the caller's grants as they change.
	view   *view.View
	filter history.Filter
	kinds  []string
	out    *eventWriter
	// tail is nil until the index can say where the filter's Since is.
	tail    *view.Tail
	waiting bool
}

// step sends the next event, or a keep-alive if one is due. An error ends the stream.
func (f *eventStream) step(ctx context.Context) error {
	e, readErr := f.next(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// This comes after the wait, so that nothing published after a sign-out, or after a grant was cut, is sent. If NATS cannot
	// say whether there was a sign-out, an event in hand is not sent either: the reader resumes before it.
	switch caller, refusal := f.Guard.Require(f.request, access.Read); {
	case refusal == nil:
		f.view = f.ViewFor(caller)
	case refusal.Status != http.StatusServiceUnavailable || e != nil:
		return refusal
	default:
		readErr = refusal
	}
	var data []byte
	if e != nil {
		data, readErr = f.view.Reveal(*e, f.filter)
	}
	if readErr == nil && data == nil {
		readErr = f.view.Reachable()
	}
	wasWaiting := f.waiting
	switch f.waiting = readErr != nil; {
	case data != nil:
		return f.out.send("id: %s\ndata: %s\n\n", f.tail.ID(), data)
	case f.waiting && !wasWaiting:
		return f.out.wait(readErr)
	case time.Since(f.out.last) >= keepAlive:
		return f.sendPosition()
	}
	return nil
}

// next returns the next wanted event, or nil after recheckEvery.
func (f *eventStream) next(ctx context.Context) (*view.Sealed, error) {
	ctx, cancel := context.WithTimeout(ctx, recheckEvery)
	defer cancel()
	if f.tail == nil {
		var err error
		if f.tail, err = f.view.TailSince(ctx, f.filter.Since); err != nil {
			return nil, err
		}
	}
	for {
		e, err := f.tail.Next(ctx)
		if err != nil {
			if await.Sleep(ctx, retryEvery) {
				return nil, err
			}
			return nil, nil
		}
		if slices.Contains(f.kinds, e.Type().Kind()) && f.view.Selects(e, f.filter) {
			return &e, nil
		}
	}
}

func (f *eventStream) sendPosition() error {
	if f.tail == nil || f.tail.ID() == "" {
		return f.out.send(": keep-alive\n\n")
	}
	return f.out.send(": keep-alive\nid: %s\n\n", f.tail.ID())
}

// eventWriter writes Server-Sent Events.
type eventWriter struct {
	w    http.ResponseWriter
	last time.Time
}

func openEvents(w http.ResponseWriter) *eventWriter {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	_, _ = fmt.Fprint(w, "retry: 2000\n") // On a broken connection the first send fails too.
	return &eventWriter{w: w}
}

func (e *eventWriter) send(format string, args ...any) error {
	e.last = time.Now()
	control := http.NewResponseController(e.w)
	_ = control.SetWriteDeadline(e.last.Add(sendTimeout)) // On a broken connection the write fails too.
	_, _ = fmt.Fprintf(e.w, format, args...)              // And so does the flush.
	return control.Flush()
}

// wait says in a comment why no events come. It ends no message, since a browser
// may take one without an id for a reason to forget the id that it resumed from.
func (e *eventWriter) wait(reason error) error {
	return e.send(": waiting: %s\n", text.Line(reason.Error()))
}
