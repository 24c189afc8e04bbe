package route

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// changeAcks stores a change for some incidents as the ledger does, with the highest severity that they have.
func (s *sim) changeAcks(c ledger.AckChange, ids ...string) {
	s.ackChanges++
	c.ID, c.By, c.As, c.Comment = fmt.Sprint("ack", s.ackChanges), "ops", "ops", "rolling back"
	c.At = s.now.Add(time.Duration(s.ackChanges))
	for _, item := range s.stream {
		if in := item.Event.Incident; in != nil && slices.Contains(ids, in.ID) && in.Severity.Rank() > c.Severity.Rank() {
			c.Severity = in.Severity
		}
	}
	acks := ledger.Acks{}
	maps.Copy(acks, s.acks)
	for _, id := range ids {
		acks[id] = &ledger.AckLog{Changes: []ledger.AckChange{c}}
	}
	if s.acks = acks; !s.down {
		s.router.SetAcks(acks, s.now)
		s.work()
	}
}

func (s *sim) ack(ids ...string) { s.changeAcks(ledger.AckChange{Verb: ledger.AckGiven}, ids...) }

func (s *sim) unack(ids ...string) { s.changeAcks(ledger.AckChange{Verb: ledger.AckRemoved}, ids...) }

func (s *sim) snooze(d time.Duration, ids ...string) {
	s.changeAcks(ledger.AckChange{Verb: ledger.AckGiven, Until: s.now.Add(d)}, ids...)
}

// ackOutage is by somebody who may change only the namespace shop.
func (s *sim) ackOutage(ids ...string) {
	reach := &ledger.AckReach{Scopes: []ledger.AckScope{{Clusters: []string{"*"}, Namespaces: []string{"shop"}}}}
	s.changeAcks(ledger.AckChange{Verb: ledger.AckGiven, Reach: reach}, ids...)
}

func (m message) ofAck() bool { return m.Action == sink.Acknowledge || m.Action == sink.Unacknowledge }

func reminding(config policy.Sink) policy.Sink {
	return with(config, func(c *policy.Sink) { c.RemindEvery = 10 * time.Minute })
}

func TestAnAckStopsRemindersEverywhereAndUpdatesToPeopleButNoResolve(t *testing.T) {
	for _, c := range []struct {
		config policy.Sink
		want   string
	}{
		{webhook, "a-1@0s a-2@2m0s a-3@1h2m0s"},
		{slack, "a-1@0s a-3@1h2m0s"},
		{bot, "a-1@0s ack:a@1m0s a-3@1h2m0s"},
		{pager, "a-1@0s ack:a@1m0s a-3@1h2m0s"},
	} {
		s := newSim(t, reminding(c.config))
		s.publish(ev.Opened("a"))
		s.wait(time.Minute)
		s.ack("a")
		s.wait(time.Minute)
		s.publish(ev.Updated("a", 2))
		s.restart()
		s.wait(30 * time.Minute)
		s.handOver()
		s.wait(30 * time.Minute)
		s.publish(ev.Resolved("a", 3))
		s.wait(time.Hour)
		s.expect(c.want)
		s.expectNote(client.Acknowledged, "acknowledged by ops: rolling back")
	}
}

func TestAlertmanagerKeepsAnAcknowledgedAlertFiring(t *testing.T) {
	s := newSim(t, policy.Sink{Name: "s", Type: policy.SinkAlertmanager})
	s.publish(ev.Opened("a"))
	s.ack("a")
	s.wait(2 * time.Minute)
	s.expect("a-1@0s a-1@1m0s a-1@2m0s")
}

func TestAChatMessageShowsWhoAndWhyUntilTheAckEnds(t *testing.T) {
	s := newSim(t, reminding(bot))
	s.publish(ev.Opened("a"))
	s.wait(time.Minute)
	s.ack("a")
	s.wait(time.Minute)
	s.snooze(time.Hour, "a")
	s.publish(ev.Updated("a", 2))
	s.wait(30 * time.Minute)
	s.restart()
	s.wait(41 * time.Minute)
	s.expect("a-1@0s ack:a@1m0s ack:a@2m0s unack:a@1h2m0s a-2@1h2m1s a-2(reminder)@1h12m1s")
	for i, want := range map[int]string{1: "\nAcknowledged by ops: rolling back\n", 2: "\nSnoozed by ops until 2026-01-01T01:02:00Z: rolling back\n"} {
		if m := s.sent[i]; !m.InPlace || !strings.Contains(m.text(), want) {
			t.Errorf("in place: %t, and it says:\n%s", m.InPlace, m.text())
		}
	}
	if m := s.sent[3]; !m.InPlace || strings.Contains(m.text(), "ops") {
		t.Errorf("in place: %t, and it says:\n%s", m.InPlace, m.text())
	}
}

