package emitter_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

// bodies returns a URL, and what is posted to it.
func bodies(t *testing.T) (url string, posted <-chan string) {
	all := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		all <- string(body)
	}))
	t.Cleanup(server.Close)
	return server.URL, all
}

func TestAWebhookIsNotPostedAnotherTenantsText(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	url, posted := bodies(t)
	r.start(sinks(fmt.Sprintf(`{name: acme, type: webhook, url: %q, match: {labels: "tenant=acme"}}`, url)))
	r.publish(ev.Opened("a", ev.Tenants("globex", "acme")))
	if body := <-posted; strings.Contains(body, "globex") || !strings.Contains(body, "acme's secret") {
		t.Errorf("posted %s", body)
	}
}

func TestADemoIsMarkedAndSendsNoHeartbeat(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	url, posted := bodies(t)
	var demoPings, realPings atomic.Int32
	heartbeat := func(pings *atomic.Int32) string {
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { pings.Add(1) }))
		t.Cleanup(server.Close)
		return fmt.Sprintf("heartbeat: {url: %q, every: 1s}", server.URL)
	}
	r.start(heartbeat(&demoPings), func(c *emitter.Config, _ *service.Env) { c.Demo, c.WebhookURL = true, url })
	r.publish(ev.Opened("a"))
	if body := <-posted; !strings.Contains(body, `"demo":true`) {
		t.Errorf("posted %s", body)
	}
	r.start(heartbeat(&realPings))
	eventually(t, "a real emitter's pings", func() bool {
		for p := range partitions {
			must(t, r.bus.PublishPulse(bus.Pulse{Partition: p}))
		}
		return realPings.Load() > 1
	})
	if demoPings.Load() > 0 {
		t.Error("the demo sent a heartbeat")
	}
}

func TestASilenceHoldsForTheVeryNextEvent(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	r.start(sinks(h.sink("ops")))
	for i := range 50 {
		name := fmt.Sprint("w", i)
		_, err := r.ledger.AddSilence(t.Context(), client.Silence{
			Match: client.Matcher{Workloads: []string{name}}, Author: "ops", ExpiresAt: time.Now().Add(time.Hour),
		})
		must(t, err)
		r.publish(ev.Opened(name))
	}
	r.publish(ev.Opened("loud"))
	r.awaitOutcome("w49", client.Silenced)
	h.expect("loud-1")
}

// blindToSilences never tells a watch of a new silence, which is the worst that a watch can be behind.
type blindToSilences struct{ jetstream.JetStream }

type unwatched struct{ jetstream.KeyValue }

func (js blindToSilences) KeyValue(ctx context.Context, bucket string) (jetstream.KeyValue, error) {
	kv, err := js.JetStream.KeyValue(ctx, bucket)
	if bucket == "SILENCES" && err == nil {
		kv = unwatched{kv}
	}
	return kv, err
}

func (kv unwatched) WatchFiltered(ctx context.Context, _ []string, options ...jetstream.WatchOpt) (jetstream.KeyWatcher, error) {
	return kv.KeyValue.WatchFiltered(ctx, []string{"none"}, options...)
}

func TestOneProcessAsksForSilencesOnlyAfterItWroteOne(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	own := r.server.ConnectInProcess(partitions)
	books, err := ledger.Open(t.Context(), own)
	must(t, err)
	own.JS = blindToSilences{own.JS}
	r.start(sinks(h.sink("ops")), func(_ *emitter.Config, env *service.Env) { env.Bus = own })
	silence := func(books *ledger.Ledger, workload string) {
		_, err := books.AddSilence(t.Context(), client.Silence{
			Match: client.Matcher{Workloads: []string{workload}}, Author: "ops", ExpiresAt: time.Now().Add(time.Hour),
		})
		must(t, err)
	}
	r.publish(ev.Opened("a"))
	h.expect("a-1")
	silence(books, "b")
	r.publish(ev.Opened("b"))
	r.awaitOutcome("b", client.Silenced)
	// Only a request could find this one, which came by another connection.
	silence(r.ledger, "c")
	r.publish(ev.Opened("c"))
	h.expect("a-1", "c-1")
}

func TestEventsThatReuseLostSequencesAreNotSkipped(t *testing.T) {
	t.Parallel()
	for _, lost := range []uint64{2, 50} {
		r, h := newRig(t), newHook(t)
		first := r.start(sinks(h.sink("ops")))
		r.publish(ev.Opened("a"))
		h.expect("a-1")
		first.stop()
		// As if the cursor had outlasted the events that it had passed.
		_, err := r.ledger.Cursors.Change(t.Context(), "ops.1.0", func(c *ledger.Cursor) { c.Done, c.Read = c.Done+lost, c.Read+lost })
		must(t, err)
		r.publish(ev.Resolved("a", 2), ev.Opened("b"), ev.Opened("c"))
		r.start(sinks(h.sink("ops")))
		h.expect("a-1", "a-2", "b-1", "c-1")
	}
}

func TestAnOutcomeThatCannotBeRecordedIsAStuckTask(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	var ahead atomic.Int64
	running := r.start(sinks(h.sink("ops")), func(_ *emitter.Config, env *service.Env) {
		env.Health.Clock = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	told, err := r.bus.JS.Stream(t.Context(), "KV_TOLD")
	must(t, err)
	must(t, r.bus.JS.DeleteStream(t.Context(), "KV_TOLD"))
	r.publish(ev.Opened("a"), ev.Resolved("a", 2))
	eventually(t, "the emitter to be unready", func() bool { return running.env.Health.Ready() != nil })
	ahead.Store(int64(service.StuckAfter))
	if running.metric(t, "crashfeed_stuck_tasks") == 0 {
		t.Error("no task is stuck")
	}
	h.expect("a-1")
	_, err = r.bus.JS.CreateStream(t.Context(), told.CachedInfo().Config)
	must(t, err)
	h.expect("a-1", "a-2")
	eventually(t, "no task to be stuck", func() bool { return running.metric(t, "crashfeed_stuck_tasks") == 0 })
}
