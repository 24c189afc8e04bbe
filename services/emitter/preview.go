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

const previewBytes = 4000

// Notification is a message that a sink would get, or a reason why it would get none.
type Notification struct {
	At      time.Time `json:"at"`
	Sink    string    `json:"sink"`
	Channel string    `json:"channel,omitempty"`
	// Outcome is delivered or digested for a message, and else held, unrouted or skipped.
	Outcome client.Outcome `json:"outcome"`
	Reason  string         `json:"reason,omitempty"`
	// Kind is crash, opened, updated, resolved, reminder or digest.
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
		r := simulation{config: config, composer: composer, router: route.New(config, time.Time{}, ""), byID: map[string]event.Event{}}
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
	told     []Notification
	now      time.Time
	again    time.Time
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
		r.byID[e.ID] = e
		item := route.Item{Event: e, Seq: uint64(i) + 1, At: r.now} //nolint:gosec // An index is not negative.
		if why := r.router.Offer(item, r.now); why != "" {
			r.explain(client.Delivery{Channel: r.config.Channel, EventID: e.ID, EventType: e.Type, Outcome: client.Unrouted, Reason: why})
		}
		r.step(r.now)
	}
	r.reach(end)
	for r.router.Gathering() && !r.again.IsZero() {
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
				r.router.Sent(job, "", nil, now)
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

func (r *simulation) tell(notice sink.Notice) {
	n := Notification{At: r.now, Sink: r.config.Name, Channel: notice.Channel, Outcome: client.Delivered, Kind: notice.Event.Type.Kind()}
	var m message.Message
	if r.config.HidesLogs() {
		notice = notice.WithoutLogs()
	}
	events := notice.Digest
	switch {
	case notice.Shared != nil && notice.Action == sink.Resolve:
		n.Kind, m.Title = "resolved", "The page for what was failing before crashfeed was installed has ended"
	case notice.Shared != nil:
		events = notice.Shared.Open
		n.Outcome, n.Kind, m = client.Digested, "digest", message.Shared(events, message.Limit{Size: previewBytes})
	case len(events) > 0:
		n.Outcome, n.Kind, m = client.Digested, "digest", message.Digest(events, message.Limit{Size: previewBytes})
	default:
		events = []event.Event{notice.Event}
		m = r.compose(message.News{Event: notice.Event, RemindAt: notice.RemindAt, Escalates: notice.Escalates, First: notice.Action == sink.Open})
	}
	n.EventIDs = make([]string, len(events))
	for i, e := range events {
		n.EventIDs[i] = e.ID
	}
	if notice.Action == sink.Remind {
		n.Kind = "reminder"
	}
	n.Title, n.Text = m.Title, m.String()
	r.told = append(r.told, n)
}

func (r *simulation) explain(note client.Delivery) {
	n := Notification{
		At: r.now, Sink: r.config.Name, Channel: note.Channel, Outcome: note.Outcome, Reason: note.Reason,
		Kind: note.EventType.Kind(), EventIDs: []string{note.EventID},
	}
	if !n.Sent() {
		n.Title = r.compose(message.News{Event: r.byID[note.EventID]}).Title
		r.told = append(r.told, n)
	}
}

func (r *simulation) compose(news message.News) message.Message {
	if r.config.HidesLogs() && news.Event.Incident != nil {
		news.Event = message.WithoutLogs(news.Event)
	}
	return r.composer.ComposeNews(news)
}