func TestAnAckIsVoidWhenSeverityRisesAndAPagerHearsOfEachOnce(t *testing.T) {
	s := newSim(t, reminding(pager))
	s.publish(ev.Opened("a"))
	s.ack("a")
	s.snooze(time.Hour, "a")
	s.wait(time.Minute)
	s.publish(ev.Updated("a", 2, ev.Critical))
	s.wait(11 * time.Minute)
	s.ack("a")
	s.restart()
	s.wait(18 * time.Minute)
	s.unack("a")
	s.expect("a-1@0s ack:a@0s a-2@1m0s a-2(reminder)@11m0s ack:a@12m0s a-2(reminder)@30m0s")
	if m := s.sent[2]; !m.Escalates || m.Ack != nil {
		t.Errorf("the rise is %+v", m.Notice)
	}
}

func TestAnAckHoldsBackNoAnnouncement(t *testing.T) {
	s := newSim(t, with(pager, func(c *policy.Sink) { c.For = 5 * time.Minute }))
	s.publish(ev.Opened("a"))
	s.ack("a")
	s.wait(time.Hour)
	s.expect("a-1@5m0s ack:a@5m0s")
}

func TestAnAckIsRetriedAndIfRefusedIsNoDeadLetter(t *testing.T) {
	s := newSim(t, pager)
	s.publish(ev.Opened("a"), ev.Opened("b"))
	s.fail(errRefused)
	s.ack("a")
	s.fail(errDown)
	s.ack("b")
	s.fail(nil)
	s.wait(time.Minute)
	s.restart()
	s.expect("a-1@0s b-1@0s ack:b@500ms")
	s.expectNote(client.Skipped, "the ack could not be passed on: HTTP 400")
	if len(s.dead) > 0 {
		t.Errorf("dead letters: %+v", s.dead)
	}
}

func TestAnOutagesAckCoversLaterMembersToTheEnd(t *testing.T) {
	for _, c := range []struct {
		config policy.Sink
		want   string
	}{
		{pager, "a-1@0s edit:a(a,b)@5s ack:a@1m0s resolve:a(-a,-b,-c)@2h1m0s"},
		{bot, "a-1@0s edit:a(a,b)@5s ack:a@1m0s resolve:a(-a,-b,-c)@2h1m0s"},
		{slack, "a-1@0s edit:a(a,b)@15s resolve:a(-a,-b,-c)@2h1m0s"},
	} {
		s := newSim(t, reminding(c.config))
		s.publish(ev.Opened("a", noGateway), ev.Opened("b", noGateway))
		s.wait(time.Minute)
		s.ackOutage("a", "b")
		s.publish(ev.Opened("c", noGateway))
		s.wait(time.Hour)
		s.publish(ev.Resolved("a", 2, noGateway), ev.Resolved("b", 2, noGateway))
		s.handOver()
		s.wait(time.Hour)
		s.publish(ev.Resolved("c", 2, noGateway))
		s.expect(c.want)
		s.expectNote(client.Acknowledged, "acknowledged by ops")
	}
}

func TestAnOutagesAckLetsThroughWhatItDoesNotCover(t *testing.T) {
	again := func(in *event.Incident) { in.Workload.Name = "b" }
	for name, c := range map[string]struct {
		later event.Event
		want  string
	}{
		"a worse member":             {ev.Opened("c", noGateway, ev.Critical), "escalate:a(a,-b,c)@2m0s"},
		"another team's":             {ev.Opened("c", noGateway, in("billing")), "edit:a(a,-b,c)@2m0s"},
		"a workload's next incident": {ev.Opened("c", noGateway, again), "edit:a(a,-b,c)@2m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSim(t, pager)
			s.publish(ev.Opened("a", noGateway), ev.Opened("b", noGateway))
			s.wait(time.Minute)
			s.ackOutage("a", "b")
			s.publish(ev.Resolved("b", 2, noGateway))
			s.wait(time.Minute)
			s.publish(c.later)
			s.wait(time.Minute)
			// Once only members with the old ack are left, the pager is not told of it again.
			s.publish(ev.Resolved("c", 2, noGateway))
			s.wait(30 * time.Second)
			s.sent = slices.DeleteFunc(s.sent, func(m message) bool { return m.at > 3*time.Minute && !m.ofAck() })
			s.expect("a-1@0s edit:a(a,b)@5s ack:a@1m0s " + c.want)
		})
	}
}

func TestTheEditThatEndsAnAckDoesNotSwallowTheEscalation(t *testing.T) {
	s := newSim(t, bot)
	s.publish(ev.Opened("a", noGateway), ev.Opened("b", noGateway))
	s.wait(time.Minute)
	s.ackOutage("a", "b")
	s.wait(time.Minute)
	s.publish(ev.Opened("c", noGateway, ev.Critical))
	s.wait(time.Hour)
	s.expect("a-1@0s edit:a(a,b)@5s ack:a@1m0s unack:a@2m0s escalate:a(a,b,c)@2m1s")
}

