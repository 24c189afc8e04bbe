package engine_test

import (
	"bytes"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/heaptest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func always() bool { return true }

// wantSameIfPacked fails unless an engine that is packed after every snapshot says and stores the same as one that never is.
func wantSameIfPacked(t failer, p *policy.Policy, snapshots []*snapshot.Snapshot) {
	t.Helper()
	const who = "an engine packed at every step"
	plain, packed := engine.New(p, engine.Options{}), engine.New(p, engine.Options{})
	want, got := memory{}, memory{}
	for i, s := range snapshots {
		wantSame(t, who, append(plain.Step(s), plain.Standings()...), append(packed.Step(s), packed.Standings()...))
		want.save(t, plain)
		if got.save(t, packed); !maps.EqualFunc(want, got, bytes.Equal) {
			t.Fatal(who, " stores other records after snapshot ", i)
		}
		packed.Pack(always)
	}
	wantSame(t, who, plain.OpenIncidents(), packed.OpenIncidents())
}

func TestAPackedEngineDecidesAlike(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		wantSameIfPacked(t, policy.Default(), play(drawMoves(t), func(w *world, i int) {
			if i%4 == 3 {
				w.List()
			}
		}).Snapshots)
	})
}

func TestPackingLeavesWhatIsNotStoredYet(t *testing.T) {
	s := story.New()
	_, p := web(s)
	p.Crash()
	plain, packed := engine.New(policy.Default(), engine.Options{}), engine.New(policy.Default(), engine.Options{})
	run(plain, s.Snapshots)
	run(packed, s.Snapshots)
	packed.Pack(always)
	want, got := memory{}, memory{}
	want.save(t, plain)
	if got.save(t, packed); !maps.EqualFunc(want, got, bytes.Equal) {
		t.Errorf("it stores %d records, which are not the %d of an engine that was not packed", len(got), len(want))
	}
}

func TestWorkloadsAtRestTakeLittleMemory(t *testing.T) {
	const workloads = 300
	for _, tc := range []struct {
		name      string
		idle      func() bool
		tell      func(w *story.Workload, name string)
		bytesEach int
	}{
		{name: "an incident with its log, while snapshots wait", bytesEach: 4500, tell: func(w *story.Workload, name string) {
			var log strings.Builder
			for i := range 50 {
				fmt.Fprintf(&log, "12:00:%02d INFO %s loaded page %d of the catalog in %d ms\n", i, name, i*37, i*i%91)
			}
			w.Pod(name).Start().ExitLogged(1).Log(log.String())
		}},
		{name: "ten pods that are well", idle: always, bytesEach: 3000, tell: func(w *story.Workload, name string) {
			for i := range 10 {
				w.Pod(fmt.Sprint(name, "-", i)).Start()
			}
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s, e := story.New(), engine.New(policy.Default(), engine.Options{})
			for i := range workloads {
				tc.tell(s.Workload("Deployment", fmt.Sprint("w", i), 1), fmt.Sprint("p", i))
			}
			s.Wait(minute)
			before := heaptest.Live()
			for _, snap := range s.Snapshots {
				e.Step(must(snapshot.Decode(must(snapshot.Encode(snap))(t)))(t))
				must(e.Changes())(t)
				e.Pack(tc.idle)
			}
			each := (heaptest.Live() - before) / workloads
			if t.Log(each, "bytes each"); each > tc.bytesEach {
				t.Errorf("a workload takes %d bytes, want at most %d", each, tc.bytesEach)
			}
			runtime.KeepAlive(s)
			runtime.KeepAlive(e)
		})
	}
}

func TestTicksDoNotUnpackAndPackAgain(t *testing.T) {
	const workloads, ticks = 20, 10
	loops := func(w *story.Workload, name string) { w.Pod(name).Start().Crash() }
	waits := func(w *story.Workload, name string) { w.Pod(name).StartUnready() }
	recovers := func(w *story.Workload, name string) { w.Pod(name).Start().Crash().Start() }
	for _, tc := range []struct {
		name string
		tell func(w *story.Workload, name string)
		then func(*story.Story)
	}{
		{"open incidents", loops, func(*story.Story) {}},
		{"pods' timers while snapshots are missing", waits, (*story.Story).Lose},
		{"recoveries while snapshots are missing", recovers, (*story.Story).Lose},
		{"recoveries while pods cannot be listed", recovers, func(s *story.Story) { s.Revoke("Pod") }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := story.New()
			for i := range workloads {
				tc.tell(s.Workload("Deployment", fmt.Sprint("w", i), 1), fmt.Sprint("p", i))
			}
			tc.then(s)
			s.Wait(20 * minute)
			allocations := func(packs bool) float64 {
				e, last := engine.New(policy.Default(), engine.Options{}), len(s.Snapshots)-ticks-1
				run(e, s.Snapshots[:last])
				return testing.AllocsPerRun(ticks, func() {
					e.Step(s.Snapshots[last])
					must(e.Changes())(t)
					if last++; packs {
						e.Pack(always)
					}
				})
			}
			if plain, packed := allocations(false), allocations(true); packed > plain*1.2+workloads {
				t.Errorf("a tick takes %.0f allocations with packing, and %.0f without", packed, plain)
			}
		})
	}
}
