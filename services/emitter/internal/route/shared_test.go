package route

import (
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func old(in *event.Incident) { in.Preexisting, in.Severity = true, event.Critical }

func TestWhatWasDownBeforeIsOnePageThatEndsWithTheLast(t *testing.T) {
	s := newSim(t, pager)
	s.mute(time.Hour, client.Matcher{Workloads: []string{"muted"}})
	s.publish(ev.Opened("a", old), ev.Opened("minor", ev.Preexisting), ev.Opened("brief", old), ev.Opened("muted", old))
	s.wait(2 * time.Second)
	s.publish(ev.Opened("b", old), ev.Opened("c", old), ev.Resolved("brief", 2, old))
	s.wait(58 * time.Second)
	s.restart()
	s.publish(ev.Updated("a", 2, old), ev.Resolved("a", 3, old), ev.Updated("c", 2, old, func(in *event.Incident) { in.DownAgain = 1 }))
	s.wait(time.Minute)
	s.down = true
	s.publish(ev.Resolved("b", 2, old))
	s.restart()
	s.wait(2 * time.Hour)
	s.restart()
	s.wait(time.Minute)
	s.expect("page(a,b,c)@7s c-2@1m0s page()@2m0s page(muted)@1h0m5s")
	s.expectNote(client.Digested, "in one page for the 3")
	if s.sent[0].Shared.Key != s.sent[2].Shared.Key {
		t.Errorf("the page opened as %s and ended as %s", s.sent[0].Shared.Key, s.sent[2].Shared.Key)
	}
}

func TestAlertmanagerGetsEachThatWasDownBefore(t *testing.T) {
	s := newSim(t, policy.Sink{Name: "s", Type: policy.SinkAlertmanager})
	s.publish(ev.Opened("a", old), ev.Opened("b", old), ev.Opened("minor", ev.Preexisting))
	s.expect("a-1@0s b-1@0s")
}

func TestAnIncidentThatRisesToTheSinksSeverityIsPagedByItself(t *testing.T) {
	s := newSim(t, with(pager, func(c *policy.Sink) { c.Match.MinSeverity = event.Critical }))
	s.publish(ev.Opened("a", ev.Preexisting), ev.Updated("a", 2, old))
	s.wait(time.Minute)
	s.expect("a-2@0s")
}

func TestAPageThatMayHaveArrivedIsEndedAfterAKill(t *testing.T) {
	s := newSim(t, pager)
	s.answer = func(sink.Notice) error { s.noRecords, s.down = true, true; return nil }
	s.publish(ev.Opened("a", old))
	s.wait(time.Minute)
	s.publish(ev.Resolved("a", 2, old))
	s.noRecords = false
	s.fail(nil)
	s.restart()
	s.expect("page(a)@5s page()@1m0s")
}

func TestARefusedPageIsTriedUntilItIsTaken(t *testing.T) {
	s := newSim(t, pager)
	s.fail(errRefused)
	s.publish(ev.Opened("a", old))
	s.wait(48 * time.Hour)
	s.fail(nil)
	s.restart()
	s.wait(time.Hour)
	s.expect("page(a)@48h0m0s")
}

func TestRecordsThatWereHeldBackArePagedOnce(t *testing.T) {
	s := newSim(t, pager)
	for _, name := range []string{"a", "b"} {
		s.store([]Page{lone(Member{ID: name, Version: 1, Latest: new(ev.Opened(name, old)), Since: start.Add(-time.Hour), Baseline: event.Critical})})
	}
	for range 2 {
		s.restart()
		s.wait(time.Minute)
	}
	s.expect("page(a,b)@5s")
}

func TestAnIncidentCostsNothingUntilItMatches(t *testing.T) {
	s := newSim(t, with(webhook, func(c *policy.Sink) { c.Match.Namespaces = []string{"bank"} }))
	s.publish(ev.Opened("a"), ev.Opened("b"), ev.Resolved("b", 2))
	if len(s.stored)+len(s.router.trackers) > 0 {
		t.Fatalf("%d records and %d trackers", len(s.stored), len(s.router.trackers))
	}
	s.config, s.stream = webhook, nil
	s.restart()
	s.router.Reconcile(Listing{Open: []Item{{Event: ev.Opened("a"), At: start}, {Event: ev.Opened("unread"), At: s.now.Add(time.Second)}}, ReadUpTo: s.now}, s.now)
	s.work()
	s.expect("a-1@0s")
}

func TestALostResolveEndsThePageButAFullListProvesNothing(t *testing.T) {
	s := newSim(t, pager)
	s.publish(ev.Opened("a"))
	look := func(list Listing) {
		for range 2 {
			s.wait(5 * time.Minute)
			list.ReadUpTo = s.now
			s.reconcile(list)
			s.work()
		}
	}
	whole := start.Add(-time.Hour)
	look(Listing{FirstSeq: 9})
	look(Listing{FirstSeq: 9, WholeSince: s.now})
	look(Listing{FirstSeq: 1, WholeSince: whole})
	s.expect("a-1@0s")
	look(Listing{FirstSeq: 9, WholeSince: whole})
	s.expect("a-1@0s a-1-end@35m0s")
	if end := s.sent[1]; end.Event.Incident.Resolution != event.Unwatched || end.Remark == "" {
		t.Errorf("the end is %+v", end)
	}
	s.restart()
	look(Listing{FirstSeq: 9, WholeSince: whole, IDs: map[string]bool{"a": true}, Open: []Item{{Event: ev.Opened("a")}}})
	s.expect("a-1@0s a-1-end@35m0s a-1@45m0s")
}

func TestASequenceThatIsUsedAgainIsNoRepeat(t *testing.T) {
	s := newSim(t, webhook)
	s.publish(ev.Opened("other"), ev.Opened("a"), ev.Updated("a", 2))
	s.wait(time.Minute)
	s.stream = slices.Clone(s.stream[:1])
	s.restart()
	s.publish(ev.Updated("a", 2), ev.Resolved("a", 3))
	s.expect("other-1@0s a-1@0s a-2@0s a-3@1m0s")
}
