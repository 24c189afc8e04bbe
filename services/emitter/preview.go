package emitter

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	previewBytes = 4000
	// lastEditWithin is how long after the last event an outage's page may still be brought up to date.
	lastEditWithin = time.Minute
)

// Notification is a message that a sink would get, or a reason why it would get none.
type Notification struct {
	At      time.Time `json:"at"`
	Sink    string    `json:"sink"`
	Channel string    `json:"channel,omitempty"`
	// Outcome is delivered or digested for a message, and else folded, held, unrouted or skipped.
	Outcome client.Outcome `json:"outcome"`
	Reason  string         `json:"reason,omitempty"`
	// FoldedInto is the id of the incident whose page took this one.
	FoldedInto string `json:"foldedInto,omitempty"`
	// Kind is crash, opened, updated, resolved, reminder or digest. Of a message it says what that does to its page,
	// whatever event caused it.
	Kind     string   `json:"kind"`
	EventIDs []string `json:"eventIDs"`
	// Title is the message's first line, and Text all of it. Text is empty where nothing is sent.
	Title string `json:"title"`
	Text  string `json:"text,omitempty"`
}

// Sent reports whether the sink would get a message.
func (n Notification) Sent() bool {
	return n.Outcome == client.Delivered || n.Outcome == client.Digested
}

// Preview routes events, in their own time, as Run would with sinks that always answer and no silences. It returns
// who would be told what, in order of time. It resolves no secret and sends nothing. Time goes on until the end,
// or until the last message that was waiting for its turn then. An incident with AsOf is an entry of the list of open ones.
func Preview(p *policy.Policy, events []event.Event, end time.Time) ([]Notification, error) {
	var all []Notification
	for _, config := range p.Sinks {
		composer, err := message.NewComposer(config)
		if err != nil {
			return nil, err
		}
		r := simulation{config: config, composer: composer, router: route.New(config, time.Time{}, ""), byID: map[string]event.Event{}, latest: map[string]string{}}
		r.play(events, end)
		all = append(all, r.told...)
	}
	slices.SortStableFunc(all, func(a, b Notification) int { return a.At.Compare(b.At) })
	return all, nil
}

type simulation struct {
	config   policy.Sink
	composer *message.Composer
	router   *route.Router
	byID     map[string]event.Event
	// latest holds the id of each incident's latest event.
	latest map[string]string
	told   []Notification
	now    time.Time
	again  time.Time
}

func (r *simulation) play(events []event.Event, end time.Time) {
	r.router.SetCurrent(true, r.now)
	for i, e := range events {
		if e.Incident != nil && !e.Incident.AsOf.IsZero() {
			r.reach(e.Incident.AsOf)
			r.router.Refresh(e, r.now)
			r.step(r.now)
			continue
		}
		r.reach(e.Time)
		if r.byID[e.ID] = e; e.Incident != nil {
			r.latest[e.Incident.ID] = e.ID
		}
		item := route.Item{Event: e, Seq: uint64(i) + 1, At: r.now} //nolint:gosec // An index is not negative.
		if why := r.router.Offer(item, r.now); why != "" {
			r.explain(client.Delivery{Channel: r.config.Channel, EventID: e.ID, EventType: e.Type, Outcome: client.Unrouted, Reason: why})
		}
		r.step(r.now)
	}
	r.reach(end)
	for by := r.now.Add(lastEditWithin); r.router.Gathering(by) && !r.again.IsZero(); {
		r.step(r.again)
	}
}

// reach does what falls due before a time.
func (r *simulation) reach(at time.Time) {
	for !r.again.IsZero() && r.again.Before(at) {
		r.step(r.again)
	}
	if at.After(r.now) {
		r.now = at
	}
}

func (r *simulation) step(now time.Time) {
	r.now = now
	for {
		var jobs []*route.Job
		if jobs, r.again = r.router.Poll(now); len(jobs) == 0 {
			return
		}
		for _, job := range jobs {
			if job.Notice != nil {
				r.router.Sent(job, "sent", nil, now)
				r.router.Filed(job, 0, now)
				if !job.Repeats() {
					r.tell(*job.Notice)
				}
			}
			for _, note := range job.Notes {
				r.explain(note)
			}
			r.router.Saved(job, now)
		}
	}
}

// kinds names what a message does to its page.
var kinds = map[sink.Action]string{sink.Open: "opened", sink.Edit: "updated", sink.Remind: "reminder", sink.Resolve: "resolved", sink.Post: "crash"}

func (r *simulation) tell(notice sink.Notice) {
	n := Notification{At: r.now, Sink: r.config.Name, Channel: notice.Channel, Outcome: client.Delivered, Kind: kinds[notice.Action], EventIDs: []string{}}
	if r.config.HidesLogs() {
		notice = notice.WithoutLogs()
	}
	notice.ExternalURL = r.config.ExternalURL
	var m message.Message
	events := notice.Digest
	switch {
	case notice.Shared != nil && notice.Action == sink.Resolve:
		m.Title = "The page for what was failing before crashfeed was installed has ended"
	case notice.Shared != nil:
		n.Outcome, n.Kind, events = client.Digested, "digest", notice.Shared.Open
	case len(events) > 0:
		n.Outcome, n.Kind = client.Digested, "digest"
	case notice.Outage != nil:
		for _, member := range notice.Outage.Members {
			n.EventIDs = append(n.EventIDs, r.latest[member.ID])
		}
	case r.byID[notice.Event.ID].ID == "":
		n.EventIDs = append(n.EventIDs, r.latest[notice.Event.IncidentID()])
	default:
		events = []event.Event{notice.Event}
	}
	if sink.TraitsOf(r.config).Class == sink.Raw && notice.Action != sink.Remind {
		// A program has no pages, and gets each event as what it is.
		n.Kind = notice.Event.Type.Kind()
	}
	for _, e := range events {
		n.EventIDs = append(n.EventIDs, e.ID)
	}
	if m.Title == "" {
		m = sink.Compose(r.composer, notice, message.Limit{Size: previewBytes})
	}
	n.Title, n.Text = m.Title, m.String()
	r.told = append(r.told, n)
}

func (r *simulation) explain(note client.Delivery) {
	n := Notification{
		At: r.now, Sink: r.config.Name, Channel: note.Channel, Outcome: note.Outcome, Reason: note.Reason, FoldedInto: note.FoldedInto,
		Kind: note.EventType.Kind(), EventIDs: []string{note.EventID},
	}
	if e := r.byID[note.EventID]; !n.Sent() && e.ID != "" {
		if r.config.HidesLogs() {
			e = message.WithoutLogs(e)
		}
		n.Title = r.composer.ComposeNews(message.News{Event: e}).Title
		r.told = append(r.told, n)
	}
}
