package route

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// decision says why an event is not sent. The zero decision sends it.
type decision struct {
	outcome client.Outcome
	reason  string
	// until is when the decision may change of itself.
	until time.Time
	// silences names those that the decision rests on.
	silences []string
	// shared is true when the incident belongs in the shared page.
	shared bool
	// host has the page that the incident is folded into, and waitsFor the one that is to take it once that is announced.
	host, waitsFor *tracker
}

func (v decision) sends() bool { return v.outcome == "" }

// explain has a wait name the ack that holds a message back. No event stands for that message, so nothing else would.
func (v *decision) explain(held decision) {
	if held.outcome == client.Acknowledged {
		v.outcome, v.reason = held.outcome, held.reason
	}
}

// purpose says where a message comes from.
type purpose int

const (
	// fromQueue is an event as it arrives.
	fromQueue purpose = iota + 1
	// catchUp is the latest event of an incident that was held, silenced, unrouted or refused when it arrived.
	catchUp
	reminder
	// refresh repeats an alert to a service that would otherwise let it lapse.
	refresh
	// sharedPage opens, extends or ends a page that several incidents share.
	sharedPage
	// outageEdit brings a page up to date with its members, and outageReminder repeats it.
	outageEdit
	outageReminder
	// ackBegun and ackEnded tell a sink that somebody has taken a page, and that this is over.
	ackBegun
	ackEnded
)

// step is what a tracker does next. With no purpose, it waits: for decision.until, if that is set.
type step struct {
	purpose purpose
	// item holds as much of the event as the sink may see.
	item     Item
	decision decision
	// ack is set for ackBegun.
	ack *ledger.AckChange
}

func (s step) sends() bool { return s.purpose != 0 && s.decision.sends() }

// next finds a tracker's next step and changes nothing.
func (r *Router) next(t *tracker, now time.Time) step {
	switch {
	case t.group != nil:
		return r.nextForShared(t, now)
	case len(t.queue) == 0:
		return r.nextUnprompted(t, now)
	}
	head := t.queue[0]
	// An announcement that fell due before the end, while we were away or the sink was, is still owed.
	if head.resolves() && !head.resend && t.Sent == 0 && t.owed() && !r.endedTooSoon(head.Event.Incident) {
		switch late := r.step(t, catchUp, r.latestOf(t, head.At, now), now); {
		case late.sends(), late.decision.waitsFor != nil:
			return late.unlessWaiting()
		case late.decision.host != nil && t.host == nil:
			return step{item: late.item, decision: late.decision}
		}
	}
	return r.step(t, fromQueue, head, now).unlessWaiting()
}

// unlessWaiting leaves an event where it is, unsettled and with no note, while its outage's first message is on its way.
func (s step) unlessWaiting() step {
	if s.decision.waitsFor != nil {
		return step{decision: decision{waitsFor: s.decision.waitsFor}}
	}
	return s
}

// owed reports whether the sink has yet to hear the latest event.
func (t *tracker) owed() bool {
	if t.Latest == nil || t.Version <= max(t.Sent, t.Dropped) || t.Version <= t.Dead && !t.revived {
		return false
	}
	return t.open() || t.Latest.Type == event.TypeResolved && t.announced()
}

// latestOf returns the latest event as if it had been published at that time.
func (r *Router) latestOf(t *tracker, at, now time.Time) Item {
	item := Item{Event: *t.Latest, At: at, narrowed: t.Narrowed, inferred: t.Inferred}
	if t.latestIsLetter(now) {
		item.letter = t.letterID(r.sink.Name, t.Latest.ID)
	}
	return item
}

func (r *Router) nextUnprompted(t *tracker, now time.Time) step {
	// While the router is catching up, the incident's resolve may be still unread.
	if t.Latest == nil || !r.current {
		return step{}
	}
	acks := r.coverNow(t, now)
	if news := r.nextForAck(t, acks, now); news.sends() {
		return news
	}
	latest := r.latestOf(t, now, now)
	var wait decision
	if t.owed() {
		late := r.step(t, catchUp, latest, now)
		if late.sends() {
			return late
		}
		latest, wait = late.item, late.unlessWaiting().decision
	}
	wait.until = instant.Earliest(wait.until, acks.until)
	if t.fold != nil && t.Sent > 0 {
		page := r.nextForOutage(t, acks, now)
		if page.sends() {
			return page
		}
		wait.explain(page.decision)
		wait.until, wait.silences = instant.Earliest(wait.until, page.decision.until), append(wait.silences, page.decision.silences...)
	}
	if !t.open() || t.Sent == 0 || t.speaksForOthers() {
		return step{item: latest, decision: wait}
	}
	latest = r.latestOf(t, now, now)
	latest.letter = ""
	if r.sink.RemindEvery > 0 && !t.wellJustNow(latest) {
		due := t.SentAt.Add(r.sink.RemindEvery)
		if !due.After(now) {
			remind := r.step(t, reminder, latest, now)
			if remind.sends() {
				return remind
			}
			wait.explain(remind.decision)
			due, wait.silences = remind.decision.until, remind.decision.silences
		}
		wait.until = instant.Earliest(wait.until, due)
	}
	// A silence does not stop this: the alert would lapse, which reads as a recovery.
	if r.traits.ResendEvery > 0 {
		due := t.refreshedAt.Add(r.traits.ResendEvery)
		if !due.After(now) {
			return r.step(t, refresh, latest, now)
		}
		wait.until = instant.Earliest(wait.until, due)
	}
	return step{item: latest, decision: wait}
}

