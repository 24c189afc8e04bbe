package route

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// Job is a message to send, or none, and what to store. Its fields are in the order in which to act on them.
type Job struct {
	// Intents are records to store before the send.
	Intents []Page
	// Claims holds the ids of the dead letters that the notice sends. If one was dropped, call Withdraw and send nothing.
	Claims []string
	// Notice is nil when there is only something to store.
	Notice *sink.Notice

	// DeadLetters is complete after Sent. Store as many as there is room for, and tell Filed.
	DeadLetters []ledger.Letter

	// The rest is complete after Filed.
	Records  []Page
	Finished []Finished
	Notes    []client.Delivery
	// Unrecorded is for the caller to set, if there was no room for some of the records.
	Unrecorded bool

	parts   []part
	channel *channel
	topic   topic
	began   time.Time
}

// Finished is what became of a dead letter that was claimed, or asked for. With no outcome, it stays as it was.
type Finished struct {
	Letter string
	client.ResendResult
}

func (j *Job) finish(letter string, outcome client.Outcome, reason string) {
	j.Finished = append(j.Finished, Finished{letter, client.ResendResult{Outcome: outcome, Reason: reason}})
}

// part is one tracker's share of a job: a step, and for a digest the queued items that follow it.
type part struct {
	tracker *tracker
	steps   []step
	portrait
	// refusal is set when the part is given up on, and says why.
	refusal string
}

// Repeats reports whether the notice only keeps an alert from lapsing.
func (j *Job) Repeats() bool { return j.Notice != nil && j.parts[0].steps[0].purpose == refresh }

func (r *Router) begin(job *Job, t *tracker, steps ...step) {
	r.sleep(t, time.Time{})
	t.busy = true
	r.busy++
	job.parts = append(job.parts, part{tracker: t, steps: steps})
}

// compose makes one message for the pages whose turn has come. Each is judged anew, as a silence may have begun.
func (r *Router) compose(c *channel, on topic, trackers []*tracker, digest bool, now time.Time) *Job {
	job := &Job{channel: c, topic: on, began: now}
	if trackers[0].group != nil {
		return r.composeShared(job, trackers[0], now)
	}
	var events []event.Event
	for _, t := range trackers {
		t.inLine = false
		first := r.next(t, now)
		if t.astray() || !first.sends() || r.topic(t, first) != on || r.channelOf(t, first.item.Event) != c.name {
			r.review(t, now)
			continue
		}
		steps := []step{first}
		if digest && first.purpose == fromQueue && !first.item.resolves() && !first.item.resend {
			steps = append(steps, r.followers(t, now)...)
		}
		if first.item.letter != "" {
			job.Claims = append(job.Claims, first.item.letter)
		}
		r.begin(job, t, steps...)
		if r.folds && !digest && first.opens() && !t.announced() {
			// After a kill it might be folded into another page, and nothing would ever end this one.
			intent := t.record()
			intent.Members[0].Unsure = true
			job.Intents = append(job.Intents, intent)
		}
		if on == edits && first.ofPage() && !t.Fold.Shown.Unsure {
			// After a kill, the members may again add up to what is stored, while the service shows this edit.
			t.Fold.Shown.Unsure = true
			job.Intents = append(job.Intents, t.record())
		}
		p := &job.parts[len(job.parts)-1]
		if p.portrait = r.portray(t, first); p.outage != nil {
			events = append(events, p.events...)
		} else {
			events = append(events, news(steps)...)
		}
	}
	if len(job.parts) == 0 {
		return nil
	}
	job.Notice = r.notice(job, events)
	return job
}

