package main

import (
	"bufio"
	"context"
	"io"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestAdvisesOncePerIncidentWhenOnlyTheNewRevisionFails(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	must(err)
	s.Start()
	defer s.Shutdown()
	s.ReadyForConnections(time.Minute)
	conn, err := nats.Connect(s.ClientURL())
	must(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	must(err)
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"crashfeed.events.>"}})
	must(err)

	publish := func(kind event.Type, name, tenant string, onlyNew bool) {
		incident := &event.Incident{ID: name, About: event.About{Namespace: "shop", Workload: event.Ref{Name: name}, Cause: event.OOMKilled}}
		incident.Labels = map[string]string{"tenant": tenant}
		incident.Evidence.Change = &event.Change{Revision: "42", OnlyNewRevisionFailing: onlyNew, Undo: "undo " + name}
		data, err := event.Event{ID: name + kind.Kind(), Type: kind, Incident: incident}.MarshalJSON()
		must(err)
		_, err = js.Publish(ctx, "crashfeed.events.prod.shop."+kind.Kind()+".0", data)
		must(err)
	}
	publish(event.TypeOpened, "cart", "acme", false)
	publish(event.TypeOpened, "billing", "globex", true)
	publish(event.TypeOpened, "web", "acme", true)
	publish(event.TypeUpdated, "web", "acme", true)
	publish(event.TypeUpdated, "cart", "acme", true)

	printed, out := io.Pipe()
	go func() { out.CloseWithError(run(ctx, s.ClientURL(), "acme", out)) }()
	lines := bufio.NewScanner(printed)
	for _, want := range []string{"shop/web: only revision 42 fails (OOMKilled): undo web", "shop/cart: only revision 42 fails (OOMKilled): undo cart"} {
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("got %q (%v), want %q", lines.Text(), lines.Err(), want)
		}
	}
	cancel()
	if lines.Scan() || lines.Err() != nil {
		t.Errorf("got %q (%v), want a clean end", lines.Text(), lines.Err())
	}
}
