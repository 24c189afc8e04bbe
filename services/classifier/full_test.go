package classifier_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
	"github.com/crashfeed/crashfeed/services/internal/store/storetest"
)

// awaitStuck puts the clock forward until a task is stuck for that reason, or with none until no task is.
func (r *rig) awaitStuck(env service.Env, reason client.Reason) {
	r.t.Helper()
	mux := http.NewServeMux()
	env.Health.Mount(mux)
	r.eventually(fmt.Sprintf("the stuck tasks are %q", reason), func() bool {
		r.ahead.Add(int64(service.StuckAfter))
		metrics := httptest.NewRecorder()
		mux.ServeHTTP(metrics, httptest.NewRequestWithContext(r.t.Context(), http.MethodGet, "/metrics", nil))
		if reason == "" {
			return !strings.Contains(metrics.Body.String(), "crashfeed_stuck_tasks{")
		}
		return strings.Contains(metrics.Body.String(), `crashfeed_stuck_tasks{reason="`+string(reason))
	})
}

func TestAFullBucketStopsNothing(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	r.configure(incidentsStream, func(c *jetstream.StreamConfig) { c.MaxBytes = 8 << 10 })
	var pods []*story.Pod
	var want []string
	for i := range 20 {
		name := fmt.Sprint("w", i)
		pods, want = append(pods, r.Workload("Deployment", name, 1).Pod(name+"-a").Start().Crash()), append(want, name+" opened")
	}
	r.Wait(20 * time.Second)
	_, stop := r.start(memory)
	r.settle(memory)
	stop()

	env, _ := r.start(memory)
	for i, p := range pods[:10] {
		p.Start()
		want = append(want, fmt.Sprint("w", i, " resolved"))
	}
	r.Wait(150 * time.Second)
	r.settle(memory)
	r.wantTold(want...)

	r.awaitStuck(env, client.StorageFull)
	var named atomic.Bool
	unsubscribe, err := r.bus.SubscribeStalls(func(s bus.Stall) {
		named.Store(named.Load() || strings.Contains(s.Error, "CRASHFEED_NATS_INCIDENTS_MAX_BYTES"))
	})
	r.check(err)
	defer unsubscribe()
	go env.AnnounceStalls(t.Context())
	r.eventually("the variable is named", named.Load)
	r.eventually("/healthz passes, since a restart would not help", func() bool { return env.Health.Alive() == nil })

	r.configure(incidentsStream, func(c *jetstream.StreamConfig) { c.MaxBytes = 8 << 20 })
	r.eventually("all that are open are listed", func() bool { return len(r.openIncidents()) == 10 })
	r.awaitStuck(env, "")
}

func manyLabels(count int) map[string]string {
	labels := map[string]string{}
	for i := range count {
		labels[fmt.Sprint("app.kubernetes.io/l", i)] = strings.Repeat("<", 256)
	}
	return labels
}

func TestAnEventThatIsTooLargeIsCutDownOrGivenUp(t *testing.T) {
	for limit, want := range map[int32][]string{8 << 10: {"wide opened", "web opened"}, 100: nil} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			r, memory := newRig(t), storetest.New(t)
			for _, name := range []string{bus.EventsStream, incidentsStream} {
				r.configure(name, func(c *jetstream.StreamConfig) { c.MaxMsgSize = limit })
			}
			wide := r.Workload("Deployment", "wide", 1)
			wide.Labels = manyLabels(800)
			wide.Pod("wide-a").Start().Crash()
			r.Workload("Deployment", "web", 1).Pod("web-a").Start().Crash()
			r.Wait(20 * time.Second)
			r.start(memory)
			r.settle(memory)
			r.wantTold(want...)
			if got := r.openIncidents(); len(got) != len(want) {
				t.Errorf("listed %q", got)
			}
		})
	}
}

// The first release put events of any size in the outbox, and then failed to publish them at every load.
func TestAnOutboxThatCouldNotBePublishedFreesItself(t *testing.T) {
	type origin struct {
		Serial uint64 `json:"serial"`
	}
	type outgoing struct {
		Origin origin      `json:"origin"`
		Event  event.Event `json:"event"`
	}
	r, memory := newRig(t), storetest.New(t)
	r.Workload("Deployment", "wide", 1).Pod("wide-a").Start().Crash()
	r.Wait(20 * time.Second)
	_, stop := r.start(memory)
	r.settle(memory)
	stop()
	var outbox []outgoing
	for i, e := range r.published() {
		if e.Incident != nil {
			e.Incident.Labels = manyLabels(800)
		}
		outbox = append(outbox, outgoing{origin{uint64(i + 1)}, e})
	}
	head, err := memory.Head(t.Context(), 0)
	r.check(err)
	head.Outbox, err = record.Kind[[]outgoing]{Version: 1, Packed: true}.Encode(&outbox)
	r.check(err)
	r.check(memory.Commit(t.Context(), 0, store.Batch{Expect: head.Checkpoint, Head: head}))
	r.check(errors.Join(r.bus.JS.DeleteStream(t.Context(), bus.EventsStream), r.bus.JS.DeleteStream(t.Context(), incidentsStream)))

	r.start(memory)
	r.Workload("Deployment", "web", 1).Pod("web-a").Start().Crash()
	r.Wait(20 * time.Second)
	r.settle(memory)
	r.wantTold("wide opened", "web opened")
}

