package route

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

type message struct {
	sink.Notice
	at time.Duration
}

func (m message) events() []event.Event {
	if len(m.Digest) > 0 {
		return m.Digest
	}
	return []event.Event{m.Event}
}

// String is such as "a-1@5m0s", "a-1(reminder)@1h0m0s" or "digest(12)@20s".
func (m message) String() string {
	switch {
	case len(m.Digest) > 0:
		return fmt.Sprintf("digest(%d)@%s", len(m.Digest), m.at)
	case !m.RemindAt.IsZero():
		return fmt.Sprintf("%s(reminder)@%s", m.Event.ID, m.at)
	}
	return fmt.Sprintf("%s@%s", m.Event.ID, m.at)
}

// sim plays the stream, the store, the clock and the sink.
type sim struct {
	t        failer
	config   policy.Sink
	router   *Router
	now      time.Time
	again    time.Time
	answer   func(sink.Notice) error
	stream   []Item
	stored   map[string][]byte
	silences []client.Silence
	down     bool

	attempts int
	sent     []message
	notes    []client.Delivery
	dead     []client.DeadLetter
}

func newSim(t failer, config policy.Sink) *sim {
	s := &sim{t: t, config: config, now: start, stored: map[string][]byte{}, answer: func(sink.Notice) error { return nil }}
	s.restart()
	return s
}

// restart reads the whole stream again, which is the worst that a lost cursor can do.
func (s *sim) restart() {
	var records []Told
	for _, key := range slices.Sorted(maps.Keys(s.stored)) {
		told, err := record.Decode[Told](s.stored[key])
		if err != nil {
			s.t.Fatalf("%v", err)
		}
		records = append(records, *told)
	}
	s.router, s.down = New(s.config, start, records), false
	s.router.SetSilences(s.silences, s.now)
	for _, item := range s.stream {
		s.router.Offer(item, s.now)
		s.work()
	}
	s.router.SetCurrent(true, s.now)
	s.work()
}

func (s *sim) publish(events ...event.Event) {
	for _, e := range events {
		item := Item{Event: e, Seq: uint64(len(s.stream)) + 1, At: s.now}
		s.stream = append(s.stream, item)
		if !s.down {
			s.router.Offer(item, s.now)
			s.work()
		}
	}
}

func (s *sim) silence(d time.Duration) {
	s.silences = append(s.silences, client.Silence{
		ID: "quiet", Match: client.Matcher{Namespaces: []string{"shop"}}, StartsAt: s.now, ExpiresAt: s.now.Add(d),
	})
	s.router.SetSilences(s.silences, s.now)
	s.work()
}

func (s *sim) resend(e event.Event) {
	s.router.Resend(e, s.now)
	s.work()
}

func (s *sim) wait(d time.Duration) {
	end := s.now.Add(d)
	for !s.down && !s.again.IsZero() && !s.again.After(end) {
		if !s.again.After(s.now) {
			s.t.Fatalf("the router asks to be polled at %s, and it is %s", s.again, s.now)
		}
		s.now = s.again
		s.work()
	}
	s.now = end
}

func (s *sim) work() {
	for !s.down {
		var jobs []*Job
		if jobs, s.again = s.router.Poll(s.now); len(jobs) == 0 {
			return
		}
		for _, job := range jobs {
			s.do(job)
		}
	}
}

func (s *sim) do(job *Job) {
	if job.Notice != nil {
		s.attempts++
		err := s.answer(*job.Notice)
		if err == nil {
			s.sent = append(s.sent, message{*job.Notice, s.now.Sub(start)})
		}
		s.router.Sent(job, "handle", err, s.now)
	}
	for _, told := range job.Records {
		s.stored[told.Key], _ = record.Encode(&told)
	}
	s.notes, s.dead = append(s.notes, job.Notes...), append(s.dead, job.DeadLetters...)
	s.router.Saved(job, s.now)
}

func (s *sim) fail(err error) { s.answer = func(sink.Notice) error { return err } }

func (s *sim) expect(want string) {
	s.t.Helper()
	if got := strings.Trim(fmt.Sprint(s.sent), "[]"); got != want {
		s.t.Fatalf("sent %q, want %q", got, want)
	}
}

func (s *sim) expectNote(outcome client.Outcome, reason string) {
	s.t.Helper()
	if !slices.ContainsFunc(s.notes, func(d client.Delivery) bool { return d.Outcome == outcome && strings.Contains(d.Reason, reason) }) {
		s.t.Fatalf("no note is %s for %q: %+v", outcome, reason, s.notes)
	}
}
