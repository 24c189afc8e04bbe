package route

import (
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
)

const (
	// retryFor is how long a sink may fail before an event becomes a dead letter.
	retryFor = 24 * time.Hour
	// The wait before a retry is a share of the outage so far, so a short one is over soon after it ends.
	retryShare    = 6
	minRetry      = 500 * time.Millisecond
	maxRetry      = 5 * time.Minute
	maxRetryAfter = time.Hour
)

// Job is a message to send, or none, and what to store afterwards.
type Job struct {
	// Notice is nil when there is only something to store.
	Notice *sink.Notice

	// The rest is complete after Sent. Store DeadLetters first and remove Resent last, so that a stop loses neither.
	DeadLetters []client.DeadLetter
	Records     []Told
	// Resent holds the ids of the events whose dead letters are done with.
	Resent []string
	Notes  []client.Delivery

	parts   []part
	channel *channel
	topic   topic
}

// part is one thread's share of a job: a step, and for a digest the queued items that follow it.
type part struct {
	thread *thread
	steps  []step
}

// Repeats reports whether the notice only keeps an alert from lapsing.
func (j *Job) Repeats() bool { return j.Notice != nil && j.parts[0].steps[0].purpose == refresh }

func (r *Router) begin(job *Job, t *thread, steps ...step) {
	r.sleep(t, time.Time{})
	t.busy = true
	job.parts = append(job.parts, part{t, steps})
}

// compose makes one message for threads that left a line. Each is judged anew, as a silence may have begun.
func (r *Router) compose(c *channel, on topic, threads []*thread, fold bool, now time.Time) *Job {
	job := &Job{channel: c, topic: on}
	var events []event.Event
	for _, t := range threads {
		t.lined = false
		first := r.next(t, now)
		if !first.sends() || t.topic(first) != on || r.channelOf(t, first.item.Event) != c.name {
			r.review(t, now)
			continue
		}
		steps := []step{first}
		if fold && first.purpose == fromQueue && !first.item.resolves() {
			steps = append(steps, r.followers(t, now)...)
		}
		r.begin(job, t, steps...)
		events = append(events, news(steps)...)
	}
	switch len(events) {
	case 0:
		return nil
	case 1:
		t, first := job.parts[0].thread, job.parts[0].steps[0]
		job.Notice = &sink.Notice{Event: events[0], Channel: c.name, Handle: t.Handle}
		if events[0].ID == first.item.Event.ID {
			job.Notice.Raw = first.item.Raw
		}
		if first.purpose == reminder {
			job.Notice.RemindAt = t.SentAt.Add(r.sink.RemindEvery)
		}
	default:
		job.Notice = &sink.Notice{Digest: events, Channel: c.name, Handles: map[string]sink.Handle{}}
		for _, p := range job.parts {
			if p.thread.Handle != "" {
				job.Notice.Handles[p.thread.Key] = p.thread.Handle
			}
		}
	}
	return job
}

