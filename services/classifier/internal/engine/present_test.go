package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const week = 7 * 24 * time.Hour

// told returns the incident events of a story, which a restored engine must tell alike.
func told(t *testing.T, s *story.Story) (all []*event.Incident) {
	t.Helper()
	events := classify(s.Snapshots)
	if len(s.Snapshots) < 400 {
		wantSame(t, "a restored engine", events, runRestored(t, policy.Default(), s.Snapshots))
	}
	for _, e := range events {
		if e.Incident != nil {
			all = append(all, e.Incident)
		}
	}
	return all
}

func wantEach(t *testing.T, all []*event.Incident, show func(*event.Incident) string, want ...string) {
	t.Helper()
	var got []string
	for _, inc := range all {
		got = append(got, show(inc))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

// pass lets a long time go by with few ticks.
func pass(s *story.Story, d time.Duration) {
	for end := s.Now.Add(d); s.Now.Before(end); {
		s.Now = s.Now.Add(min(time.Minute, end.Sub(s.Now)) - time.Millisecond)
		s.Wait(time.Millisecond)
	}
}

func panicIn(function string) string {
	return "panic: boom\n\ngoroutine 1 [running]:\nmain." + function + "()\n\t/src/main.go:12 +0x1d\n"
}

func evidenceOf(inc *event.Incident) string {
	return fmt.Sprint(inc.Summary, " | ", inc.Evidence.LogLine, " | ", inc.Evidence.Commands[0])
}

func TestAReplacementThatFailsOtherwiseIsOneUpdate(t *testing.T) {
	t.Parallel()
	s := story.New()
	w, a := web(s)
	a.ExitLogged(3).Log("bug A")
	s.Wait(10 * second)
	a.Delete()
	b := w.Pod("web-b").StartUnready()
	b.ExitLogged(4)
	s.Wait(second)
	b.Log("bug B")
	for code := range 6 {
		s.Wait(20 * second)
		b.StartUnready().ExitLogged(3 + code%2).Log([]string{"bug A", "bug B"}[code%2])
	}
	wantEach(t, told(t, s), evidenceOf,
		"Container app exited with code 3. | bug A | kubectl -n shop logs web-a -c app",
		"Container app exited with code 4. | bug B | kubectl -n shop logs web-b -c app")
}

func TestTheLimitAndTheLatestCauseFollow(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s)
	for _, limit := range []string{"64Mi", "256Mi", "256Mi"} {
		p.App.MemoryLimit = limit
		p.Exit(137, "OOMKilled")
		s.Wait(10 * second)
		p.StartUnready()
	}
	p.ExitLogged(2).Log(panicIn("load"))
	wantEach(t, told(t, s), func(inc *event.Incident) string {
		return fmt.Sprint(inc.Causes, " ", inc.Latest.Cause, " ", inc.Summary)
	},
		"[OOMKilled] OOMKilled Container app was OOM-killed (limit 64Mi).",
		"[OOMKilled] OOMKilled Container app was OOM-killed (limit 256Mi).",
		"[OOMKilled AbnormalExit] AbnormalExit Container app exited with code 2.")
}

func TestAnotherBugWithTheSameExitCodeIsOneUpdate(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s)
	for _, function := range []string{"load", "load", "save", "load", "save"} {
		p.ExitLogged(2).Log(panicIn(function))
		s.Wait(10 * second)
		p.StartUnready()
	}
	wantEach(t, told(t, s), func(inc *event.Incident) string { return inc.Evidence.Log }, panicIn("load"), panicIn("save"))
}

func TestALateOrLostLogFollows(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]func(*story.Pod){
		"late": func(p *story.Pod) { p.Log("no disk") },
		"lost": func(p *story.Pod) { p.StartUnready().ExitLogged(1).Log("no disk") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := story.New()
			_, p := web(s)
			p.ExitLogged(1)
			s.Wait(20 * second)
			next(p)
			s.Wait(20 * second)
			p.StartUnready().ExitLogged(1).Log("no disk")
			wantEach(t, told(t, s), func(inc *event.Incident) string { return inc.Evidence.Log }, "", "no disk")
		})
	}
}

