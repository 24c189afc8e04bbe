package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/api/internal/access"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
)

const (
	maxStreams = 500
	keepAlive  = 15 * time.Second
	// sendTimeout drops a reader that has stopped reading. It loses nothing, since it can resume.
	sendTimeout = 30 * time.Second
)

func (s *Server) stream(w http.ResponseWriter, r *request) error {
	filter, kinds := r.filter(), r.someOf("kind", "crash", "opened", "updated", "resolved")
	if r.err != nil {
		return r.err
	}
	select {
	case s.streams <- struct{}{}:
		defer func() { <-s.streams }()
	default:
		return httperr.New(http.StatusServiceUnavailable, "this replica already serves %d streams", maxStreams)
	}
	position, err := s.startOfStream(r, &filter)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	if r.Method == http.MethodHead {
		return nil
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.Stopping, cancel)()

	control := http.NewResponseController(w)
	send := func(format string, args ...any) error {
		_ = control.SetWriteDeadline(time.Now().Add(sendTimeout)) // On a broken connection the write fails too.
		_, _ = fmt.Fprintf(w, format, args...)                    // And so does the flush.
		return control.Flush()
	}
	// An id without data is no event, but lets a reader that has had none resume without a gap.
	err = send("retry: 2000\nid: %s\n\n", position)
	for err == nil && s.Guard.Require(r.Request, access.Read) == nil {
		var data []byte
		data, err = s.next(ctx, &position, func(e history.Published) bool {
			return slices.Contains(kinds, e.Type.Kind()) && filter.Selects(e.Event)
		})
		switch {
		case err != nil:
		case data == nil:
			err = send(": keep-alive\nid: %s\n\n", position)
		default:
			err = send("id: %s\ndata: %s\n\n", position, data)
		}
	}
	s.Log.Debug("an event stream ended", "reason", err)
	return nil
}

func (s *Server) startOfStream(r *request, filter *history.Filter) (history.Position, error) {
	last := r.Header.Get("Last-Event-ID")
	switch {
	case last != "":
		// An age such as 1h would move on with each reconnection, and cut off what was missed.
		filter.Since = time.Time{}
		position, err := s.History.Resume(r.ctx, last)
		if errors.Is(err, history.ErrBadCursor) {
			err = httperr.Parameter("Last-Event-ID", "%v", err)
		}
		return position, err
	case !filter.Since.IsZero():
		return s.History.Before(r.ctx, filter.Since)
	}
	return s.History.End(r.ctx)
}

// next returns the next wanted event as one line, or nil when it is time for a keep-alive.
func (s *Server) next(ctx context.Context, position *history.Position, wanted func(history.Published) bool) ([]byte, error) {
	waiting, cancel := context.WithTimeout(ctx, keepAlive)
	defer cancel()
	for {
		e, err := s.History.Next(waiting, position)
		switch {
		case err == nil && wanted(e):
			var line bytes.Buffer
			err := json.Compact(&line, e.Data)
			return line.Bytes(), err
		case err == nil:
		case ctx.Err() == nil && waiting.Err() != nil:
			// A stream that was restored from a backup may never reach the position.
			*position, err = s.History.Resume(ctx, position.String())
			return nil, err
		default:
			return nil, err
		}
	}
}
