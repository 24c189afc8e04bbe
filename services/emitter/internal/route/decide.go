package route

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// verdict says why an event is not sent. The zero verdict sends it.
type verdict struct {
	outcome client.Outcome
	reason  string
	// until is when the verdict may change of itself.
	until time.Time
}

func (v verdict) sends() bool { return v.outcome == "" }

// purpose says where a message comes from.
type purpose int

const (
	// fromQueue is an event as it arrives.
	fromQueue purpose = iota + 1
	// catchUp is the latest event of an incident that was held, silenced or unrouted when it arrived.
	catchUp
	reminder
	// refresh repeats an alert to a service that would otherwise let it lapse.
	refresh
)

// step is what a thread does next. With no purpose, it waits: for verdict.until, if that is set.
type step struct {
	purpose purpose
	item    Item
	verdict verdict
}

func (s step) sends() bool { return s.purpose != 0 && s.verdict.sends() }

// next finds a thread's next step and changes nothing.
func (r *Router) next(t *thread, now time.Time) step {
	if len(t.queue) == 0 {
		return r.nextUnprompted(t, now)
	}
	head := t.queue[0]
	// An announcement that fell due before the end, while we were away or the sink was, is still owed.
	if head.resolves() && t.Sent == 0 && t.owed() {
		if late := (Item{Event: *t.Latest, At: head.At}); r.judge(t, late, now).sends() {
			return step{purpose: catchUp, item: late}
		}
	}
	return step{purpose: fromQueue, item: head, verdict: r.judge(t, head, now)}
}

// owed reports whether the sink has yet to hear the latest event.
func (t *thread) owed() bool {
	if t.Latest == nil || t.Version <= max(t.Sent, t.Dead) {
		return false
	}
	return t.open() || t.Latest.Type == event.TypeResolved && t.announced()
}

func (r *Router) nextUnprompted(t *thread, now time.Time) step {
	// Behind the stream, the incident may have ended already.
	if t.Latest == nil || !r.current {
		return step{}
	}
	latest := Item{Event: *t.Latest, At: now}
	var wait verdict
	if t.owed() {
		if wait = r.judge(t, latest, now); wait.sends() {
			return step{purpose: catchUp, item: latest}
		}
	}
	if !t.open() || t.Sent == 0 {
		return step{item: latest, verdict: wait}
	}
	if r.sink.RemindEvery > 0 {
		due := t.SentAt.Add(r.sink.RemindEvery)
		if !due.After(now) {
			muted := r.judge(t, latest, now)
			if muted.sends() {
				return step{purpose: reminder, item: latest}
			}
			due = muted.until
		}
		wait.until = earliest(wait.until, due)
	}
	// A silence does not stop this: the alert would lapse, which reads as a recovery.
	if r.traits.ResendEvery > 0 {
		due := t.refreshedAt.Add(r.traits.ResendEvery)
		if !due.After(now) {
			return step{purpose: refresh, item: latest}
		}
		wait.until = earliest(wait.until, due)
	}
	return step{item: latest, verdict: wait}
}

// judge applies the sink's rules to one event.
func (r *Router) judge(t *thread, item Item, now time.Time) verdict {
	incident := item.Event.Incident
	switch {
	case item.resend && incident != nil && incident.Version <= t.Sent:
		return verdict{outcome: client.Skipped, reason: "not resent: the sink has had later news"}
	case item.resend, item.resolves() && t.announced():
		return verdict{}
	case item.resolves():
		return verdict{outcome: client.Skipped, reason: "the incident ended without having been announced here"}
	}
	if reason := r.unrouted(t, item.Event); reason != "" {
		return verdict{outcome: client.Unrouted, reason: reason}
	}
	if muted := r.silenced(item, now); !muted.sends() {
		return muted
	}
	if due := t.Since.Add(r.sink.For); incident != nil && r.sink.For > 0 && t.Sent == 0 && item.At.Before(due) {
		return verdict{client.Held, fmt.Sprintf("for: %s holds it until %s", r.sink.For, due.UTC().Format(time.RFC3339)), due}
	}
	return verdict{}
}

func (r *Router) unrouted(t *thread, e event.Event) string {
	if why := r.match.Mismatch(e); why != "" {
		return "match: " + why
	}
	if r.sink.Exclude != nil && r.sink.Exclude.Matches(e) {
		return "exclude: " + r.sink.Exclude.String()
	}
	if r.traits.Class == sink.Pager && t.oldNews(e) {
		return "it was failing before crashfeed was installed, which pages nobody unless its severity rises"
	}
	return ""
}

// oldNews reports whether the event would announce a preexisting incident that has got no worse.
func (t *thread) oldNews(e event.Event) bool {
	return e.Incident != nil && e.Incident.Preexisting && t.Sent == 0 && e.Incident.Severity.Rank() <= t.Baseline.Rank()
}

// silenced finds a silence that is in force now, or was when the event was published.
func (r *Router) silenced(item Item, now time.Time) verdict {
	for _, s := range r.silences {
		if (s.Active(now) || s.Active(item.At)) && ledger.MatchOf(s.Match).Matches(item.Event) {
			reason := fmt.Sprintf("silence %s by %s until %s: %s", s.ID, s.Author, s.ExpiresAt.UTC().Format(time.RFC3339), s.Comment)
			return verdict{client.Silenced, strings.TrimSuffix(reason, ": "), s.ExpiresAt}
		}
	}
	return verdict{}
}

// channelOf keeps an incident in the channel where it was announced.
func (r *Router) channelOf(t *thread, e event.Event) string {
	if t.Sent > 0 {
		return t.Channel
	}
	if r.sink.ChannelFrom == "" {
		return r.sink.Channel
	}
	return cmp.Or(strings.TrimSpace(e.About().Labels[r.sink.ChannelFrom]), r.sink.Channel)
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
