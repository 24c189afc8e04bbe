package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// A plan is bytes, so that a fuzzer can write one. Each round is an action, the disturbances around it, and a wait.
const roundBytes, maxRounds = 6, 24

var (
	disturbances = []string{"repeat", "loss", "reorder", "resync", "restart", "watcher-down", "rights", "rebuild", "replay", "restore", "clock"}
	waits        = []time.Duration{second, 15 * second, 80 * second, 150 * second, 6 * minute}
	lostRights   = [][]string{
		nil, nil, nil, {"StatefulSet"}, {"Deployment"}, {"Deployment", "ReplicaSet"}, {"DaemonSet", "ReplicaSet"}, {"Job"}, {"CronJob"},
		{"Job", "CronJob"}, {"Node"}, {"Event"}, {"Pod"}, {"Namespace"},
		{"Node", "Event", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"},
	}
)

// trial is a cluster's life as a classifier gets it, with what must be true along the way.
type trial struct {
	*cluster
	log strings.Builder
	// mishaps holds what befalls the classifier before the snapshot with that index.
	mishaps map[int][]string
	// mustBeOpen holds the paths that must have an incident before the snapshot with that index, and mustStay
	// those whose incident must not end until the next such index.
	mustBeOpen, mustStay map[int][]string
	due                  map[*slot]bool
	// lossless is true while every snapshot has reached a classifier that remembers them.
	lossless bool
}

func newTrial(plan []byte, stalls bool) *trial {
	tr := &trial{mishaps: map[int][]string{}, mustBeOpen: map[int][]string{}, mustStay: map[int][]string{}, due: map[*slot]bool{}, lossless: true}
	tr.cluster = newCluster(story.New())
	if stalls {
		tr.addStalls()
	}
	tr.pass(minute)
	for round := range slices.Chunk(plan[:min(len(plan)/roundBytes, maxRounds)*roundBytes], roundBytes) {
		tr.play(round)
	}
	tr.mustStay[len(tr.Snapshots)] = nil
	tr.Revoke()
	for _, sl := range tr.slots {
		tr.apply(sl, "heal")
	}
	tr.pass(35 * minute)
	return tr
}

func pick[T any](list []T, b byte) T { return list[int(b)%len(list)] }

func (tr *trial) play(round []byte) {
	sl := pick(tr.slots, round[0])
	action, wait, detail := pick(sl.actions, round[1]), pick(waits, round[2]), round[5]
	// Each byte names two disturbances at most, and often none.
	var drawn []string
	for _, n := range []byte{round[3] & 15, round[3] >> 4, round[4] & 15} {
		if int(n) < len(disturbances) && n != 0 || n == 15 {
			drawn = append(drawn, disturbances[n%15])
		}
	}
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(drawn, name) })
	}
	start := len(tr.Snapshots)
	if has("rights") {
		tr.Revoke(pick(lostRights, detail)...)
	}
	if has("clock") {
		tr.finishRuns()
		if tr.StepClock(time.Hour); tr.stalls {
			start = len(tr.Snapshots) // Without the tick that tells of the step, a flapping pod would seem to have been ready for an hour.
		}
	}
	fmt.Fprintf(&tr.log, "%8s %s %s, with %v, unlisted %v, then %s\n", tr.Now.Sub(story.Start), action, sl.path, drawn, tr.Unlisted, wait)

	tr.Unwatched = has("loss", "watcher-down")
	if tr.apply(sl, action) {
		delete(tr.due, sl)
	}
	tr.Unwatched = false
	tr.mustStay[start] = tr.duePaths()
	if has("loss") {
		tr.Lose()
	}
	if has("restart", "watcher-down") {
		tr.Restart()
	}
	if n := len(tr.Snapshots) - start; has("reorder") && n > 1 {
		from := start + int(detail)%(n-1)
		late := tr.Snapshots[from]
		tr.Snapshots = slices.Insert(slices.Delete(tr.Snapshots, from, from+1), min(from+1+int(round[4]>>4), start+n-1), late)
	}
	for _, mishap := range []string{"restore", "rebuild", "replay"} {
		if has(mishap) {
			tr.mishaps[len(tr.Snapshots)] = append(tr.mishaps[len(tr.Snapshots)], mishap)
		}
	}
	if has("loss", "reorder", "resync", "rebuild", "replay") {
		tr.List()
	}
	if has("repeat") {
		tr.Snapshots = append(tr.Snapshots, tr.Snapshots[max(len(tr.Snapshots)-2-int(detail), 0):len(tr.Snapshots)-1]...)
	}
	tr.lossless = tr.lossless && !has("loss", "watcher-down", "reorder", "rights", "rebuild", "replay")
	if wait == slices.Max(waits) {
		wait = max(wait, sl.patience+minute)
	}
	tr.pass(wait)
	tr.complain()

	for _, sl := range tr.slots {
		hidden := slices.Contains(tr.Unlisted, "Pod") || slices.Contains(tr.Unlisted, sl.shownBy) ||
			sl.shownBy == "Job" && slices.Contains(tr.Unlisted, sl.owner.Chain.Workload.Kind)
		if sl.fault != "" && !hidden && wait >= sl.patience+10*second {
			tr.due[sl] = true
		}
	}
	tr.mustBeOpen[len(tr.Snapshots)] = tr.duePaths()
}

