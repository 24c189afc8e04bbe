package engine_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

var plans = flag.Uint64("plans", 150, "how many seeded plans of faults and disturbances to try")

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line, parsed later, can override these.
	_ = flag.Set("rapid.checks", "50")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// move is one random turn in a cluster's life.
type move struct {
	Kind string
	Pod  int
	Wait time.Duration
}

func drawMoves(t *rapid.T) []move {
	kinds := []string{"crash", "oom", "probe-kill", "unseen-crashes", "heal", "heal", "replace", "evict", "unready", "no-image", "nothing"}
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) move {
		return move{
			Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), Pod: rapid.IntRange(0, 3).Draw(t, "pod"),
			Wait: rapid.SampledFrom([]time.Duration{second, 5 * second, 40 * second, 150 * second}).Draw(t, "wait"),
		}
	}), 1, 25).Draw(t, "moves")
}

// world plays moves on two Deployments of two pods, and counts the crashes that really happen.
type world struct {
	*story.Story
	owners  [2]*story.Workload
	pods    [4]*story.Pod
	crashes int
}

func play(moves []move, between func(w *world, i int)) *world {
	w := &world{Story: story.New()}
	w.owners = [2]*story.Workload{w.Workload("Deployment", "a", 2), w.Workload("Deployment", "b", 2)}
	for i := range w.pods {
		w.spawn(i).Start()
	}
	for i, m := range moves {
		w.apply(m)
		w.Wait(m.Wait)
		between(w, i)
	}
	for i := range w.pods {
		w.apply(move{Kind: "heal", Pod: i})
	}
	w.Wait(35 * minute)
	return w
}

func undisturbed(*world, int) {}

func (w *world) spawn(i int) *story.Pod {
	w.pods[i] = w.owners[i/2].Pod(fmt.Sprint("pod-", i, "-", w.Now.Unix()), story.Probed)
	return w.pods[i]
}

func (w *world) apply(m move) {
	p := w.pods[m.Pod]
	if !p.App.Running && m.Kind != "nothing" && m.Kind != "replace" {
		p.Start()
		w.Wait(second)
	}
	switch m.Kind {
	case "crash":
		p.Crash()
		w.crashes++
	case "oom":
		p.Exit(137, "OOMKilled")
		w.crashes++
	case "probe-kill":
		p.Killing(livenessKill).Exit(137, "Error").Start()
		w.crashes++
	case "unseen-crashes":
		p.Unseen(func() { p.Crash().Start().Crash().Start().Crash() })
		w.crashes += 3
	case "heal":
		p.SetReady(true)
	case "unready":
		p.SetReady(false)
	case "replace":
		p.Delete()
		w.spawn(m.Pod).Start()
	case "no-image":
		p.Delete()
		w.spawn(m.Pod).WaitFor("ImagePullBackOff", "")
	case "evict":
		p.Warn("Evicted", "low on memory").Exit(137, "Error").Finish("Failed", "Evicted", "low on memory")
		w.crashes++
		w.spawn(m.Pod).Start()
	}
}

func classify(snapshots []*snapshot.Snapshot) []event.Event {
	return run(engine.New(policy.Default(), engine.Options{}), snapshots)
}

// audit checks what must hold of any stream, and returns its crashes, with the missed ones, and its incidents.
func audit(t fatalf, events []event.Event) (crashes, incidents int) {
	t.Helper()
	ids, open := map[string]bool{}, map[string]*event.Incident{}
	for _, e := range events {
		if ids[e.ID] {
			t.Fatalf("id %s is repeated in\n%s", e.ID, transcript(events))
		}
		ids[e.ID] = true
		if e.Crash != nil {
			crashes += 1 + e.Crash.MissedRestarts
			continue
		}
		inc, last := e.Incident, open[e.About().Path()]
		follows := last != nil && last.ID == inc.ID && last.Version+1 == inc.Version && last.Severity.Rank() <= inc.Severity.Rank()
		if e.Type == event.TypeOpened && last != nil || e.Type != event.TypeOpened && !follows {
			t.Fatalf("%s is out of order in\n%s", e.ID, transcript(events))
		}
		if e.Type == event.TypeOpened && inc.Cause != event.MonitorBlind {
			incidents++
		}
		if open[inc.Path()] = inc; e.Type == event.TypeResolved {
			delete(open, inc.Path())
		}
	}
	if len(open) > 0 {
		t.Fatalf("%d incidents never end in\n%s", len(open), transcript(events))
	}
	return crashes, incidents
}

