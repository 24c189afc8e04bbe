package route

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/instant"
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

// slowness remembers how long a slow sink takes to answer. Without it, each notice would time out once and arrive twice.
type slowness struct {
	timeouts int
	// tooShort is the shortest wait that ran out.
	tooShort time.Duration
}

func (p *slowness) learn(job *Job, failure *sink.Error, now time.Time) {
	switch took := now.Sub(job.began); {
	case failure == nil && took < p.tooShort/2:
		*p = slowness{}
	case failure == nil:
		p.timeouts = job.Notice.Timeouts
	case failure.TimedOut && (p.tooShort == 0 || took < p.tooShort):
		p.tooShort = took
	}
}

// probablyArrived is true if the event was sent and got no answer in time. A program must get every event, so for
// a webhook that takes two such attempts.
func (r *Router) probablyArrived(t *tracker, item Item) bool {
	if r.traits.Class == sink.Raw {
		return t.timedOut == item.Event.ID && t.timeouts > 1
	}
	return t.timeouts > 0
}

func failureOf(err error) *sink.Error {
	if failure, ok := errors.AsType[*sink.Error](err); ok || err == nil {
		return failure
	}
	return &sink.Error{Reason: err.Error()}
}

// Sent takes the result of a job's send. Filed must follow.
func (r *Router) Sent(job *Job, handle sink.Handle, err error, now time.Time) {
	c, failure := job.channel, failureOf(err)
	c.inFlight--
	r.slowness.learn(job, failure, now)
	if failure != nil && failure.RetryAfter > 0 {
		c.notBefore = instant.Latest(c.notBefore, now.Add(min(failure.RetryAfter, maxRetryAfter)))
	}
	for i := range job.parts {
		p := &job.parts[i]
		t, before, wasUnsure := p.tracker, p.tracker.Page, p.tracker.Unsure
		if job.Notice.Action != sink.Post && t.group == nil && (failure == nil || handle != "") {
			t.Handle = handle
		}
		switch {
		case t.group != nil:
			r.sharedSent(job, t, failure, now)
		case failure == nil:
			r.delivered(job, *p, now)
		case failure.BadChannel && c.name != r.sink.Channel:
			r.fallBack(job, *p, failure, now)
		case failure.Permanent:
			r.giveUp(job, p, failure.Reason, now)
		default:
			r.failed(job, p, failure, now)
		}
		changed := !t.FailingSince.Equal(before.FailingSince) || t.Unsure != wasUnsure || t.Handle != before.Handle || t.Acked != before.Acked
		if p.refusal == "" && (changed || failure == nil && !job.Repeats()) {
			job.Records = append(job.Records, t.record())
		}
	}
	if failure == nil {
		c.lines[job.topic].count(len(job.Notice.Digest) > 0, now)
		c.lastSuccess = now
		r.succeeded(job, now)
		r.resume(c, now)
	}
}

func (r *Router) delivered(job *Job, p part, now time.Time) {
	t := p.tracker
	for _, s := range p.steps {
		if !s.sends() {
			// If it is folded, the next review sees to that.
			r.pass(job, t, s.decision, now)
			continue
		}
		if s.ofAck() {
			r.ackSettled(job, p, now)
			continue
		}
		if s.ofPage() {
			if job.topic != edits {
				t.SentAt = now
			}
			continue
		}
		if s.purpose != refresh {
			note := r.note(t, s.item.Event, job.success(s), now)
			note.Attempts, note.Channel, note.MayHaveArrived = t.attempts+1, job.channel.name, false
			job.Notes = append(job.Notes, note)
		}
		if s.item.letter != "" {
			job.finish(s.item.letter, client.Delivered, "")
		}
		if s.purpose == fromQueue {
			r.settle(t, now)
		}
		incident := s.item.Event.Incident
		if incident == nil {
			continue
		}
		if t.refreshedAt = now; s.purpose != refresh {
			t.Sent, t.SentAt, t.Channel = max(t.Sent, incident.Version), now, job.channel.name
			t.noteSent(incident)
		}
		// The end is owed again even if it was given up on, or a resend would leave an alert open for good.
		t.revived = t.revived || s.item.resend && !t.open()
	}
	// An edit for an ack wakes nobody, so an escalation is still owed after it.
	if t.Sent > 0 && (!p.steps[0].ofAck() || !t.outageEscalates()) {
		t.pageShown(p, now)
	}
	t.remark, t.timeouts = "", 0
	t.stopRetrying()
}

