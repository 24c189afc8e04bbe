package client

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type testStream struct {
	*testing.T
	conn *nats.Conn
	js   jetstream.JetStream
}

func newTestStream(t *testing.T) testStream {
	t.Helper()
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(patience) {
		t.Fatal("NATS did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(s))
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"crashfeed.events.>"}})
	must(t, err)
	return testStream{t, conn, js}
}

func incident(id, namespace string, kind event.Type, cause event.Cause, severity event.Severity) event.Event {
	about := event.About{Cluster: "prod", Namespace: namespace, Workload: event.Ref{Kind: "Deployment", Name: "web"}, Cause: cause}
	return event.Event{ID: id, Type: kind, Time: time.Unix(1e9, 0), Incident: &event.Incident{About: about, Severity: severity}}
}

func opened(id string) event.Event {
	return incident(id, "shop", event.TypeOpened, event.OOMKilled, event.Critical)
}

func (f testStream) publish(events ...event.Event) {
	f.Helper()
	for _, e := range events {
		data, err := e.MarshalJSON()
		must(f.T, err)
		_, err = f.js.Publish(f.Context(), "crashfeed.events.prod."+e.About().Namespace+"."+e.Type.Kind()+".3", data)
		must(f.T, err)
	}
}

// subscribe reports the id of each event before handle, which may be nil, gets it.
func (f testStream) subscribe(s Subscription, handle Handler) (seen chan string, stop func()) {
	s.Name, s.RetryDelay, s.Log = "bot", time.Millisecond, slog.New(slog.DiscardHandler)
	ctx, cancel := context.WithCancel(f.Context())
	seen = make(chan string, 100)
	var running sync.WaitGroup
	running.Go(func() {
		err := Subscribe(ctx, f.conn, s, func(ctx context.Context, e event.Event) error {
			if seen <- e.ID; handle == nil {
				return nil
			}
			return handle(ctx, e)
		})
		if err != nil {
			f.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	f.Cleanup(stop)
	return seen, stop
}

func (f testStream) expect(seen chan string, ids ...string) {
	f.Helper()
	for _, want := range ids {
		select {
		case got := <-seen:
			if got != want {
				f.Fatalf("got event %s, want %s of %q", got, want, ids)
			}
		case <-time.After(patience):
			f.Fatalf("event %s of %q never came", want, ids)
		}
	}
}

func (f testStream) awaitConsumer() {
	f.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); pause(f.Context(), 5*time.Millisecond) {
		if _, err := f.js.Consumer(f.Context(), "EVENTS", "subscriber-bot"); err == nil {
			return
		}
	}
	f.Fatal("no consumer was made")
}

var fromTheStart = Subscription{Since: time.Unix(1, 0)}

func TestSubscriptionStartsNowAndKeepsItsPlace(t *testing.T) {
	f := newTestStream(t)
	f.publish(opened("old"))
	seen, stop := f.subscribe(Subscription{}, nil)
	f.awaitConsumer()
	f.publish(opened("a"))
	f.expect(seen, "a")
	stop()
	seen, _ = f.subscribe(fromTheStart, nil)
	f.publish(opened("b"))
	f.expect(seen, "b")
}

func TestAFailedEventIsRetriedBeforeTheNext(t *testing.T) {
	f := newTestStream(t)
	f.publish(opened("a"), opened("b"))
	failures := 2
	seen, _ := f.subscribe(fromTheStart, func(context.Context, event.Event) error {
		if failures--; failures >= 0 {
			return errors.New("not now")
		}
		return nil
	})
	f.expect(seen, "a", "a", "a", "b")
}

func TestFiltersAndWhatIsNoEventAreSkipped(t *testing.T) {
	f := newTestStream(t)
	for _, data := range []string{"", "\xff", "null", `{"specversion":"1.0","id":"x","type":"crashfeed.later.v9","data":{}}`} {
		_, err := f.js.Publish(t.Context(), "crashfeed.events.prod.shop.opened.0", []byte(data))
		must(t, err)
	}
	grown := incident("grown", "shop", event.TypeResolved, event.Evicted, event.Warning)
	grown.Incident.Causes = []event.Cause{event.Evicted, event.OOMKilled}
	f.publish(
		incident("namespace", "bank", event.TypeOpened, event.OOMKilled, event.Critical),
		incident("type", "shop", event.TypeUpdated, event.OOMKilled, event.Critical),
		incident("cause", "shop", event.TypeOpened, event.Evicted, event.Critical),
		incident("severity", "shop", event.TypeOpened, event.OOMKilled, event.Info),
		opened("a"), grown,
	)
	seen, _ := f.subscribe(Subscription{
		Since: fromTheStart.Since, Clusters: []string{"prod"}, Namespaces: []string{"shop", "shop"},
		Types: []event.Type{event.TypeOpened, event.TypeResolved}, Causes: []event.Cause{event.OOMKilled}, MinSeverity: event.Warning,
	}, nil)
	f.expect(seen, "a", "grown")
}

func TestAGroupSharesTheWorkAndTakesOverWhatAWorkerLeft(t *testing.T) {
	f := newTestStream(t)
	group := Subscription{Since: fromTheStart.Since, InFlight: 2}
	f.publish(opened("slow"), opened("a"), opened("b"))
	first, stopFirst := f.subscribe(group, func(ctx context.Context, _ event.Event) error { <-ctx.Done(); return ctx.Err() })
	f.expect(first, "slow")
	second, _ := f.subscribe(group, nil)
	f.expect(second, "a", "b")
	stopFirst()
	f.expect(second, "slow")
}

func TestALostConsumerIsMadeAgainWithoutAGap(t *testing.T) {
	f := newTestStream(t)
	seen, _ := f.subscribe(Subscription{}, nil)
	f.awaitConsumer()
	must(t, f.js.DeleteConsumer(t.Context(), "EVENTS", "subscriber-bot"))
	f.publish(opened("a"))
	f.expect(seen, "a")
}

func TestARecreatedStreamIsReadFromItsStart(t *testing.T) {
	f := newTestStream(t)
	f.publish(opened("a"), opened("b"))
	seen, _ := f.subscribe(fromTheStart, nil)
	f.expect(seen, "a", "b")
	must(t, f.js.DeleteStream(t.Context(), "EVENTS"))
	_, err := f.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"crashfeed.events.>"}})
	must(t, err)
	f.publish(opened("c"), opened("d"), opened("e"))
	f.expect(seen, "c", "d", "e")
}

