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
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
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
	case m.Action == sink.Acknowledge:
		return fmt.Sprintf("ack:%s@%s", m.Key, m.at)
	case m.Action == sink.Unacknowledge:
		return fmt.Sprintf("unack:%s@%s", m.Key, m.at)
	case m.Shared != nil:
		names := make([]string, len(m.Shared.Open))
		for i, e := range m.Shared.Open {
			names[i] = e.IncidentID()
		}
		return fmt.Sprintf("page(%s)@%s", strings.Join(names, ","), m.at)
	case len(m.Digest) > 0:
		return fmt.Sprintf("digest(%d)@%s", len(m.Digest), m.at)
	case m.Outage != nil:
		var names []string
		for _, member := range m.Outage.Members {
			if member.State == event.Resolved {
				names = append(names, "-"+member.ID)
			} else {
				names = append(names, member.ID)
			}
		}
		action := [...]string{"open", "edit", "remind", "resolve"}[m.Action]
		if m.Escalates {
			action = "escalate"
		}
		return fmt.Sprintf("%s:%s(%s)@%s", action, m.Key, strings.Join(names, ","), m.at)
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
	settings string
	// acks has had ackChanges changes.
	acks       ledger.Acks
	ackChanges int
	// arrives, if set, sees each message before it is added to sent.
	arrives func(message)
	// These stand for full buckets.
	noLetters, noRecords, noList bool

	// killed, if set, is asked before each write whether the emitter dies there.
	killed func() bool
	kills  int
	// skip is how much of the stream a restart skips, as its cursor is past that. The open incidents are listed instead.
	skip int

	attempts int
	writes   int
	sent     []message
	notes    []client.Delivery
	// dead holds every dead letter there has been, and letters those that are still there.
	dead    []ledger.Letter
	letters map[string]ledger.Letter
	results []Finished
}

func newSim(t failer, config policy.Sink) *sim {
	s := &sim{t: t, config: config, now: start, stored: map[string][]byte{}, letters: map[string]ledger.Letter{}, answer: func(sink.Notice) error { return nil }}
	s.restart()
	return s
}

// restart reads the whole stream again, which is the worst that a lost cursor can do.
func (s *sim) restart() {
	s.router, s.down = New(s.config, start, s.settings), false
	// Every page that may rest does so at once, so that each test also shows that this changes nothing.
	s.router.keepAwake = 0
	var records []Page
	for _, key := range slices.Sorted(maps.Keys(s.stored)) {
		page, err := PageKind.Decode(s.stored[key])
		if err != nil {
			s.t.Fatalf("%v", err)
		}
		if s.router.Needs(page, 0, s.now) {
			records = append(records, *page)
		} else {
			delete(s.stored, key)
		}
	}
	s.router.Learn(s.listed())
	s.router.Restore(records)
	s.router.SetAcks(s.acks, s.now)
	for _, silence := range s.silences {
		s.router.SetSilence(ledger.NewMute(silence), s.now)
	}
	for _, item := range s.stream[s.skip:] {
		s.router.Offer(item, s.now)
		s.work()
	}
	s.router.SetCurrent(true, s.now)
	s.work()
}

func (s *sim) record(page Page) *Page {
	stored, _ := PageKind.Decode(s.stored[page.Name()])
	return stored
}

func (s *sim) reconcile(list Listing) {
	_, toRecall := s.router.Reconcile(list, s.now)
	for _, page := range toRecall {
		s.router.Recall(page.Key, s.record(page))
	}
	s.router.Reconcile(list, s.now)
	s.work()
}

// listed returns the latest event of each open incident.
func (s *sim) listed() (list Listing) {
	if s.noList {
		return list
	}
	list.WholeSince = start
	seen := map[string]bool{}
	for _, item := range slices.Backward(s.stream) {
		if in := item.Event.Incident; in != nil && !seen[in.ID] {
			if seen[in.ID] = true; !item.resolves() {
				list.Open = append(list.Open, item)
			}
		}
	}
	return list
}