func TestAnOwnerOfAnyNameStopsNothing(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	var pods []*story.Pod
	for i, name := range []string{strings.Repeat("n", 20<<10), "zero\x00byte"} {
		pods = append(pods, r.Owner("example.com/v1", "Thing", name).Pod(fmt.Sprint("thing-", i)).Start().Crash())
	}
	r.Wait(20 * time.Second)
	_, stop := r.start(memory)
	r.settle(memory)
	stop()
	r.start(memory)
	for _, p := range pods {
		p.Start().Crash().Start()
	}
	r.Wait(150 * time.Second)
	r.settle(memory)
	r.wantUndisturbed()
}

// refusing is a store whose commits fail as it is told.
type refusing struct {
	store.Store
	err atomic.Pointer[error]
}

func (s *refusing) Commit(ctx context.Context, partition int, batch store.Batch) error {
	if err := s.err.Load(); err != nil && (!batch.OverLimit || !errors.Is(*err, store.ErrOverLimit)) {
		return *err
	}
	return s.Store.Commit(ctx, partition, batch)
}

func TestAFullRedisCostsOnlyTheInventory(t *testing.T) {
	r, memory := newRig(t), &refusing{Store: storetest.New(t)}
	pods := func() (count int) {
		r.check(memory.Scan(t.Context(), 0, store.Pods, func(string, []byte) error { count++; return nil }))
		return count
	}
	env, _ := r.start(memory)
	p := r.beginning()
	r.settle(memory)
	memory.err.Store(&store.ErrOverLimit)
	r.ending(p)
	r.settle(memory)
	r.wantUndisturbed()
	if got := pods(); got != 0 {
		t.Errorf("%d pods that changed are still in the inventory", got)
	}
	r.awaitStuck(env, client.StorageFull)

	var asked atomic.Bool
	unsubscribe, err := r.bus.SubscribeResync("prod", func(bus.Resync) { asked.Store(true) })
	r.check(err)
	defer unsubscribe()
	memory.err.Store(nil)
	r.eventually("a list is asked for", func() bool {
		r.Wait(5 * time.Second)
		r.settle(memory)
		time.Sleep(100 * time.Millisecond)
		return asked.Load()
	})
	r.List()
	r.settle(memory)
	if got := pods(); got != 2 {
		t.Errorf("the inventory has %d of 2 pods", got)
	}
	r.awaitStuck(env, "")
}

func TestAPartitionThatKeepsFailingIsStuckUntilItWorks(t *testing.T) {
	r, memory := newRig(t), &refusing{Store: storetest.New(t)}
	env, _ := r.start(memory)
	p := r.beginning()
	r.settle(memory)
	r.awaitStuck(env, "")

	memory.err.Store(new(errLost))
	r.ending(p)
	r.send()
	// Each load succeeds, which must not count as progress. The clock moves by less than StuckAfter for each.
	reloads := r.counter(env, "crashfeed_classifier_reloads_total")
	for range 5 {
		r.eventually("it has tried again", func() bool { return r.counter(env, "crashfeed_classifier_reloads_total") > reloads })
		reloads = r.counter(env, "crashfeed_classifier_reloads_total")
		r.ahead.Add(int64(service.StuckAfter / 2))
	}
	if err := env.Health.Alive(); err == nil || !strings.Contains(err.Error(), "partition 0") || !strings.Contains(err.Error(), errLost.Error()) {
		t.Errorf("/healthz says %v", err)
	}
	r.awaitStuck(env, client.StoreUnavailable)

	memory.err.Store(nil)
	r.settle(memory)
	r.awaitStuck(env, "")
	r.wantUndisturbed()
}

// mute is a NATS after a full disk, which lets each write time out and answers all else.
type mute struct {
	jetstream.JetStream
	writes atomic.Int64
}

func (m *mute) Publish(context.Context, string, []byte, ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	m.writes.Add(1)
	time.Sleep(1500 * time.Millisecond) // As long as the worker would take for a pause of its own.
	return nil, context.DeadlineExceeded
}

func TestANATSThatTakesNoWritesShowsAsFull(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	r.policy.Thresholds.BlindAfter = 400 * time.Millisecond
	r.send()
	server := &mute{JetStream: r.bus.JS}
	r.bus.JS = server
	env, _ := r.start(memory)
	for tried := range int64(3) {
		r.eventually("it tries to report the silence", func() bool { return server.writes.Load() > tried })
		r.ahead.Add(int64(service.StuckAfter / 2))
	}
	if err := env.Health.Alive(); err == nil || !strings.Contains(err.Error(), "make room and restart it") {
		t.Errorf("/healthz says %v", err)
	}
	r.awaitStuck(env, client.StorageFull)
}

func (r *rig) counter(env service.Env, name string) float64 {
	families, err := env.Metrics.(prometheus.Gatherer).Gather()
	r.check(err)
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	return 0
}

// slow is a store in which each record takes half of StuckAfter to read.
type slow struct {
	store.Writer
	read func()
}

func (s slow) Scan(ctx context.Context, partition int, table store.Table, visit func(string, []byte) error) error {
	return s.Writer.Scan(ctx, partition, table, func(key string, value []byte) error {
		s.read()
		return visit(key, value)
	})
}

func TestALongLoadIsNotStuck(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	p := r.beginning()
	_, stop := r.start(memory)
	r.settle(memory)
	stop()
	var env service.Env
	started := make(chan struct{})
	env, _ = r.start(slow{memory, func() {
		<-started
		r.ahead.Add(int64(service.StuckAfter / 2))
		if err := env.Health.Alive(); err != nil {
			t.Error(err)
		}
	}})
	close(started)
	r.ending(p)
	r.settle(memory)
	if took := time.Duration(r.ahead.Load()); took < 2*service.StuckAfter {
		t.Errorf("the load took only %s", took)
	}
}
