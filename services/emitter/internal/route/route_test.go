package route

import (
	"errors"
	"fmt"
	"math/rand/v2"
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

var (
	webhook = policy.Sink{Name: "s", Type: policy.SinkWebhook}
	slack   = policy.Sink{Name: "s", Type: policy.SinkSlack, Channel: "#ops", ChannelFrom: "channel"}
	pager   = policy.Sink{Name: "s", Type: policy.SinkPagerDuty, Rate: &policy.Rate{}}

	errDown    = errors.New("HTTP 503")
	errRefused = &sink.Error{Reason: "HTTP 400", Permanent: true}
)

func with(s policy.Sink, edit func(*policy.Sink)) policy.Sink {
	edit(&s)
	return s
}

func TestAnIncidentIsAnnouncedWhenItComesToMatch(t *testing.T) {
	s := newSim(t, with(webhook, func(c *policy.Sink) {
		c.Match.MinSeverity, c.Exclude = event.Critical, &policy.Match{Workloads: []string{"b"}}
	}))
	s.publish(ev.Opened("a"), ev.Opened("b", ev.Critical), ev.Opened("c"), ev.Crash("a", 1))
	s.wait(time.Minute)
	s.publish(ev.Updated("a", 2, ev.Critical), ev.Resolved("a", 3), ev.Resolved("b", 2), ev.Resolved("c", 2))
	s.expect("a-2@1m0s a-3@1m0s")
	s.expectNote(client.Unrouted, "match: severity warning is below critical")
	s.expectNote(client.Unrouted, "exclude: workloads=b")
}

func TestChatLeavesOutInfoUnlessAskedAndAWebhookDoesNot(t *testing.T) {
	minor := ev.Opened("a", func(in *event.Incident) { in.Severity = event.Info })
	for want, configs := range map[string][]policy.Sink{
		"":       {slack, pager},
		"a-1@0s": {webhook, with(slack, func(c *policy.Sink) { c.Match.MinSeverity = event.Info })},
	} {
		for _, config := range configs {
			s := newSim(t, config)
			s.publish(minor)
			s.expect(want)
		}
	}
}

func TestForHoldsAcrossARestartAndDropsWhatEndsFirst(t *testing.T) {
	s := newSim(t, with(pager, func(c *policy.Sink) { c.For = 5 * time.Minute }))
	s.publish(ev.Opened("brief"), ev.Opened("long"))
	s.wait(4 * time.Minute)
	s.publish(ev.Resolved("brief", 2), ev.Updated("long", 2))
	s.restart()
	s.wait(6 * time.Minute)
	s.publish(ev.Resolved("long", 3))
	s.expect("long-2@5m0s long-3@10m0s")
	s.expectNote(client.Held, "for: 5m0s")
	s.expectNote(client.Skipped, "without having been announced")
}

func TestForGoesByWhenThingsHappenedWhileWeWereAway(t *testing.T) {
	s := newSim(t, with(pager, func(c *policy.Sink) { c.For = 5 * time.Minute }))
	s.down = true
	s.publish(ev.Opened("brief"), ev.Opened("long"))
	s.wait(time.Minute)
	s.publish(ev.Resolved("brief", 2))
	s.wait(9 * time.Minute)
	s.publish(ev.Resolved("long", 2))
	s.restart()
	s.expect("long-1@10m0s long-2@10m0s")
}

func TestASilenceMutesNewsButNotTheEndOfWhatWasAnnounced(t *testing.T) {
	s := newSim(t, webhook)
	s.publish(ev.Opened("before"))
	s.silence(time.Hour)
	s.publish(ev.Opened("within"), ev.Opened("outlasts"), ev.Updated("before", 2))
	s.wait(time.Minute)
	s.publish(ev.Resolved("before", 3), ev.Resolved("within", 2))
	s.restart()
	s.wait(2 * time.Hour)
	s.expect("before-1@0s before-3@1m0s outlasts-1@1h0m0s")
	s.expectNote(client.Silenced, "silence quiet")
}

func TestRemindersPauseInASilenceAndEndWithTheIncident(t *testing.T) {
	s := newSim(t, with(slack, func(c *policy.Sink) { c.RemindEvery = time.Hour }))
	s.publish(ev.Opened("a"))
	s.wait(90 * time.Minute)
	s.restart()
	s.silence(2 * time.Hour)
	s.wait(150 * time.Minute)
	s.publish(ev.Resolved("a", 2))
	s.wait(5 * time.Hour)
	s.expect("a-1@0s a-1(reminder)@1h0m0s a-1(reminder)@3h30m0s a-2@4h0m0s")
}

func TestAlertmanagerHearsOfAFiringAlertEveryMinuteSilenceOrNot(t *testing.T) {
	s := newSim(t, policy.Sink{Name: "s", Type: policy.SinkAlertmanager})
	s.publish(ev.Opened("a"))
	s.silence(time.Hour)
	s.wait(150 * time.Second)
	s.publish(ev.Resolved("a", 2))
	s.wait(time.Hour)
	s.expect("a-1@0s a-1@1m0s a-1@2m0s a-2@2m30s")
}

func TestARefusedRepeatOfAnAlertIsTriedAgainAndIsNoDeadLetter(t *testing.T) {
	s := newSim(t, policy.Sink{Name: "s", Type: policy.SinkAlertmanager})
	s.publish(ev.Opened("a"))
	s.fail(&sink.Error{Reason: "HTTP 401", Permanent: true})
	s.wait(150 * time.Second)
	s.fail(nil)
	s.wait(time.Minute)
	s.expect("a-1@0s a-1@3m0s")
	if s.attempts != 4 || len(s.dead) > 0 {
		t.Errorf("%d attempts, and the dead letters %v", s.attempts, s.dead)
	}
}

func TestAnIncidentKeepsItsChannelAndHandle(t *testing.T) {
	s := newSim(t, slack)
	s.publish(ev.Opened("a", ev.Label("channel", "#shop")), ev.Opened("b"), ev.Resolved("a", 2, ev.Label("channel", "#moved")))
	s.wait(time.Minute)
	s.expect("a-1@0s b-1@0s a-2@1s")
	if s.sent[1].Channel != "#ops" || s.sent[2].Channel != "#shop" || s.sent[2].Handle != "handle" {
		t.Errorf("sent %#v", s.sent)
	}
}

func TestRetryAfterPausesOneChannelOnly(t *testing.T) {
	s := newSim(t, slack)
	s.fail(&sink.Error{Reason: "HTTP 429", RetryAfter: 30 * time.Second})
	s.publish(ev.Opened("a"))
	s.fail(nil)
	s.publish(ev.Opened("b"), ev.Opened("c", ev.Label("channel", "#other")))
	s.wait(time.Minute)
	s.expect("c-1@0s b-1@30s a-1@31s")
}

func TestAStormIsAtMostTenMessagesHoweverItArrives(t *testing.T) {
	shapes := map[string]func(x float64) float64{
		"at once": func(float64) float64 { return 0 },
		"evenly":  func(x float64) float64 { return x },
		"early":   func(x float64) float64 { return x * x * x * x * x },
		"late":    func(x float64) float64 { return min(1, x*50) },
		"trickle": func(x float64) float64 { return max(0, x-0.99) * 100 },
	}
	for name, shape := range shapes {
		s := newSim(t, slack)
		for _, change := range []func(string) event.Event{
			func(w string) event.Event { return ev.Opened(w) }, func(w string) event.Event { return ev.Resolved(w, 2) },
		} {
			s.sent = nil
			began := s.now
			for i := range 1000 {
				s.wait(began.Add(time.Duration(shape(float64(i)/1000) * float64(time.Minute))).Sub(s.now))
				s.publish(change(fmt.Sprint("w", i)))
			}
			s.wait(30 * time.Second)
			told := map[string]bool{}
			for _, m := range s.sent {
				for _, e := range m.events() {
					told[e.ID] = true
				}
			}
			if len(s.sent) > 10 || len(told) != 1000 {
				t.Errorf("%s: %d were told of in %v", name, len(told), s.sent)
			}
		}
		s.sent = nil
		s.wait(2 * time.Minute)
		s.publish(ev.Opened("x"), ev.Opened("y"), ev.Opened("z"))
		if s.wait(2 * time.Second); len(s.sent) != 3 {
			t.Errorf("%s: after the storm: %v", name, s.sent)
		}
	}
}

func TestACrashLoopFoldsIntoADigest(t *testing.T) {
	s := newSim(t, with(slack, func(c *policy.Sink) { c.Events = []policy.EventClass{policy.CrashEvents, policy.IncidentEvents} }))
	s.publish(ev.Opened("a"))
	for i := range 50 {
		s.publish(ev.Crash("a", i+1))
	}
	s.publish(ev.Updated("a", 2), ev.Updated("a", 3), ev.Resolved("a", 4))
	s.wait(time.Minute)
	s.expect("a-1@0s digest(51)@1s a-4@2s")
}

func TestPreexistingWarningsAreOneDigestAndNoPage(t *testing.T) {
	chat, page, hook := newSim(t, slack), newSim(t, pager), newSim(t, webhook)
	for _, s := range []*sim{chat, page, hook} {
		for i := range 3 {
			s.publish(ev.Opened(fmt.Sprint("w", i), ev.Preexisting))
			s.wait(2 * time.Second)
		}
		s.publish(ev.Opened("new"))
		s.wait(54 * time.Second)
		s.publish(ev.Updated("w0", 2, ev.Preexisting, ev.Critical), ev.Resolved("w1", 2, ev.Preexisting))
		s.wait(time.Minute)
	}
	chat.expect("new-1@6s digest(3)@9s w0-2@1m0s w1-2@1m1s")
	page.expect("new-1@6s w0-2@1m0s")
	hook.expect("w0-1@0s w1-1@2s w2-1@4s new-1@6s w0-2@1m0s w1-2@1m0s")
}

func TestEverythingArrivesWithinSecondsOfAShortOutage(t *testing.T) {
	s := newSim(t, webhook)
	s.fail(errDown)
	for i := range 20 {
		s.publish(ev.Opened(fmt.Sprint("w", i)), ev.Resolved(fmt.Sprint("w", i), 2))
		s.wait(time.Second)
	}
	if p := s.router.Progress(); p.Unsettled != 1 || p.Waiting != 40 || !p.Oldest.Equal(start) {
		t.Errorf("progress = %+v", p)
	}
	s.fail(nil)
	s.wait(4 * time.Second)
	if p := s.router.Progress(); len(s.sent) != 40 || p != (Progress{}) {
		t.Errorf("sent %v, progress %+v", s.sent, p)
	}
}

func TestRetriesEndAfterADayDespiteRestarts(t *testing.T) {
	s := newSim(t, webhook)
	s.fail(errDown)
	s.publish(ev.Opened("a"))
	for range 23 {
		s.wait(time.Hour)
		s.restart()
	}
	if len(s.dead) != 0 {
		t.Fatalf("gave up early: %+v", s.dead)
	}
	s.wait(70 * time.Minute)
	if len(s.dead) != 1 || s.attempts > 400 {
		t.Fatalf("%d attempts, dead letters %+v", s.attempts, s.dead)
	}
	s.expectNote(client.Dead, "gave up after 24h0m0s: HTTP 503")

	// One of those attempts may have arrived, so the end is sent; and then the trigger must not be.
	s.fail(nil)
	s.publish(ev.Resolved("a", 2))
	s.resend(s.dead[0].Event)
	s.expect("a-2@24h10m0s")
	s.expectNote(client.Skipped, "not resent")
}

func TestAResentTriggerIsFollowedByTheEndItMissed(t *testing.T) {
	s := newSim(t, pager)
	s.fail(errRefused)
	s.publish(ev.Opened("a"), ev.Resolved("a", 2))
	s.fail(nil)
	s.wait(72 * time.Hour)
	if gone := s.router.Forget(2, 0, s.now); len(gone) != 0 {
		t.Fatalf("forgot %+v, which has a dead letter", gone)
	}
	s.restart()
	s.resend(s.dead[0].Event)
	s.resend(s.dead[0].Event)
	s.expect("a-1@72h0m0s a-2@72h0m0s")
	if gone := s.router.Forget(2, 0, s.now.Add(ledger.KeepDeadLetters)); len(gone) != 1 {
		t.Errorf("forgot %+v", gone)
	}
}

func TestAResentTriggerIsFollowedByAnEndThatIsADeadLetterToo(t *testing.T) {
	s := newSim(t, pager)
	s.fail(errDown)
	s.publish(ev.Opened("a"), ev.Resolved("a", 2))
	s.wait(50 * time.Hour)
	if len(s.dead) != 2 {
		t.Fatalf("dead letters %+v", s.dead)
	}
	s.fail(nil)
	s.resend(s.dead[0].Event)
	s.expect("a-1@50h0m0s a-2@50h0m0s")
	s.resend(s.dead[1].Event)
	s.expect("a-1@50h0m0s a-2@50h0m0s")
}

func TestAnAnnouncementThatMayHaveArrivedIsResolvedAfterARestart(t *testing.T) {
	s := newSim(t, pager)
	s.fail(&sink.Error{Reason: "HTTP 429", RetryAfter: time.Second})
	s.publish(ev.Opened("a"))
	s.fail(errDown)
	s.wait(time.Minute)
	s.down = true
	s.fail(nil)
	s.silence(time.Hour)
	s.publish(ev.Resolved("a", 2))
	s.restart()
	s.expect("a-2@1m0s")
}

func TestADigestCarriesTheHandlesOfWhatItResolves(t *testing.T) {
	s := newSim(t, slack)
	for i := range 20 {
		s.publish(ev.Opened(fmt.Sprint("w", i)))
	}
	s.wait(5 * time.Minute)
	for i := range 20 {
		s.publish(ev.Resolved(fmt.Sprint("w", 19-i), 2))
	}
	s.wait(5 * time.Minute)
	if last := s.sent[len(s.sent)-1]; len(last.Digest) != 19 || len(last.Outdated) != 1 ||
		last.Outdated[0].Action != sink.Resolve || last.Outdated[0].Event.IncidentID() != "w0" || last.Outdated[0].Handle != "handle" {
		t.Errorf("sent %v, the last outdating %v", s.sent, last.Outdated)
	}
}

func TestADigestOutdatesAFirstMessageOnlyForACriticalUpdate(t *testing.T) {
	s := newSim(t, slack)
	graded := func(severity event.Severity) func(*event.Incident) {
		return func(in *event.Incident) { in.Severity = severity }
	}
	for _, name := range []string{"worse", "same"} {
		s.publish(ev.Opened(name, graded(event.Warning)))
		s.wait(time.Second)
	}
	for i := range 20 {
		s.publish(ev.Opened(fmt.Sprint("w", i)))
	}
	s.publish(ev.Updated("worse", 2, graded(event.Critical)), ev.Updated("same", 2, graded(event.Warning)))
	s.wait(time.Minute)
	if last := s.sent[len(s.sent)-1]; len(last.Outdated) != 1 || last.Outdated[0].Action != sink.Edit || last.Outdated[0].Event.ID != "worse-2" {
		t.Errorf("sent %v, the last outdating %v", s.sent, last.Outdated)
	}
}

func TestAnEndedIncidentIsForgottenOnlyBehindTheCursor(t *testing.T) {
	s := newSim(t, webhook)
	s.publish(ev.Opened("a"), ev.Resolved("a", 2), ev.Opened("open"))
	later := s.now.Add(rememberFor + time.Second)
	got := []int{len(s.router.Forget(3, 0, s.now)), len(s.router.Forget(1, 0, later)), len(s.router.Forget(3, 0, later))}
	if !slices.Equal(got, []int{0, 0, 1}) {
		t.Errorf("forgot %v", got)
	}
}

func TestPastTheLimitTheIncidentsThatEndedFirstAreForgotten(t *testing.T) {
	records := []Page{lone(Member{ID: "open"}), lone(Member{ID: "unlisted", Latest: new(ev.Opened("unlisted")), ClosedAt: start.Add(-time.Minute)})}
	for i := range maxEnded + 1 {
		records = append(records, lone(Member{ID: fmt.Sprint(i), ClosedAt: start.Add(time.Duration(i) * time.Millisecond)}))
	}
	r := New(webhook, start, "")
	r.Restore(records)
	if gone := r.Forget(0, 0, start.Add(time.Hour)); len(gone) != 1 || gone[0].Key != "0" {
		t.Errorf("forgot %+v, want only the first to end", gone)
	}
}

func TestAFullRouterGivesUpOnAnIncidentThatAloneFails(t *testing.T) {
	s := newSim(t, with(webhook, func(c *policy.Sink) { c.Events = []policy.EventClass{policy.CrashEvents} }))
	s.answer = func(n sink.Notice) error {
		if n.Event.IncidentID() == "poison" {
			return errDown
		}
		return nil
	}
	for i := range maxWaiting {
		s.publish(ev.Crash("poison", i))
	}
	s.wait(time.Second)
	s.publish(ev.Crash("fine", 1))
	if s.wait(2 * time.Minute); s.router.Full() || len(s.dead) != 1 {
		t.Errorf("full: %v, with %d dead letters", s.router.Full(), len(s.dead))
	}
}

// Whatever fails, restarts, repeats or is silenced: versions only rise, and what was announced is resolved.
func TestOrderAndResolvesHoldUnderFaults(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		config := []policy.Sink{webhook, slack, pager}[seed%3]
		config.For = time.Duration(random.IntN(2)) * time.Minute
		s := newSim(t, config)
		s.answer = func(sink.Notice) error { return []error{nil, nil, nil, errDown}[random.IntN(4)] }
		versions, ended := map[string]int{}, map[string]bool{}
		for range 120 {
			name := fmt.Sprint("w", random.IntN(15))
			switch action := random.IntN(20); {
			case action == 0:
				s.restart()
			case action == 1:
				s.silence(time.Minute)
			case action == 2 && len(s.stream) > 0:
				s.publish(s.stream[random.IntN(len(s.stream))].Event)
			case action < 8:
				s.wait(time.Duration(random.IntN(40)) * time.Second)
			case ended[name]:
			case versions[name] > 0 && action < 12:
				versions[name]++
				ended[name] = true
				s.publish(ev.Resolved(name, versions[name]))
			default:
				versions[name]++
				s.publish(ev.Updated(name, versions[name]))
			}
		}
		s.fail(nil)
		s.wait(time.Hour)

		told := map[string]int{}
		for _, m := range s.sent {
			for _, e := range m.events() {
				if e.Incident.Version <= told[e.Incident.ID] {
					t.Fatalf("seed %d: %s is out of order in %v", seed, e.ID, s.sent)
				}
				told[e.Incident.ID] = e.Incident.Version
			}
		}
		for name, version := range versions {
			if told[name] != version && (told[name] > 0 || !ended[name]) {
				t.Fatalf("seed %d: %s is at version %d, and the sink at %d: %v", seed, name, version, told[name], s.sent)
			}
		}
		if p := s.router.Progress(); p != (Progress{}) {
			t.Fatalf("seed %d: progress = %+v", seed, p)
		}
	}
}