// followers returns the items behind a thread's first that can share its digest.
func (r *Router) followers(t *thread, now time.Time) []step {
	var steps []step
	for _, item := range t.queue[1:] {
		if item.resolves() || item.resend {
			break
		}
		steps = append(steps, step{purpose: fromQueue, item: item, verdict: r.judge(t, item, now)})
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

// Sent takes the result of a job's send and completes the job.
func (r *Router) Sent(job *Job, handle sink.Handle, err error, now time.Time) {
	c := job.channel
	c.inFlight--
	if wait := sink.RetryAfter(err); wait > 0 {
		c.notBefore = latest(c.notBefore, now.Add(min(wait, maxRetryAfter)))
	}
	for _, p := range job.parts {
		before := p.thread.Told
		switch {
		case err == nil:
			r.delivered(job, p, handle, now)
		case sink.IsPermanent(err):
			r.bury(job, p, err.Error(), now)
			p.thread.stopRetrying()
		default:
			r.failed(job, p, err, now)
		}
		if p.thread.attempts == 0 && !job.Repeats() || !p.thread.FailingSince.Equal(before.FailingSince) || p.thread.Unsure != before.Unsure {
			job.Records = append(job.Records, p.thread.record())
		}
	}
	if err == nil {
		c.lines[job.topic].count(len(job.Notice.Digest) > 0, now)
		c.lastSuccess, r.lastSuccess = now, now
		r.resume(c, now)
	}
}

func (r *Router) delivered(job *Job, p part, handle sink.Handle, now time.Time) {
	t := p.thread
	for _, s := range p.steps {
		if !s.sends() {
			r.pass(job, t, s.verdict, now)
			continue
		}
		if s.purpose != refresh {
			note := r.note(t, s.item.Event, job.success(s), now)
			note.Attempts = t.attempts + 1
			job.Notes = append(job.Notes, note)
		}
		if s.item.resend {
			job.Resent = append(job.Resent, s.item.Event.ID)
			// The end is owed again even if it is a dead letter too, or this would leave an alert open for good.
			if s.item.Event.Incident != nil && t.Latest != nil && t.Latest.Type == event.TypeResolved {
				t.Dead = 0
			}
		}
		if s.purpose == fromQueue {
			r.settle(t, now)
		}
		if s.item.Event.Incident == nil {
			continue
		}
		if t.refreshedAt = now; s.purpose != refresh {
			t.Sent, t.SentAt, t.Channel = max(t.Sent, s.item.Event.Incident.Version), now, job.channel.name
		}
		if len(job.Notice.Digest) == 0 {
			t.Handle = handle
		}
	}
	t.stopRetrying()
}

func (j *Job) success(s step) verdict {
	switch {
	case len(j.Notice.Digest) > 0:
		return verdict{outcome: client.Digested, reason: fmt.Sprintf("in a digest of %d", len(j.Notice.Digest))}
	case s.purpose == reminder:
		return verdict{outcome: client.Delivered, reason: "as a reminder"}
	case s.item.resend:
		return verdict{outcome: client.Delivered, reason: "resent"}
	}
	return verdict{outcome: client.Delivered}
}

func (t *thread) stopRetrying() {
	t.attempts, t.lastError, t.retryAt, t.FailingSince = 0, "", time.Time{}, time.Time{}
	if t.stalledOn != nil {
		delete(t.stalledOn.stalled, t)
		t.stalledOn = nil
	}
}

// resume retries at once what an outage of the channel held up. A thread that fails again has trouble of its own.
func (r *Router) resume(c *channel, now time.Time) {
	if len(c.stalled) == 0 {
		return
	}
	stalled := make([]*thread, 0, len(c.stalled))
	for t := range c.stalled {
		stalled = append(stalled, t)
	}
	clear(c.stalled)
	slices.SortFunc(stalled, func(a, b *thread) int { return a.Since.Compare(b.Since) })
	for _, t := range stalled {
		t.retryAt = time.Time{}
		r.review(t, now)
	}
}

func (r *Router) failed(job *Job, p part, err error, now time.Time) {
	t, first := p.thread, p.steps[0]
	if t.FailingSince.IsZero() {
		t.FailingSince = now
	}
	if !t.FailingSince.Before(job.channel.lastSuccess) {
		job.channel.stalled[t], t.stalledOn = struct{}{}, job.channel
	}
	// Only Retry-After says for sure that nothing arrived.
	t.Unsure = t.Unsure || t.Sent == 0 && first.item.Event.Incident != nil && sink.RetryAfter(err) == 0
	outage := now.Sub(t.FailingSince)
	switch {
	case first.purpose == refresh:
	case first.item.resend:
		r.bury(job, p, err.Error(), now)
		t.stopRetrying()
		return
	case outage >= retryFor && (first.purpose != fromQueue || now.Sub(first.item.At) >= retryFor):
		r.bury(job, p, fmt.Sprintf("gave up after %s: %v", retryFor, err), now)
		return
	case r.Full() && outage > stormWindow && r.lastSuccess.After(t.FailingSince):
		r.bury(job, p, fmt.Sprintf("gave up, as %d waiting events held up others that the sink takes: %v", maxWaiting, err), now)
		return
	}
	if first.purpose == fromQueue {
		outage = min(outage, now.Sub(first.item.At))
	}
	t.attempts++
	t.retryAt = now.Add(min(max(outage/retryShare, minRetry), maxRetry))
	// Noted ever more rarely, so that a day of retries leaves the rest of the history in place.
	if first.purpose != refresh && (bits.OnesCount(uint(t.attempts)) == 1 || t.attempts < 8 && err.Error() != t.lastError) {
		note := r.note(t, first.item.Event, verdict{outcome: client.Retrying, reason: err.Error()}, now)
		note.Attempts = t.attempts
		job.Notes = append(job.Notes, note)
	}
	t.lastError = err.Error()
}

// bury gives up on a part. News becomes dead letters; a reminder or refresh waits for its next turn.
func (r *Router) bury(job *Job, p part, reason string, now time.Time) {
	t := p.thread
	attempts := t.attempts + 1
	t.attempts, t.retryAt = 0, time.Time{}
	for _, s := range p.steps {
		e := s.item.Event
		switch {
		case !s.sends():
			r.pass(job, t, s.verdict, now)
			continue
		case s.purpose == refresh:
			t.refreshedAt = now
			continue
		case s.purpose == reminder:
			t.SentAt = now
			job.Notes = append(job.Notes, r.note(t, e, verdict{outcome: client.Skipped, reason: "a reminder failed: " + reason}, now))
			continue
		case s.purpose == fromQueue:
			r.settle(t, now)
		}
		note := r.note(t, e, verdict{outcome: client.Dead, reason: reason}, now)
		note.Attempts = attempts
		job.Notes = append(job.Notes, note)
		job.DeadLetters = append(job.DeadLetters, client.DeadLetter{
			At: now, Sink: r.sink.Name, Channel: job.channel.name, Reason: reason, Attempts: attempts, Event: e,
		})
		if t.DiedAt = now; e.Incident != nil {
			t.Dead = max(t.Dead, e.Incident.Version)
		}
	}
}

// Saved says that a job's records are stored, which frees its incidents for their next.
func (r *Router) Saved(job *Job, now time.Time) {
	for _, p := range job.parts {
		t := p.thread
		if t.busy, t.unsaved = false, 0; len(t.queue) == 0 {
			delete(r.active, t)
		}
		r.review(t, now)
	}
}
