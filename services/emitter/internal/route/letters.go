package route

import (
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

const (
	// reviveAfter follows a success, so that somebody who is resending letters one by one is not overtaken.
	reviveAfter = 5 * time.Second
	// An event that is refused again, although the sink takes others, gets only a few more tries, far apart.
	maxRevivals = 3
	reviveEvery = time.Hour
)

// makesLetter is true for news that has no dead letter yet.
func (s step) makesLetter() bool {
	return s.sends() && (s.purpose == fromQueue || s.purpose == catchUp) && s.item.letter == ""
}

// giveUp adds a part's dead letters to the job. The part is settled once it is known whether there is room for them.
func (r *Router) giveUp(job *Job, p *part, reason string, now time.Time) {
	p.refusal = reason
	if reason == "" {
		p.refusal = "refused"
	}
	t := p.tracker
	for _, s := range p.steps {
		if s.makesLetter() {
			job.DeadLetters = append(job.DeadLetters, ledger.Letter{
				ID: t.letterID(r.sink.Name, s.item.Event.ID), At: now, Sink: r.sink.Name, Channel: job.channel.name,
				Reason: p.refusal, Attempts: t.attempts + 1, Event: s.item.Event, Partition: new(t.Partition),
			})
		}
	}
}

// Filed says how many of a job's dead letters were stored, and completes the job. The events of the others wait for room.
func (r *Router) Filed(job *Job, stored int, now time.Time) {
	for _, p := range job.parts {
		if p.refusal == "" {
			continue
		}
		t, letters := p.tracker, 0
		for _, s := range p.steps {
			if s.makesLetter() {
				letters++
			}
		}
		if stored -= letters; letters > 0 && stored < 0 {
			r.waitForRoom(job, p, now)
			continue
		}
		r.settleRefused(job, p, true, now)
		job.Records = append(job.Records, t.record())
		if letters > 0 {
			r.retryRefused(2, now)
		}
	}
}

// settleRefused settles a part that was given up on. A reminder or refresh waits for its next turn.
func (r *Router) settleRefused(job *Job, p part, filed bool, now time.Time) {
	t := p.tracker
	for _, s := range p.steps {
		e := s.item.Event
		switch {
		case !s.sends():
			r.pass(job, t, s.decision, now)
			continue
		case s.purpose == refresh:
			t.refreshedAt = now
			continue
		case s.ofAck():
			r.ackSettled(job, p, now)
			continue
		case s.purpose == outageEdit:
			r.pageRefused(p, now)
			job.Notes = append(job.Notes, r.note(t, e, skip("the page of its outage could not be updated: "+p.refusal), now))
			continue
		case s.purpose == reminder || s.purpose == outageReminder:
			t.SentAt = now
			job.Notes = append(job.Notes, r.note(t, e, skip("a reminder failed: "+p.refusal), now))
			continue
		case s.purpose == fromQueue:
			r.settle(t, now)
		}
		if s.item.letter != "" {
			job.finish(s.item.letter, client.Dead, p.refusal)
		}
		note := r.note(t, e, decision{outcome: client.Dead, reason: p.refusal}, now)
		note.Attempts = t.attempts + 1
		job.Notes = append(job.Notes, note)
		if t.DiedAt = now; e.Incident != nil && e.Incident.Version >= t.Dead {
			t.Dead, t.Settings, t.Unfiled, t.revived = e.Incident.Version, r.settings, !filed, false
			r.dead[t] = struct{}{}
		}
	}
	// FailingSince stays after a long outage, so that the events queued behind this one are not retried for another day.
	t.attempts, t.retryAt, t.remark = 0, time.Time{}, ""
	if t.FailingSince.IsZero() || now.Sub(t.FailingSince) < stormWindow {
		t.stopRetrying()
	}
}

// succeeded starts the wait after which the sink gets what it refused.
func (r *Router) succeeded(job *Job, now time.Time) {
	r.lastSuccess = now
	if len(r.dead) > 0 && (r.reviveAt.IsZero() || job.parts[0].steps[0].item.resend) {
		r.reviveAt = now.Add(reviveAfter)
	}
	r.retryRefused(2, now)
}

// SucceededAt tells of a message that the sink took from another router, or before a restart.
func (r *Router) SucceededAt(at time.Time) {
	if at.After(r.lastSuccess) {
		r.lastSuccess, r.reviveAt = at, instant.Latest(r.reviveAt, at.Add(reviveAfter))
	}
}

// AwaitsSuccess reports whether there is something to send once the sink works again.
func (r *Router) AwaitsSuccess() bool { return len(r.dead) > 0 }

// revive tries again the open incidents and owed resolves that were given up on before the sink's last success.
func (r *Router) revive(now time.Time) {
	r.reviveAt = time.Time{}
	for _, t := range slices.SortedFunc(maps.Keys(r.dead), byKey) {
		switch {
		case t.Latest == nil || t.Version != t.Dead || t.Version <= max(t.Sent, t.Dropped) || t.revivals == maxRevivals:
			delete(r.dead, t)
		case t.revived || r.lastSuccess.Before(t.DiedAt):
		case t.revivals == 0 || now.Sub(t.DiedAt) >= reviveEvery:
			t.revived = true
			t.revivals++
			r.review(t, now)
		}
	}
}

// Resend queues the dead letters of one incident, in their order. It returns those of which it has no account.
func (r *Router) Resend(letters []ledger.Letter, now time.Time) (unknown []ledger.Letter) {
	for _, letter := range letters {
		item := Item{Event: letter.Event, At: now, letter: letter.ID, resend: true}
		r.wake(item.key())
		trackers := r.trackers[item.key()]
		i := slices.IndexFunc(trackers, func(t *tracker) bool { return t.letterID(r.sink.Name, letter.Event.ID) == letter.ID })
		if i < 0 {
			unknown = append(unknown, letter)
			continue
		}
		t := trackers[i]
		if letter.Event.Incident != nil && t.Latest != nil && t.latestIsLetter(now) && t.idle() &&
			!slices.ContainsFunc(letters, func(other ledger.Letter) bool { return other.Event.ID == t.Latest.ID }) {
			t.Dropped = t.Version
		}
		if !slices.ContainsFunc(t.queue, func(queued Item) bool { return queued.letter == letter.ID }) {
			r.enqueue(t, item, now)
		}
	}
	return unknown
}

func (r *Router) judgeResend(t *tracker, item Item) decision {
	incident := item.Event.Incident
	_, hidden := r.podFilter.Select(item.Event)
	switch {
	case incident != nil && incident.Version <= t.Sent:
		return skip("not resent: the sink has had later news of the incident")
	case item.resolves():
	case hidden != "":
		return skip("not resent: the sink no longer gets these pods (" + hidden + ")")
	case incident != nil && r.traits.Class == sink.Pager && !t.open() && t.Dropped == t.Version:
		return skip("not resent: the incident's resolve was dropped, so the alert would never end")
	}
	return decision{}
}

// Withdraw takes the place of Sent and Filed for a job that has claims which were dropped. The rest is sent anew.
func (r *Router) Withdraw(job *Job, dropped []string, now time.Time) {
	job.channel.inFlight--
	job.channel.notBefore = now
	for _, p := range job.parts {
		t, s := p.tracker, p.steps[0]
		if !slices.Contains(dropped, s.item.letter) {
			job.release(p)
			continue
		}
		job.Notes = append(job.Notes, r.note(t, s.item.Event, skip("its dead letter was dropped"), now))
		if s.purpose == fromQueue {
			r.settle(t, now)
		}
		if in := s.item.Event.Incident; in != nil && in.Version > t.Sent {
			t.Dropped = max(t.Dropped, in.Version)
		}
		job.Records = append(job.Records, t.record())
	}
	job.Notice = nil
}
