package classifier_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/worker"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store/storetest"
)

func TestASnapshotThatPanicsIsSetAsideAndLeavesNoTrace(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	r.Workload("Deployment", "known", 1).Pod("known-a").Start().Crash()
	r.Wait(20 * time.Second)
	from := r.Snapshots[len(r.Snapshots)-1].N
	// From here on every snapshot of these two panics, and only after the engine has taken it in.
	poisoned := func(s *snapshot.Snapshot) bool {
		name := ""
		if s.Pod != nil {
			name = s.Pod.Workload.Name
		} else if s.Workload != nil {
			name = s.Workload.Workload.Name
		}
		return s.N > from && (name == "known" || name == "poison")
	}
	web := r.Workload("Deployment", "web", 1).Pod("web-a").Start().Crash()
	r.Workload("Deployment", "poison", 1).Pod("poison-a").Start().Crash()
	r.Wait(20 * time.Second)
	r.List()
	r.Workload("Deployment", "poison", 1)
	web.Start()
	r.Wait(15 * time.Minute)
	r.send()

	env := service.NewEnv(slog.New(slog.DiscardHandler))
	shared := &worker.Shared{
		Bus: r.bus, Store: memory, Policy: policy.Fixed(r.policy), Log: env.Log, Health: env.Health,
		Metrics: worker.NewMetrics(env.Metrics), Stream: &worker.StreamWatch{},
		Step: func(e *engine.Engine, s *snapshot.Snapshot) []event.Event {
			events := e.Step(s)
			if poisoned(s) {
				panic("no wording")
			}
			return events
		},
	}
	ctx, cancel := context.WithCancel(t.Context())
	var working sync.WaitGroup
	defer working.Wait()
	defer cancel()
	working.Go(func() { worker.Work(ctx, shared, 0, func(error) {}) })
	r.settle(memory)

	// The timers went on, and a workload whose snapshots were skipped in a list was not taken for deleted.
	r.wantTold("known opened", "web opened", "web resolved")
	want := uint64(0)
	for _, s := range r.Snapshots {
		if poisoned(s) {
			want++
		}
	}
	aside := r.stream(bus.SetAsideStream)
	first, err := aside.GetMsg(t.Context(), 1)
	r.check(err)
	if got, reason := aside.CachedInfo().State.Msgs, first.Header.Get("Crashfeed-Reason"); got != want || !strings.Contains(reason, "no wording") {
		t.Errorf("%d snapshots were set aside, the first for %s; want %d", got, reason, want)
	}
}