// handOver stores the cursor and lets another replica go on from there.
func (s *sim) handOver() {
	if unsettled := int(s.router.Progress().Unsettled); !s.down && unsettled > 0 {
		s.skip = unsettled - 1
	} else if !s.down {
		s.skip = len(s.stream)
	}
	s.restart()
}

func (s *sim) publish(events ...event.Event) {
	for _, e := range events {
		item := Item{Event: e, Seq: uint64(len(s.stream)) + 1, At: s.now}
		s.stream = append(s.stream, item)
		if !s.down {
			if why := s.router.Offer(item, s.now); why != "" {
				s.notes = append(s.notes, client.Delivery{Outcome: client.Unrouted, Reason: why})
			}
			s.work()
		}
	}
}

func (s *sim) silence(d time.Duration) { s.mute(d, client.Matcher{Namespaces: []string{"shop"}}) }

func (s *sim) mute(d time.Duration, match client.Matcher) {
	silence := client.Silence{ID: fmt.Sprint("quiet", len(s.silences)), Match: match, StartsAt: s.now, ExpiresAt: s.now.Add(d)}
	s.silences = append(s.silences, silence)
	s.router.SetSilence(ledger.NewMute(silence), s.now)
	s.work()
}

// ask requests a resend as the ledger does: with the other letters of the incident.
func (s *sim) ask(e event.Event) {
	var letters []ledger.Letter
	for _, letter := range s.letters {
		if letter.Event.IncidentID() == e.IncidentID() {
			letters = append(letters, letter)
		}
	}
	slices.SortFunc(letters, func(a, b ledger.Letter) int { return a.Event.Incident.Version - b.Event.Incident.Version })
	s.router.Resend(letters, s.now)
}

func (s *sim) resend(e event.Event) {
	s.ask(e)
	s.work()
}

func (s *sim) drop(eventID string) { delete(s.letters, ledger.DeadLetterID(s.config.Name, eventID)) }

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
			if !s.down {
				s.do(job)
			}
		}
	}
}

func (s *sim) do(job *Job) {
	if s.store(job.Intents); s.down {
		return
	}
	dropped := slices.DeleteFunc(slices.Clone(job.Claims), func(id string) bool { return s.letters[id].ID != "" })
	if len(dropped) > 0 {
		s.router.Withdraw(job, dropped, s.now)
	} else if job.Notice != nil {
		s.attempts++
		err := s.answer(*job.Notice)
		if err == nil {
			m := message{*job.Notice, s.now.Sub(start)}
			if s.arrives != nil {
				s.arrives(m)
			}
			s.sent = append(s.sent, m)
		}
		s.router.Sent(job, "handle", err, s.now)
		if s.noLetters {
			job.DeadLetters = nil
		}
		for _, letter := range job.DeadLetters {
			s.letters[letter.ID], s.dead = letter, append(s.dead, letter)
		}
		s.router.Filed(job, len(job.DeadLetters), s.now)
	}
	s.store(job.Records)
	job.Unrecorded = s.noRecords && len(job.Records) > 0
	for _, finished := range job.Finished {
		if s.results = append(s.results, finished); finished.Outcome == client.Delivered {
			delete(s.letters, finished.Letter)
		}
	}
	s.notes = append(s.notes, job.Notes...)
	s.router.Saved(job, s.now)
}

func (s *sim) store(records []Page) {
	for _, page := range records {
		if s.killed != nil && (s.down || s.killed()) {
			s.down, s.kills = true, s.kills+1
			return
		}
		if page.IsCut() {
			page.Complete(s.record(page))
		}
		if s.writes++; !s.noRecords {
			s.stored[page.Name()], _ = PageKind.Encode(&page)
		}
	}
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

func lone(m Member) Page { return Page{Key: m.ID, Members: []Member{m}} }