func TestCommandsLeaveAPodThatIsGone(t *testing.T) {
	t.Parallel()
	s := story.New()
	w := s.Workload("Deployment", "web", 2)
	w.Pod("web-a").WaitFor("ImagePullBackOff", "")
	s.Wait(2 * minute)
	w.Pod("web-b").Start().Crash().Delete()
	e := engine.New(policy.Default(), engine.Options{})
	run(e, s.Snapshots)
	if got, want := evidenceOf(e.OpenIncidents()[0].Incident), "Container app cannot pull image app:1. |  | kubectl -n shop describe pod web-a"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachTenantSeesItsOwnNewestFailure(t *testing.T) {
	t.Parallel()
	s := story.New()
	w := s.Workload("Deployment", "web", 2)
	acme, globex := w.Pod("web-a", story.Label("tenant", "acme")).Start(), w.Pod("web-g", story.Label("tenant", "globex")).Start()
	acme.ExitLogged(3).Log("acme's")
	s.Wait(10 * second)
	globex.ExitLogged(4).Log("globex's")
	all := told(t, s)
	last := all[len(all)-1]
	own, _ := last.Where(func(labels map[string]string) bool { return labels["tenant"] == "acme" })
	wantEach(t, []*event.Incident{last, own}, func(inc *event.Incident) string { return inc.Latest.Pod + " " + inc.Evidence.Log }, "web-g globex's", "web-a acme's")
}

func TestOnlyAQuickLoopIsTakenForTheSameKill(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s, story.Probed)
	pass(s, 4*time.Hour)
	p.Killing(livenessKill).Exit(137, "Error").Start()
	pass(s, 4*time.Hour+10*minute)
	p.Exit(137, "Error")
	s.Wait(10 * second)
	wantEach(t, told(t, s), func(inc *event.Incident) string { return string(inc.Cause) }, "LivenessProbeFailed", "LivenessProbeFailed", "AbnormalExit")
}

func TestWhatKeepsComingBackBecomesOneIncident(t *testing.T) {
	t.Parallel()
	crashEvery := func(period time.Duration) func(*story.Story) {
		return func(s *story.Story) {
			_, p := web(s)
			for end := s.Now.Add(2 * week); s.Now.Before(end); pass(s, period) {
				p.Crash()
				s.Wait(10 * second)
				p.Start()
			}
		}
	}
	for name, tell := range map[string]func(*story.Story){
		"every 35 minutes": crashEvery(35 * minute),
		"every two hours":  crashEvery(2 * time.Hour),
		"every other run": func(s *story.Story) {
			w := s.Workload("CronJob", "sync", 1)
			for i := range 1000 {
				p := w.Pod(fmt.Sprint("sync-", i), story.RunOnce).Start()
				if s.Wait(5 * second); i%2 == 0 {
					p.Exit(1, "Error").Finish("Failed", "", "")
				} else {
					p.Exit(0, "Completed").Finish("Succeeded", "", "")
					w.LastSuccess = s.Now
					w.Update()
				}
				pass(s, 5*minute)
				p.Vanish()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := story.New()
			tell(s)
			stopped := s.Now
			pass(s, 5*time.Hour)
			all := told(t, s)
			// Three short incidents, and then one with an update at 10 and at 100 crashes.
			if last := all[len(all)-1]; len(all) != 10 || !all[6].Recurring || last.ID != all[6].ID || last.Resolution != event.Recovered || last.ResolvedAt.Before(stopped) {
				t.Errorf("%d events, of which the last is %+v", len(all), last)
			}
		})
	}
}

func TestARecurringIncidentHidesNoOutage(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s)
	for range 6 {
		p.Crash().Start()
		pass(s, 35*minute)
	}
	before := len(told(t, s))
	p.Crash()
	pass(s, time.Hour)
	wantEach(t, told(t, s)[before:], func(inc *event.Incident) string { return fmt.Sprint(inc.Recurring, inc.DownAgain, inc.Pods.Ready) }, "true 1 0")
}

func TestWeeksOfEverChangingCrashesStayBounded(t *testing.T) {
	t.Parallel()
	s := story.New()
	w, p := web(s)
	for i := range 1000 {
		p.ExitLogged(1 + i%120).Log(panicIn(fmt.Sprint("step", string(rune('a'+i%26)), string(rune('a'+i/26%26)))))
		if pass(s, 30*minute); i%5 == 4 {
			p.Delete()
			p = w.Pod(fmt.Sprint("web-", i))
		}
		p.StartUnready()
	}
	e, saved, updates := engine.New(policy.Default(), engine.Options{}), memory{}, 0
	var sizes []int
	for half := range slices.Chunk(s.Snapshots, len(s.Snapshots)/2+1) {
		for _, ev := range run(e, half) {
			if ev.Crash == nil {
				updates++
			}
		}
		saved.save(t, e)
		size := 0
		for _, value := range saved {
			size += len(value)
		}
		sizes = append(sizes, size)
	}
	if updates > 15 || sizes[1] > 16<<10 || sizes[1] > sizes[0]*3/2 {
		t.Errorf("%d incident events, and records of %v bytes after ten days and after twenty", updates, sizes)
	}
}

func TestStandingsTellWhatIsNoNews(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s)
	for range 2 {
		p.Crash()
		s.Wait(10 * second)
		p.Start()
		s.Wait(20 * second)
	}
	var all []*event.Incident
	e := engine.New(policy.Default(), engine.Options{})
	for _, snap := range s.Snapshots {
		e.Step(snap)
		for _, ev := range e.Standings() {
			all = append(all, ev.Incident)
		}
	}
	wantEach(t, all, func(inc *event.Incident) string {
		return fmt.Sprint(inc.Version, inc.CrashCount, inc.Pods.Ready, inc.RecoveringSince.IsZero(), inc.FailedSeconds)
	}, "1 1 1 false 10", "1 2 0 true 10", "1 2 1 false 20")
}
