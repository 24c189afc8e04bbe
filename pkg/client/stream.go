package client

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const (
	// streamSilence is far longer than the api waits between keep-alives.
	streamSilence  = 90 * time.Second
	maxEventSize   = 8 << 20
	maxStreamPause = 10 * time.Second
	// waitingComment starts the line in which the api says why it has no events to give just now.
	waitingComment = ": waiting: "
)

// StreamQuery selects the events of a Stream, which starts from now unless Since or OpenFirst is set.
type StreamQuery struct {
	Filter
	// Kinds holds any of crash, opened, updated and resolved.
	Kinds []string
	// OpenFirst starts with the latest event of each incident that is open now, however old, and goes on with every event
	// after those. It needs all three incident kinds, and no Since.
	OpenFirst bool
	// Interrupted, if set, is told why each time before Stream connects again, and when the api begins to wait for NATS.
	Interrupted func(error)
}

// Stream calls handle with each event that the api streams. Once it has connected it reconnects for ever, and
// resumes after the last event. That place is kept in memory only: use Subscribe for one that lasts.
// It returns nil when ctx ends, and otherwise the handler's error or the api's refusal.
func (c *Client) Stream(ctx context.Context, query StreamQuery, handle Handler) error {
	s := stream{client: c, query: query, handle: handle}
	for ; ; s.failures++ {
		fatal, err := s.follow(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case fatal:
			return err
		case query.Interrupted != nil:
			query.Interrupted(err)
		}
		pause(ctx, doubled(250*time.Millisecond, s.failures+1, maxStreamPause))
	}
}

type stream struct {
	client    *Client
	query     StreamQuery
	handle    Handler
	connected bool
	lastID    string
	failures  uint64
}

// follow reads one connection to its end.
func (s *stream) follow(ctx context.Context) (fatal bool, err error) {
	connection, hangUp := context.WithCancel(ctx)
	defer hangUp()
	watchdog := time.AfterFunc(streamSilence, hangUp)
	defer watchdog.Stop()

	query := s.query.values()
	query.Set("kind", strings.Join(s.query.Kinds, ","))
	if s.query.OpenFirst {
		query.Set("start", "open")
	}
	if s.lastID != "" {
		query.Del("since")
	}
	response, err := s.client.send(connection, request{path: "stream", query: query, lastEventID: s.lastID})
	if err != nil {
		refusal, refused := errors.AsType[*Error](err)
		return !s.connected || refused && refusal.Status < 500 && refusal.Status != http.StatusTooManyRequests, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := s.client.expect(response, "text/event-stream"); err != nil {
		return true, err
	}
	s.connected = true
	// Until an event has given us an id, the server's time says where to resume.
	if at, err := http.ParseTime(response.Header.Get("Date")); err == nil && s.query.Since == "" && !s.query.OpenFirst {
		s.query.Since = at.Format(time.RFC3339)
	}

	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, maxEventSize)
	var id, data string
	began := time.Now()
	for lines.Scan() {
		watchdog.Stop()
		switch field, value, _ := strings.Cut(lines.Text(), ":"); {
		case strings.HasPrefix(lines.Text(), waitingComment):
			if s.query.Interrupted != nil {
				s.query.Interrupted(errors.New(strings.TrimPrefix(lines.Text(), ": ")))
			}
		case field == "id":
			id = strings.TrimSpace(value)
		case field == "data":
			data = value // The api writes an event on one line.
		case lines.Text() == "":
			var e event.Event
			if e.UnmarshalJSON([]byte(data)) == nil {
				s.failures = 0
				if err := s.handle(ctx, e); err != nil {
					return true, err
				}
			}
			s.lastID, id, data = cmp.Or(id, s.lastID), "", ""
		}
		watchdog.Reset(streamSilence)
	}
	// An api that has no room answers and hangs up at once, which must not restart the growing pause.
	if time.Since(began) > maxStreamPause {
		s.failures = 0
	}
	return errors.Is(lines.Err(), bufio.ErrTooLong), cmp.Or(lines.Err(), io.EOF)
}