func TestBadSubscriptionsAreRefused(t *testing.T) {
	for want, s := range map[string]Subscription{
		`"" is no name`:     {},
		`"ci-*" is no name`: {Name: "a", Namespaces: []string{"ci-*"}},
		`type "opened"`:     {Name: "a", Types: []event.Type{"opened"}},
		`severity "high"`:   {Name: "a", MinSeverity: "high"},
	} {
		if err := Subscribe(t.Context(), nil, s, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSubscriptionByLabelsGetsOnlyItsOwnPods(t *testing.T) {
	f := newTestStream(t)
	part := func(tenant string, cause event.Cause) event.Part {
		return event.Part{Labels: map[string]string{"tenant": tenant}, Cause: cause, Causes: []event.Cause{cause}, Summary: tenant + " fails"}
	}
	shared := func(id string, parts ...event.Part) event.Event {
		e := opened(id)
		e.Incident.Summary, e.Incident.Causes, e.Incident.Parts = "globex fails", []event.Cause{event.OOMKilled, event.AbnormalExit}, parts
		return e
	}
	f.publish(opened("unlabelled"),
		shared("another's cause", part("globex", event.OOMKilled), part("acme", event.AbnormalExit)),
		shared("its own", part("globex", event.OOMKilled), part("acme", event.OOMKilled)))
	subscription := fromTheStart
	subscription.Labels, subscription.Causes = map[string]string{"tenant": "acme"}, []event.Cause{event.OOMKilled}
	texts := make(chan string, 3)
	seen, _ := f.subscribe(subscription, func(_ context.Context, e event.Event) error {
		data, err := e.MarshalJSON()
		texts <- string(data)
		return err
	})
	f.expect(seen, "its own")
	if text := <-texts; strings.Contains(text, "globex") || !strings.Contains(text, "acme fails") {
		t.Errorf("got %s", text)
	}
}
