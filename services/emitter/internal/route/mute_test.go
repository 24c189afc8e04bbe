package route

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func TestAMutedCauseHidesNoOther(t *testing.T) {
	unready := []event.Cause{event.ReadinessProbeFailed}
	excluding, silenced := newSim(t, with(webhook, func(c *policy.Sink) { c.Exclude = &policy.Match{Causes: unready} })), newSim(t, webhook)
	silenced.mute(time.Hour, client.Matcher{Causes: unready})
	for _, s := range []*sim{excluding, silenced} {
		s.mute(time.Minute, client.Matcher{Workloads: []string{"b"}, Causes: []event.Cause{event.OOMKilled}})
		for _, name := range []string{"a", "b"} {
			s.publish(ev.Opened(name, ev.Failing(unready...)), ev.Updated(name, 2, ev.Failing(event.OOMKilled, event.ReadinessProbeFailed)))
		}
		s.wait(2 * time.Hour)
		s.expect("a-2@0s b-2@1m0s")
	}
}

func TestASilenceHoldsForWhatIsAlreadyInLineWhateverTheAPIsClock(t *testing.T) {
	s := newSim(t, slack)
	s.publish(ev.Opened("a"), ev.Opened("b"))
	ahead := client.Silence{ID: "x", Match: client.Matcher{Workloads: []string{"b"}}, StartsAt: s.now.Add(time.Minute), ExpiresAt: s.now.Add(time.Hour)}
	s.router.SetSilence(ledger.NewMute(ahead), s.now)
	s.wait(10 * time.Minute)
	ahead.ExpiresAt = s.now
	s.router.SetSilence(ledger.NewMute(ahead), s.now)
	s.work()
	s.expect("a-1@0s b-1@10m0s")
}

func TestOnlyARiseEscalates(t *testing.T) {
	downAgain := func(in *event.Incident) { in.DownAgain = 1 }
	s := newSim(t, pager)
	s.publish(ev.Opened("a"), ev.Updated("a", 2), ev.Updated("a", 3, ev.Critical), ev.Updated("a", 4, ev.Critical))
	s.restart()
	s.publish(ev.Updated("a", 5, ev.Critical, downAgain), ev.Updated("a", 6, ev.Critical, downAgain), ev.Resolved("a", 7, ev.Critical, downAgain))
	var escalating []string
	for _, m := range s.sent {
		if m.Escalates {
			escalating = append(escalating, m.Event.ID)
		}
	}
	if len(s.sent) != 7 || !slices.Equal(escalating, []string{"a-3", "a-5"}) {
		t.Errorf("of %v, these escalate: %v", s.sent, escalating)
	}
}

func TestEachDigestHasItsOwnIDAndARetryTheSame(t *testing.T) {
	s := newSim(t, with(slack, func(c *policy.Sink) { c.RemindEvery = time.Hour }))
	for i := range 20 {
		s.publish(ev.Opened(fmt.Sprint("w", i), ev.Preexisting))
	}
	var ids []string
	s.answer = func(n sink.Notice) error {
		if ids = append(ids, n.DigestID); len(ids) == 2 {
			return errDown
		}
		return nil
	}
	s.wait(150 * time.Minute)
	if len(ids) != 4 || ids[1] != ids[2] || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 3 {
		t.Errorf("the digests have the ids %q: %v", ids, s.sent)
	}
}

// BenchmarkAddASilence has 500 silenced incidents, and as many silences before it as the name says.
func BenchmarkAddASilence(b *testing.B) {
	for _, others := range []int{1, 990} {
		b.Run(fmt.Sprint(others), func(b *testing.B) {
			s := newSim(b, webhook)
			for range others {
				s.silence(time.Hour)
			}
			for i := range 500 {
				s.publish(ev.Opened(fmt.Sprint("w", i)))
			}
			for b.Loop() {
				s.router.SetSilence(ledger.NewMute(client.Silence{ID: "x", Match: client.Matcher{Workloads: []string{"x"}}}), s.now)
				s.work()
				s.router.DropSilence("x")
			}
		})
	}
}