// step is the only way from an event to a message. It cuts the event down to what the sink may see today, and judges that.
func (r *Router) step(t *tracker, why purpose, item Item, now time.Time) step {
	item = r.upToDate(t, why, item)
	view, unrouted := r.filter.Select(item.Event)
	s := step{purpose: why, item: item.as(view)}
	switch {
	case why == refresh:
	case item.resend:
		s.decision = r.judgeResend(t, item)
	case item.resolves() && t.announced():
		s.decision = r.pageGoesOn(t)
	case item.resolves() && t.host != nil:
		s.decision = foldedInto(t.host)
	case item.resolves() && t.memberOf != nil:
		s.decision = skip("the shared page ends with the last incident that it names")
	case item.resolves():
		s.decision = skip("the incident ended without having been announced here")
	case unrouted != "":
		s.decision = decision{outcome: client.Unrouted, reason: unrouted}
	default:
		s.decision = r.judge(t, s, now)
	}
	return s
}

func skip(reason string) decision { return decision{outcome: client.Skipped, reason: reason} }

// judge applies the sink's other rules to an event that is routed to it.
func (r *Router) judge(t *tracker, s step, now time.Time) decision {
	item, incident := s.item, s.item.Event.Incident
	old := r.traits.Class == sink.Pager && t.stillPreexisting(item.Event)
	if old && incident.Severity != event.Critical {
		return decision{outcome: client.Unrouted, reason: "it was failing before crashfeed was installed, which pages nobody unless it is critical or gets worse"}
	}
	if muted := r.silenced(item, now); !muted.sends() || incident == nil {
		return muted
	}
	switch held, acked := r.heldFor(t, item), r.acknowledged(t, s, now); {
	case !held.sends():
		return held
	case !acked.sends():
		return acked
	case old && r.traits.SharedPages:
		return decision{outcome: client.Held, reason: "it was failing before crashfeed was installed, so it shares one page with the others that were", shared: true}
	case s.purpose == reminder:
	case r.probablyArrived(t, item) && t.endsInQueue():
		return skip("not tried again: the sink gave no answer within its timeout, and the incident has ended since")
	case item.narrowed && r.traits.Class != sink.Raw && t.Sent > 0 && newsOf(incident) == t.News:
		return skip("the update is about pods that this sink or channel does not get")
	default:
		return r.judgeFolding(t, item, now)
	}
	return decision{}
}

// stillPreexisting reports whether the event would announce a preexisting incident that has got no worse.
func (t *tracker) stillPreexisting(e event.Event) bool {
	in := e.Incident
	return in != nil && in.Preexisting && t.Sent == 0 && in.Severity.Rank() <= t.Baseline.Rank() && in.DownAgain <= t.BaselineDownAgain
}

// silenced finds the silences that cover the event between them: those in force now, or when it was published.
// One holds as soon as it is known, whatever the clock of the api that dated it.
func (r *Router) silenced(item Item, now time.Time) decision {
	var inForce ledger.SilenceSet
	for _, s := range r.silences {
		if (now.Before(s.ExpiresAt) || s.Active(item.At)) && s.Matcher.Concerns(item.Event) {
			inForce = append(inForce, s)
		}
	}
	if len(inForce) == 0 {
		return decision{}
	}
	var excludes []*policy.Matcher
	if r.filter.Exclude != nil {
		excludes = append(excludes, r.filter.Exclude)
	}
	var v decision
	var reasons []string
	for _, s := range inForce.Muting(item.Event, excludes...) {
		reason := fmt.Sprintf("silence %s by %s until %s: %s", s.ID, s.Author, s.ExpiresAt.UTC().Format(time.RFC3339), s.Comment)
		reasons = append(reasons, strings.TrimSuffix(reason, ": "))
		v.outcome, v.until, v.silences = client.Silenced, instant.Earliest(v.until, s.ExpiresAt), append(v.silences, s.ID)
	}
	v.reason = strings.Join(reasons, "; ")
	return v
}

// channelOf keeps an incident in the channel where it was announced, unless that refuses it.
func (r *Router) channelOf(t *tracker, e event.Event) string {
	switch {
	case t.remark != "" || t.group != nil:
		return r.sink.Channel
	case t.Sent > 0:
		return t.Channel
	case r.sink.ChannelFrom == t.ChannelLabel:
		return cmp.Or(t.ChannelValue, r.sink.Channel)
	}
	return cmp.Or(named(e.About().Labels, r.sink.ChannelFrom), r.sink.Channel)
}
