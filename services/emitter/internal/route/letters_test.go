package route

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func TestALetterThatIsDroppedInTheQueueIsNeverSent(t *testing.T) {
	s := newSim(t, webhook)
	s.fail(errRefused)
	s.publish(ev.Opened("a"), ev.Updated("a", 2))
	s.fail(nil)
	s.ask(s.dead[1].Event)
	s.drop("a-2")
	s.work()
	s.wait(time.Hour)
	s.settings = "mended"
	s.restart()
	s.expect("a-1@0s")
	s.expectNote(client.Skipped, "dropped")
}

func TestADroppedResolveStaysDroppedAndLeavesNoAlertOpen(t *testing.T) {
	for want, config := range map[string]policy.Sink{"a-1@0s a-2@0s": webhook, "a-1@0s": pager} {
		s := newSim(t, config)
		s.publish(ev.Opened("a"))
		s.fail(errRefused)
		s.publish(ev.Updated("a", 2), ev.Resolved("a", 3))
		s.fail(nil)
		s.drop("a-3")
		s.resend(s.dead[0].Event)
		s.wait(time.Hour)
		s.expect(want)
	}
}

func TestAMendedSinkGetsWhatIsOpenAndWhatIsOwedOnce(t *testing.T) {
	for want, mend := range map[string]func(*sim){
		"open-2@1m0s told-2@1m0s":            func(s *sim) { s.settings = "mended"; s.restart() },
		"new-1@1m0s open-2@1m5s told-2@1m5s": func(s *sim) { s.restart(); s.publish(ev.Opened("new")) },
		"open-2@1m5s told-2@1m5s":            func(s *sim) { s.router.SucceededAt(s.now); s.work() },
		"":                                   func(s *sim) { s.restart() },
	} {
		s := newSim(t, webhook)
		s.publish(ev.Opened("told"))
		s.fail(errRefused)
		s.publish(ev.Resolved("told", 2), ev.Opened("open"), ev.Updated("open", 2), ev.Opened("over"), ev.Resolved("over", 2), ev.Opened("dropped"))
		s.drop("dropped-1")
		s.wait(time.Minute)
		s.sent = nil
		s.fail(nil)
		mend(s)
		s.wait(time.Hour)
		s.restart()
		s.wait(time.Hour)
		s.expect(want)
	}
}

func TestWhatASinkAloneRefusesIsNotTriedAtEachSuccess(t *testing.T) {
	s := newSim(t, webhook)
	tries := 0
	s.answer = func(n sink.Notice) error {
		if n.Event.IncidentID() == "poison" {
			tries++
			return errRefused
		}
		return nil
	}
	s.publish(ev.Opened("poison"))
	for i := range 100 {
		s.wait(10 * time.Minute)
		s.publish(ev.Opened(fmt.Sprint("w", i)))
	}
	if tries != 1+maxRevivals || len(s.letters) != 1 {
		t.Errorf("%d tries, %d dead letters", tries, len(s.letters))
	}
}

func TestASlowSinkGetsLongerAndThenItsResolve(t *testing.T) {
	timedOut := &sink.Error{Reason: "no answer", TimedOut: true}
	s := newSim(t, webhook)
	s.answer = func(n sink.Notice) error {
		if s.now = s.now.Add(15 * time.Second); n.Timeouts == 0 {
			return timedOut
		}
		s.now = s.now.Add(5 * time.Second)
		return nil
	}
	s.publish(ev.Opened("a"), ev.Resolved("a", 2))
	s.wait(time.Minute)
	if s.attempts != 3 || len(s.sent) != 2 || !s.notes[0].MayHaveArrived {
		t.Errorf("%d attempts for %v, with the notes %+v", s.attempts, s.sent, s.notes)
	}

	for tries, config := range map[int]policy.Sink{1: pager, 2: webhook} {
		s = newSim(t, config)
		s.answer = func(n sink.Notice) error {
			if n.Event.ID == "a-1" {
				return timedOut
			}
			return nil
		}
		s.publish(ev.Opened("a"), ev.Resolved("a", 2))
		if s.wait(time.Hour); s.attempts != tries+1 || len(s.sent) != 1 || s.sent[0].Event.ID != "a-2" {
			t.Errorf("%s: %d attempts for %v", config.Type, s.attempts, s.sent)
		}
	}
}

func TestWithNoRoomForLettersEventsWaitAndResolvesPass(t *testing.T) {
	s := newSim(t, webhook)
	s.publish(ev.Opened("told"))
	s.noLetters = true
	s.answer = func(n sink.Notice) error {
		if n.Event.ID == "told-3" {
			return nil
		}
		return errRefused
	}
	for i := range 100 {
		s.publish(ev.Opened(fmt.Sprint("w", i)))
	}
	s.publish(ev.Updated("told", 2), ev.Resolved("told", 3))
	s.wait(time.Minute)
	s.expect("told-1@0s told-3@0s")
	if p := s.router.Progress(); p.Waiting != 100 || p.Unsettled != 2 || s.attempts > 120 {
		t.Errorf("%d attempts, progress %+v", s.attempts, p)
	}
	s.noLetters = false
	if s.wait(probeEvery); len(s.dead) != 100 || s.router.Progress() != (Progress{}) {
		t.Errorf("%d dead letters, progress %+v", len(s.dead), s.router.Progress())
	}
}

func TestAFullRouterHoldsTheStreamBackUnlessAResolveIsOwed(t *testing.T) {
	for _, owed := range []bool{false, true} {
		s := newSim(t, webhook)
		if owed {
			s.publish(ev.Opened("told"))
		}
		s.noLetters = true
		s.fail(errRefused)
		for i := range maxWaiting {
			s.publish(ev.Opened(fmt.Sprint("w", i)))
		}
		if s.wait(time.Second); s.router.Full() == owed {
			t.Errorf("with a resolve owed: %t, full: %t", owed, s.router.Full())
		}
		s.fail(nil)
		s.wait(time.Minute)
		if !slices.ContainsFunc(s.sent, func(m message) bool { return m.Event.ID == "w0-1" }) || len(s.sent) < maxWaiting {
			t.Errorf("with a resolve owed: %t, only %d were sent", owed, len(s.sent))
		}
	}
}

func TestWithNoRoomForRecordsMessagesGoOutAndTheCursorWaits(t *testing.T) {
	s := newSim(t, webhook)
	s.noRecords = true
	s.publish(ev.Opened("a"), ev.Opened("b"), ev.Updated("a", 2))
	s.wait(time.Minute)
	s.expect("a-1@0s b-1@0s a-2@0s")
	if p := s.router.Progress(); p.Unsettled != 1 {
		t.Errorf("progress %+v", p)
	}
	s.noRecords = false
	if s.wait(probeEvery); s.router.Progress() != (Progress{}) {
		t.Errorf("progress %+v", s.router.Progress())
	}
	s.restart()
	s.expect("a-1@0s b-1@0s a-2@0s")
}
