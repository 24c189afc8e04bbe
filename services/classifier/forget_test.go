package classifier_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/classifier/internal/worker"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store/storetest"
)

func TestOnlyAKnownNameWithoutAWatcherIsRetired(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	refused := func(cluster, source, want string) {
		t.Helper()
		if err := classifier.CheckRetired(t.Context(), r.bus, cluster, source); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s/%s: got %v, want %q", cluster, source, err, want)
		}
	}
	refused("prod", "", "no classifier answers")
	r.beginning()
	r.start(memory)
	r.settle(memory)
	r.eventually("the classifier names the source", func() bool {
		known, _ := r.bus.AskSources(t.Context(), 0)
		return len(known) > 0
	})
	refused("prd", "", "the known ones are: prod")
	refused("prod", "shop", "the known ones are: all")

	watch := func(source string) (stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		var watching sync.WaitGroup
		watching.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				_ = worker.Publish(ctx, r.bus, 0, &snapshot.Snapshot{Cluster: "prod", Source: source, Unsynced: &snapshot.Unsynced{}})
			}
		})
		return func() { cancel(); watching.Wait() }
	}
	stop := watch("all")
	refused("prod", "all", "is still running")
	stop()
	defer watch("other")()
	refused("prod", "", "(source other) is still running")
	r.check(classifier.CheckRetired(t.Context(), r.bus, "prod", "all"))
}

func TestAForgottenClustersResolvesCarryTheirOwnTime(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	r.beginning()
	r.start(memory)
	r.settle(memory)
	asked := time.Now()
	r.check(classifier.Forget(t.Context(), r.bus, "prod", ""))
	r.settle(memory)
	events := r.published()
	if last := events[len(events)-1]; last.Type != event.TypeResolved || last.Time.Before(asked.Truncate(time.Second)) {
		t.Errorf("the last event is %s at %s, want a resolve after %s", last.Type, last.Time, asked)
	}
}

func TestAWatcherThatNeverSyncsIsReportedBlind(t *testing.T) {
	for name, hadALeader := range map[string]bool{"from the start": false, "after a leader has gone": true} {
		t.Run(name, func(t *testing.T) {
			r, memory := newRig(t), storetest.New(t)
			r.policy.Thresholds.BlindAfter = 300 * time.Millisecond
			if hadALeader {
				r.send()
			}
			note := &snapshot.Snapshot{Cluster: "prod", Source: "all", At: r.Now, Unsynced: &snapshot.Unsynced{For: time.Minute, Problem: "connection reset"}}
			r.check(worker.Publish(t.Context(), r.bus, 0, note))
			r.start(memory)
			r.eventually("MonitorBlind opens", func() bool {
				r.check(worker.Publish(t.Context(), r.bus, 0, note))
				return len(r.published()) > 0
			})
			if inc := r.published()[0].Incident; inc.Cause != event.MonitorBlind || !strings.Contains(inc.Summary+inc.Evidence.Hint, "connection reset") {
				t.Errorf("got %+v", inc)
			}
		})
	}
}
