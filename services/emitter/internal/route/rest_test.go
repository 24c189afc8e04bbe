package route

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/heaptest"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

var everyEvent = with(webhook, func(c *policy.Sink) { c.Events = []policy.EventClass{policy.CrashEvents, policy.IncidentEvents} })

func logged(in *event.Incident) { in.Evidence.Log = strings.Repeat("a line of "+in.ID+"\n", 200) }

func TestAPageThatRestsIsSmallWhateverItsLog(t *testing.T) {
	const incidents, most = 500, 450
	for name, c := range map[string]struct {
		config policy.Sink
		ends   bool
	}{"open": {webhook, false}, "ended": {webhook, true}, "ended at a pager": {with(pager, func(c *policy.Sink) { c.Group = new(policy.Switch(false)) }), true}} {
		s := newSim(t, c.config)
		for i := range incidents {
			if s.publish(ev.Opened(fmt.Sprint("w", i), logged)); c.ends {
				s.publish(ev.Resolved(fmt.Sprint("w", i), 2, logged))
			}
			s.wait(2 * time.Second)
		}
		s.stream, s.sent, s.notes = nil, nil, nil
		held := heaptest.Live()
		s.router = nil
		if each := (held - heaptest.Live()) / incidents; each > most || s.attempts < incidents {
			t.Errorf("%s: each takes %d bytes, want at most %d; %d were sent", name, each, most, s.attempts)
		}
	}
}

func TestARestingPageKeepsItsWholeEvent(t *testing.T) {
	// The crashes wake the page, and it then rests again or stays awake.
	for awake := range 2 {
		s := newSim(t, everyEvent)
		opened := ev.Opened("a", logged, ev.Label("team", "shop"))
		if s.publish(opened); !s.router.resting["a"].open {
			t.Fatal("the page does not rest")
		}
		s.router.keepAwake = awake
		s.publish(ev.Crash("a", 1), ev.Crash("a", 2))
		for range 2 {
			s.wait(5 * time.Minute)
			s.reconcile(Listing{FirstSeq: 9, WholeSince: start.Add(-time.Hour), ReadUpTo: s.now})
		}
		s.expect("a-1@0s a-crash-1@0s a-crash-2@0s a-1-end@10m0s")
		if end := s.sent[3].Event.Incident; end.Evidence.Log != opened.Incident.Evidence.Log || end.Labels["team"] != "shop" {
			t.Errorf("the end is %+v", end)
		}
	}
}

func TestNoWriteCostsARestingPagesRecordItsEvent(t *testing.T) {
	opened, updated := ev.Opened("a", logged), ev.Updated("a", 2)
	for name, happens := range map[string]func(*sim){
		"a crash":              func(s *sim) { s.publish(ev.Crash("a", 1), ev.Crash("a", 2)) },
		"an update that fails": func(s *sim) { s.publish(updated) },
		"a resolve that fails": func(s *sim) { s.publish(ev.Resolved("a", 2)) },
		"a listed update that fails": func(s *sim) {
			s.reconcile(Listing{IDs: map[string]bool{"a": true}, Open: []Item{{Event: updated}}})
		},
		"a resend of what has arrived": func(s *sim) {
			s.router.Resend([]ledger.Letter{{ID: ledger.DeadLetterID(s.config.Name, opened.ID), Event: opened}}, s.now)
			s.work()
		},
	} {
		s := newSim(t, everyEvent)
		s.publish(opened)
		s.fail(errors.New("it is down"))
		writes := s.writes
		happens(s)
		page, err := PageKind.Decode(s.stored["a"])
		if err != nil || s.writes == writes {
			t.Fatalf("%s: %d writes, %v", name, s.writes-writes, err)
		}
		if in := page.owner().Latest.Incident; in.Evidence.Log != opened.Incident.Evidence.Log {
			t.Errorf("%s: the record has %+v", name, in.About)
		}
	}
}

func TestARestingPageNeedsNoRecordToKnowARepeat(t *testing.T) {
	s := newSim(t, everyEvent)
	s.publish(ev.Opened("a"), ev.Crash("a", 1))
	clear(s.stored)
	s.publish(ev.Crash("a", 1), ev.Opened("a"), ev.Crash("a", 2), ev.Resolved("a", 2))
	clear(s.stored)
	s.publish(ev.Opened("a"), ev.Crash("a", 2), ev.Resolved("a", 2))
	s.expect("a-1@0s a-crash-1@0s a-crash-2@0s a-2@0s")
}

func TestNothingThatEndedOutlastsTheStreamsEvents(t *testing.T) {
	s := newSim(t, pager)
	s.publish(ev.Opened("a"), ev.Resolved("a", 2))
	s.wait(time.Minute)
	const maxAge = 10 * time.Minute
	if gone := s.router.Forget(2, maxAge, s.now); len(gone) > 0 {
		t.Fatalf("forgot %+v", gone)
	}
	gone := s.router.Forget(2, maxAge, s.now.Add(maxAge))
	if r := s.router; len(gone) != 1 || gone[0].Key != "a" || len(r.resting)+len(r.trackers)+len(r.roots.seenAt) > 0 {
		t.Errorf("forgot %+v, and kept %d resting pages, %d trackers and %d links", gone, len(r.resting), len(r.trackers), len(r.roots.seenAt))
	}
}

func TestAnOutdatedEntryStaysSoAfterItsPageAndItsResolveAreGone(t *testing.T) {
	s := newSim(t, webhook)
	s.publish(ev.Opened("told"), ev.Resolved("told", 2))
	list := Listing{
		IDs: map[string]bool{"told": true, "untold": true}, Ended: map[string]bool{"untold": true},
		Open: []Item{{Event: ev.Opened("told")}, {Event: ev.Opened("untold")}},
	}
	s.reconcile(list)
	if gone := s.router.MakeRoom(2, s.now); len(gone) != 1 {
		t.Fatalf("forgot %+v", gone)
	}
	list.Ended = nil
	s.reconcile(list)
	s.expect("told-1@0s told-2@0s")
	if s.reconcile(Listing{}); len(s.router.outdated) > 0 {
		t.Errorf("%v are no longer listed", s.router.outdated)
	}
}