func (tr *trial) duePaths() (paths []string) {
	for sl := range tr.due {
		paths = append(paths, sl.path)
	}
	return paths
}

// rebuilt returns an engine that has lost its memory, and has had the snapshots and the events again.
func rebuilt(snapshots []*snapshot.Snapshot, published []event.Event) *engine.Engine {
	e := engine.New(policy.Default(), engine.Options{})
	e.BeginRebuild()
	for _, ev := range published {
		e.Recall(ev)
	}
	run(e, snapshots)
	e.FinishRebuild()
	return e
}

// classify fails if something that has long been failing has no incident, or if its incident ends.
func (tr *trial) classify(t fatalf, restores bool) (events []event.Event) {
	e, saved := engine.New(policy.Default(), engine.Options{}), memory{}
	open, stays := map[string]bool{}, []string(nil)
	packs := restores && len(tr.Snapshots)%4 == 0 // Packing at every step is too slow for all plans.
	for i, s := range tr.Snapshots {
		for _, mishap := range tr.mishaps[i] {
			switch {
			case mishap == "rebuild":
				e, saved = rebuilt(nil, events), memory{}
			case mishap == "replay":
				e, saved = rebuilt(tr.Snapshots[i/2:i], events), memory{}
			case restores:
				saved.save(t, e)
				e = saved.load(t, policy.Default())
			}
		}
		for _, path := range tr.mustBeOpen[i] {
			if !open[path] {
				t.Fatalf("%s has no incident at %s:\n%s", path, s.At.Sub(story.Start), transcript(events))
			}
		}
		if packs {
			saved.save(t, e)
			e.Pack(always)
		}
		if paths, ok := tr.mustStay[i]; ok {
			stays = paths
		}
		for _, ev := range e.Step(s) {
			if events = append(events, ev); ev.Incident == nil {
				continue
			}
			path := ev.Incident.Path()
			if open[path] = ev.Type != event.TypeResolved; !open[path] && slices.Contains(stays, path) {
				t.Fatalf("the incident of %s ends while it fails:\n%s", path, transcript(events))
			}
		}
	}
	return events
}

// explained puts the plan before each failure.
type explained struct {
	*testing.T
	plan string
}

func (t explained) Fatalf(format string, args ...any) {
	t.Helper()
	t.T.Fatalf("%s\n%s", t.plan, fmt.Sprintf(format, args...))
}

func (t explained) Fatal(args ...any) {
	t.Helper()
	t.Fatalf("%s", fmt.Sprint(args...))
}

func checkPlan(t *testing.T, plan []byte) { checkTrial(t, newTrial(plan, false)) }

func checkTrial(test *testing.T, tr *trial) {
	t := explained{test, tr.log.String()}
	events := tr.classify(t, false)
	if crashes, _ := audit(t, events); crashes > tr.crashes || tr.lossless && crashes != tr.crashes {
		t.Fatalf("%d crashes are accounted for, of %d:\n%s", crashes, tr.crashes, transcript(events))
	}
	for _, ev := range events {
		about := ev.About()
		harmed := slices.ContainsFunc(tr.slots, func(sl *slot) bool { return sl.harmed && sl.path == about.Path() })
		if !harmed && about.Cause != event.MonitorBlind && (ev.Crash == nil || about.Cause != event.NodeLost) {
			t.Fatalf("%s never failed:\n%s", about.Path(), transcript(events))
		}
		if ev.Incident != nil {
			wantEvidenceApart(t, ev.Incident)
		}
	}
	wantSame(t, "an engine that is restored or packed", events, tr.classify(t, true))
}

func randomPlan(seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	plan := make([]byte, roundBytes*(1+random.IntN(maxRounds)))
	// Keeping to a few workloads lets their faults follow each other.
	first, slots := random.IntN(256), 1+random.IntN(12)
	for i := range plan {
		if plan[i] = byte(random.Uint32()); i%roundBytes == 0 {
			plan[i] = byte(first + random.IntN(slots))
		}
	}
	return plan
}

func TestWhatFailsIsReportedWhateverDisturbsTheStream(t *testing.T) {
	t.Parallel()
	for seed := range *plans {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { checkPlan(t, randomPlan(seed)) })
	}
}

func TestWhatStaysDownIsReportedWhateverDisturbsTheStream(t *testing.T) {
	t.Parallel()
	for seed := range *plans / 3 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { checkTrial(t, newTrial(randomPlan(seed), true)) })
	}
}

func FuzzDisturbedCluster(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(randomPlan(1<<32 + seed))
	}
	// These have each found a fault.
	for _, seed := range []uint64{271, 3228, 3972, 5803, 5944} {
		f.Add(randomPlan(seed))
	}
	f.Fuzz(checkPlan)
}