func (j *Job) success(s step) decision {
	switch {
	case len(j.Notice.Digest) > 0:
		return decision{outcome: client.Digested, reason: fmt.Sprintf("in a digest of %d", len(j.Notice.Digest))}
	case j.Notice.Remark != "":
		return decision{outcome: client.Delivered, reason: j.Notice.Remark}
	case s.purpose == reminder:
		return decision{outcome: client.Delivered, reason: "as a reminder"}
	case s.item.letter != "":
		return decision{outcome: client.Delivered, reason: "resent"}
	}
	return decision{outcome: client.Delivered}
}

// fallBack sends to the sink's own channel what another has refused.
func (r *Router) fallBack(job *Job, p part, failure *sink.Error, now time.Time) {
	t := p.tracker
	job.Notes = append(job.Notes, r.note(t, p.steps[0].item.Event, decision{outcome: client.Retrying, reason: failure.Reason}, now))
	t.remark = fmt.Sprintf("This was meant for the channel %.100q, which refused it: %s", job.channel.name, failure.Reason)
	job.release(p)
	t.stopRetrying()
}

// release ends the claim on a part's dead letter, if it has one, and leaves the letter as it was.
func (j *Job) release(p part) {
	if letter := p.steps[0].item.letter; letter != "" {
		j.finish(letter, "", "")
	}
}

func (t *tracker) stopRetrying() {
	t.attempts, t.lastError, t.retryAt, t.FailingSince = 0, "", time.Time{}, time.Time{}
	if t.stalledOn != nil {
		delete(t.stalledOn.stalled, t)
		t.stalledOn = nil
	}
}

// resume retries at once what an outage of the channel held up. A tracker that fails again has trouble of its own.
func (r *Router) resume(c *channel, now time.Time) {
	if len(c.stalled) == 0 {
		return
	}
	stalled := slices.SortedFunc(maps.Keys(c.stalled), func(a, b *tracker) int { return a.Since.Compare(b.Since) })
	clear(c.stalled)
	for _, t := range stalled {
		t.retryAt = time.Time{}
		r.review(t, now)
	}
}

func (r *Router) failed(job *Job, p *part, failure *sink.Error, now time.Time) {
	t, first := p.tracker, p.steps[0]
	outage := t.noteFailure(job, first.item.Event.ID, failure, now)
	// Only Retry-After says for sure that nothing arrived.
	t.Unsure = t.Unsure || t.Sent == 0 && first.item.Event.Incident != nil && failure.RetryAfter == 0
	switch {
	case first.purpose == refresh:
	case first.item.resend:
		r.giveUp(job, p, failure.Reason, now)
		return
	case outage >= retryFor && (first.purpose != fromQueue || now.Sub(first.item.At) >= retryFor):
		r.giveUp(job, p, fmt.Sprintf("gave up after %s: %v", retryFor, failure), now)
		return
	case r.Full() && outage > stormWindow && r.lastSuccess.After(t.FailingSince):
		r.giveUp(job, p, fmt.Sprintf("gave up, as %d waiting events held up others that the sink takes: %v", maxWaiting, failure), now)
		return
	}
	if first.purpose == fromQueue {
		outage = min(outage, now.Sub(first.item.At))
	}
	job.release(*p)
	if worthNoting := t.retryLater(failure, outage, now); worthNoting && first.purpose != refresh {
		note := r.note(t, first.item.Event, decision{outcome: client.Retrying, reason: failure.Reason}, now)
		note.Attempts = t.attempts
		job.Notes = append(job.Notes, note)
	}
}

// noteFailure returns how long the tracker has been failing.
func (t *tracker) noteFailure(job *Job, eventID string, failure *sink.Error, now time.Time) time.Duration {
	if t.FailingSince.IsZero() {
		t.FailingSince = now
	}
	if !t.FailingSince.Before(job.channel.lastSuccess) {
		job.channel.stalled[t], t.stalledOn = struct{}{}, job.channel
	}
	if failure.TimedOut {
		t.timedOut, t.timeouts = eventID, job.Notice.Timeouts+1
	}
	return now.Sub(t.FailingSince)
}

// retryLater reports whether the attempt is worth a note. Ever fewer are, so that a day of retries leaves the rest of
// the history in place.
func (t *tracker) retryLater(failure *sink.Error, outage time.Duration, now time.Time) bool {
	t.attempts++
	t.retryAt = now.Add(min(max(outage/retryShare, minRetry), maxRetry))
	changed := failure.Reason != t.lastError
	t.lastError = failure.Reason
	return bits.OnesCount(uint(t.attempts)) == 1 || t.attempts < 8 && changed
}