func TestEveryCrashCountsOnceAndEveryIncidentEnds(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := play(drawMoves(t), undisturbed)
		events := classify(w.Snapshots)
		if crashes, _ := audit(t, events); crashes != w.crashes {
			t.Fatalf("%d crashes are accounted for, want %d, in\n%s", crashes, w.crashes, transcript(events))
		}
	})
}

func TestRepeatedSnapshotsChangeNothing(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		clean := play(drawMoves(t), undisturbed).Snapshots
		repeated := slices.Clone(clean)
		for range 5 {
			at := rapid.IntRange(1, min(len(clean), 400)).Draw(t, "at")
			repeated = slices.Insert(repeated, at, slices.Clone(repeated[rapid.IntRange(0, at-1).Draw(t, "from"):at])...)
		}
		wantSame(t, "with repeats it", classify(clean), classify(repeated))
	})
}

func TestResyncsAddNothing(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		moves := drawMoves(t)
		how := rapid.SliceOfN(rapid.IntRange(0, 2), len(moves), len(moves)).Draw(t, "how")
		resynced := play(moves, func(w *world, i int) { []func(){func() {}, w.List, w.Restart}[how[i]]() })
		wantSame(t, "with resyncs it", classify(play(moves, undisturbed).Snapshots), classify(resynced.Snapshots))
	})
}

func TestDelayedSnapshotsAddNothing(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		moves := drawMoves(t)
		// The lists are the answers to the gaps that the delays make.
		w := play(moves, func(w *world, _ int) { w.List() })
		_, want := audit(t, classify(w.Snapshots))
		delayed := slices.Clone(w.Snapshots)
		lastList := len(delayed) - 1
		for delayed[lastList].Synced == nil {
			lastList--
		}
		for delayed[lastList-1].Listed {
			lastList--
		}
		for range 3 {
			from := rapid.IntRange(1, lastList-2).Draw(t, "from")
			to := min(from+rapid.IntRange(1, 6).Draw(t, "by"), lastList-1)
			s := delayed[from]
			delayed = slices.Insert(slices.Delete(delayed, from, from+1), to, s)
		}
		events := classify(delayed)
		if crashes, incidents := audit(t, events); crashes > w.crashes || incidents > want {
			t.Fatalf("%d crashes and %d incidents, want at most %d and %d, in\n%s", crashes, incidents, w.crashes, want, transcript(events))
		}
	})
}

func TestNothingRecoversWhileBlind(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		moves := drawMoves(t)
		from, hole := rapid.IntRange(0, len(moves)-1).Draw(t, "from"), rapid.Bool().Draw(t, "hole")
		var blind time.Time
		w := play(moves, func(w *world, i int) {
			if i == from {
				blind, w.Stalled = w.Now, !hole
				if hole {
					w.Lose()
				}
			}
		})
		events := classify(w.Snapshots)
		if slices.ContainsFunc(events, func(e event.Event) bool { return e.Type == event.TypeResolved && e.Time.After(blind) }) {
			t.Fatalf("blind from %s, yet:\n%s", blind.Sub(story.Start), transcript(events))
		}
		if !slices.ContainsFunc(events, func(e event.Event) bool { return e.About().Cause == event.MonitorBlind }) {
			t.Fatalf("the blindness is not reported in\n%s", transcript(events))
		}
	})
}

func TestARestoredEngineDecidesAlike(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		snapshots := play(drawMoves(t), func(w *world, i int) {
			if i%4 == 3 {
				w.List()
			}
		}).Snapshots
		every := rapid.IntRange(3, 40).Draw(t, "every")
		var events []event.Event
		saved := memory{}
		for batch := range slices.Chunk(snapshots, every) {
			e := saved.load(t, policy.Default())
			events = append(events, run(e, batch)...)
			saved.save(t, e)
		}
		wantSame(t, "a restored engine", classify(snapshots), events)
	})
}

// The hardest loss: the memory and the snapshots are gone, and only the events and a new list are left.
func TestAnEmptiedMemoryTellsNothingTwice(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		moves := drawMoves(t)
		at, cut := rapid.IntRange(0, len(moves)-1).Draw(t, "at"), 0
		w := play(moves, func(w *world, i int) {
			if i == at {
				cut = len(w.Snapshots)
				w.List()
			}
		})
		_, want := audit(t, classify(w.Snapshots))
		events := classify(w.Snapshots[:cut])
		rebuilt := engine.New(policy.Default(), engine.Options{})
		adopt(rebuilt, events)
		events = append(events, run(rebuilt, w.Snapshots[cut:])...)
		if crashes, incidents := audit(t, events); crashes != w.crashes || incidents > want {
			t.Fatalf("%d crashes and %d incidents, want %d and at most %d, in\n%s", crashes, incidents, w.crashes, want, transcript(events))
		}
	})
}