func (r *Router) notice(job *Job, events []event.Event) *sink.Notice {
	n := &sink.Notice{Channel: job.channel.name, Timeouts: r.slowness.timeouts}
	for _, p := range job.parts {
		n.Timeouts, n.Remark = max(n.Timeouts, p.tracker.timeouts), cmp.Or(n.Remark, p.tracker.remark)
		n.Escalates = n.Escalates || p.outage == nil && slices.ContainsFunc(p.steps, p.tracker.escalates) ||
			p.steps[0].ofPage() && p.tracker.outageEscalates()
	}
	p := job.parts[0]
	if len(job.parts) > 1 || len(events) > 1 && p.outage == nil {
		n.Action, n.Digest, n.DigestID, n.Outdated = sink.Post, events, digestID(job), outdated(job, events)
		return n
	}
	t, first := p.tracker, p.steps[0]
	n.Event, n.Outage, n.Handle, n.Told = p.lead, p.outage, t.Handle, t.Sent > 0
	if p.outage == nil {
		n.Event = events[0]
	}
	if n.Event.ID == first.item.Event.ID {
		n.Raw = first.item.Raw
	}
	if n.Action = t.action(n.Event); first.purpose == reminder || first.purpose == outageReminder {
		n.Action, n.RemindAt = sink.Remind, t.SentAt.Add(r.sink.RemindEvery)
	}
	if in := n.Event.Incident; in != nil {
		n.Key, n.Root, n.InPlace = cmp.Or(t.ServiceKey, t.Key), r.rootLabel(t, in), first.purpose == outageEdit && job.topic == edits
		if n.Action != sink.Resolve {
			n.Remark = cmp.Or(n.Remark, t.foldingRemark())
		}
	}
	r.addAck(n, t, first, job.began)
	if first.ofPage() && p.outage == nil {
		// The event has been sent before, and a service would drop this as a repeat of that.
		n.Event.ID += "-" + shortHash(fmt.Sprint(p.shown, t.Fold.ShownAt.UnixMilli()))
	}
	if first.item.inferred && p.outage == nil {
		n.Remark = cmp.Or(n.Remark, "This incident is no longer open. The event that said how it ended was lost.")
	}
	return n
}

// action is what an event does to the page.
func (t *tracker) action(e event.Event) sink.Action {
	switch {
	case e.Incident == nil:
		return sink.Post
	case e.Type == event.TypeResolved:
		return sink.Resolve
	case t.Sent > 0:
		return sink.Edit
	}
	return sink.Open
}

// outdated returns an edit for each page whose first message a digest makes wrong, by an end or a critical update.
func outdated(job *Job, digest []event.Event) (edits []sink.Outdated) {
	handles := map[string]sink.Handle{}
	for _, p := range job.parts {
		switch t := p.tracker; {
		case t.Handle == "":
		case p.outage != nil:
			edits = append(edits, sink.Outdated{Action: t.action(p.lead), Event: p.lead, Outage: p.outage, Handle: t.Handle})
		default:
			handles[t.Key] = t.Handle
		}
	}
	for _, e := range digest {
		switch handle := handles[e.IncidentID()]; {
		case handle == "":
		case e.Type == event.TypeResolved:
			edits = append(edits, sink.Outdated{Action: sink.Resolve, Event: e, Handle: handle})
		case e.Type == event.TypeUpdated && e.Incident.Severity == event.Critical:
			edits = append(edits, sink.Outdated{Action: sink.Edit, Event: e, Handle: handle})
		}
	}
	return edits
}

// escalates reports whether a step tells of something worse than the sink last heard.
func (t *tracker) escalates(s step) bool {
	in := s.item.Event.Incident
	return in != nil && s.sends() && s.purpose != refresh && !s.ofPage() && !s.ofAck() && !s.item.resolves() && t.Sent > 0 &&
		(in.Severity.Rank() > t.Severity.Rank() || in.DownAgain > t.DownAgain)
}

// digestID follows from what the digest holds. Two rounds of reminders differ in when the last message was.
func digestID(job *Job) string {
	var members []string
	for _, p := range job.parts {
		for _, s := range p.steps {
			members = append(members, fmt.Sprint(s.item.Event.ID, " ", p.tracker.SentAt.UnixMilli()))
		}
	}
	slices.Sort(members)
	return shortHash(append(members, job.channel.name)...)
}

func shortHash(words ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(words, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// followers returns the items behind a tracker's first that can share its digest.
func (r *Router) followers(t *tracker, now time.Time) []step {
	var steps []step
	for _, item := range t.queue[1:] {
		if item.resolves() || item.resend {
			break
		}
		steps = append(steps, r.step(t, fromQueue, item, now))
	}
	return steps
}

// news returns the crashes to send, and the last incident event, which stands for those before it.
func news(steps []step) []event.Event {
	var events []event.Event
	incident := -1
	for _, s := range steps {
		switch e := s.item.Event; {
		case !s.sends():
		case e.Incident != nil && incident >= 0:
			events[incident] = e
		case e.Incident != nil:
			incident = len(events)
			fallthrough
		default:
			events = append(events, e)
		}
	}
	return events
}

// Saved says that what a job holds is stored, which frees its incidents for their next.
func (r *Router) Saved(job *Job, now time.Time) {
	for _, p := range job.parts {
		t := p.tracker
		t.busy = false
		r.busy--
		if len(job.Records) == len(job.parts) || job.Unrecorded {
			r.setUnrecorded(t, job.Unrecorded, now)
		}
		// Without a record, the stream must have the event for whoever runs the sink next.
		if !t.unrecorded {
			if t.unsaved = 0; len(t.queue) == 0 {
				delete(r.active, t)
			}
		}
		r.review(t, now)
	}
}