func TestASharedPageIsAcknowledgedWithItsLastMember(t *testing.T) {
	s := newSim(t, pager)
	s.publish(ev.Opened("a", old), ev.Opened("b", old))
	s.wait(time.Minute)
	s.ack("a")
	s.wait(time.Minute)
	s.ack("b")
	s.restart()
	s.wait(time.Minute)
	s.publish(ev.Resolved("a", 2, old), ev.Resolved("b", 2, old))
	s.expect("page(a,b)@5s ack:@2m0s page()@3m0s")
}

func TestAStoredPageHasItsOwnMembersAndNoOthers(t *testing.T) {
	s := newSim(t, bot)
	s.publish(ev.Opened("a", noGateway), ev.Opened("b", noGateway), ev.Opened("theirs", noGateway, ev.Label("channel", "#team")))
	s.wait(time.Minute)
	var pages []Page
	for _, name := range slices.Sorted(maps.Keys(s.stored)) {
		page, _ := PageKind.Decode(s.stored[name])
		page.Handle = sink.Handle(page.Channel)
		pages = append(pages, *page)
	}
	for handle, want := range map[sink.Handle]string{"#ops": "a: a b", "#team": "theirs: theirs", "#other": ":", "": ":"} {
		got, members := MembersOf(pages, handle)
		got += ":"
		for _, in := range members {
			got += " " + in.ID
		}
		if got != want {
			t.Errorf("the page of %q is %q, want %q", handle, got, want)
		}
	}
}

// acked says, without asking the code under test, whether an ack covers an incident as a message has it.
func (w *world) acked(in *event.Incident) bool {
	log := w.acks[in.ID]
	if log == nil {
		return false
	}
	c := log.Changes[0]
	return c.Verb == ledger.AckGiven && (c.Until.IsZero() || c.Until.After(w.now)) && (c.Severity == event.Critical || in.Severity != event.Critical)
}

// actOnCall acknowledges, snoozes or lets go of one incident, or of all that are open.
func (w *world) actOnCall() {
	names := []string{w.anyone()}
	if w.random.IntN(2) == 0 {
		names = slices.Sorted(maps.Keys(w.last))
	}
	switch names = slices.DeleteFunc(names, func(name string) bool { return !w.open(name) }); w.random.IntN(4) {
	case 0:
		w.unack(names...)
	case 1:
		w.snooze(time.Duration(1+w.random.IntN(120))*time.Second, names...)
	default:
		w.ack(names...)
	}
}

func TestPropertyAnAcknowledgedPageIsQuietAndAPagerHearsOfAnAckOnce(t *testing.T) {
	passedOn := 0
	for seed := range *seeds {
		w := newWorld(t, with([]policy.Sink{pager, bot, slack}[seed%3], func(c *policy.Sink) { c.RemindEvery = time.Minute }), seed)
		w.onCall = true
		type told struct {
			key   string
			at    time.Time
			kills int
		}
		heard := map[told]bool{}
		w.arrives = func(m message) {
			failing := slices.DeleteFunc(m.incidents(), func(in *event.Incident) bool { return in.State != event.Open })
			quiet := len(failing) > 0 && !slices.ContainsFunc(failing, func(in *event.Incident) bool { return !w.acked(in) })
			switch pager := w.config.Type == policy.SinkPagerDuty; {
			case quiet && (m.Action == sink.Edit || m.Action == sink.Remind):
				w.failf("%v disturbs people who have acknowledged all of it", m)
			case m.Action == sink.Acknowledge && !pager && !quiet:
				w.failf("%v shows an ack that does not cover it", m)
			case m.Action == sink.Acknowledge && pager:
				// Only a kill between the send and its record may repeat it.
				this := told{m.Key, m.Ack.At, w.kills}
				if _, open := w.openPages()[m.Key]; heard[this] || !open {
					w.failf("%v is a repeat, or of a page that is not open", m)
				}
				heard[this] = true
				passedOn++
			}
		}
		w.play(100)
		w.calm(3 * time.Minute)
		since := len(w.sent)
		w.wait(3 * time.Minute)
		for name := range w.last {
			reminded := slices.ContainsFunc(w.sent[since:], func(m message) bool {
				return slices.ContainsFunc(m.incidents(), func(in *event.Incident) bool { return in.ID == name })
			})
			if w.open(name) && !reminded {
				w.failf("%s has no ack any more, and no reminder", name)
			}
		}
	}
	if passedOn == 0 {
		t.Error("no ack was passed on in any world")
	}
}
