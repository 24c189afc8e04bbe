package ledger

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *Ledger {
	t.Parallel()
	l, err := Open(t.Context(), bustest.New(t, 2))
	must(t, err)
	return l
}

func silence() client.Silence {
	return client.Silence{Match: client.Matcher{Namespaces: []string{"shop"}}, Author: "ops", ExpiresAt: time.Now().Add(time.Hour)}
}

func TestASilenceIsListedAfterItsEndButNotForEver(t *testing.T) {
	l, ctx := open(t), t.Context()
	must(t, l.silences.Put(ctx, "old", &storedSilence{ID: "old", ExpiresAt: time.Now().Add(-keepExpired - time.Hour)}))
	added, err := l.AddSilence(ctx, silence())
	must(t, err)
	if !added.Active(time.Now()) {
		t.Errorf("%+v is not in force", added)
	}
	_, err = l.ExpireSilence(ctx, added.ID, "ops")
	must(t, err)
	all, err := l.Silences(ctx)
	if err != nil || len(all) != 1 || all[0].ID != added.ID || all[0].Active(time.Now()) {
		t.Errorf("silences = %+v, %v", all, err)
	}
}

func TestABadSilenceIsRefusedByField(t *testing.T) {
	l := open(t)
	for want, spoil := range map[string]func(*client.Silence){
		"match is empty":    func(s *client.Silence) { s.Match = client.Matcher{} },
		"match.labels":      func(s *client.Silence) { s.Match.Labels = "a in b" },
		"author":            func(s *client.Silence) { s.Author = " " },
		"comment":           func(s *client.Silence) { s.Comment = strings.Repeat("x", maxCommentBytes+1) },
		"not in the future": func(s *client.Silence) { s.ExpiresAt = time.Time{} },
		"365 days":          func(s *client.Silence) { s.ExpiresAt = time.Now().Add(400 * day) },
	} {
		s := silence()
		spoil(&s)
		if _, err := l.AddSilence(t.Context(), s); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDeadLettersAreKeptOncePerSinkAndEvent(t *testing.T) {
	l, ctx := open(t), t.Context()
	e := event.Event{ID: "e", Type: event.TypeOpened, Incident: &event.Incident{ID: "i"}}
	for _, sink := range []string{"a", "a", "b"} {
		must(t, l.AddDeadLetter(ctx, Letter{Sink: sink, Event: e}))
	}
	for _, id := range []string{"nothing", "*", ">", "a b", ""} {
		if err := errors.Join(l.DropDeadLetter(ctx, id, "ops"), l.ResendDeadLetter(ctx, id, "ops")); !errors.Is(err, ErrNotFound) {
			t.Errorf("%q: got %v", id, err)
		}
	}
	must(t, l.DropDeadLetter(ctx, DeadLetterID("b", "e"), "ops"))
	must(t, l.ResendDeadLetter(ctx, DeadLetterID("a", "e"), "ops"))
	all, err := l.DeadLetters(ctx)
	must(t, err)
	if n, _ := l.CountDeadLetters(ctx); n != 1 || len(all) != 1 || !all[0].Resending || all[0].Event.Incident.ID != "i" {
		t.Errorf("%d dead letters: %+v", n, all)
	}
}

func TestANewerRecordIsNeitherReadNorOverwritten(t *testing.T) {
	l, ctx := open(t), t.Context()
	_, err := l.silences.kv.Put(ctx, "future", []byte{silenceKind.Version + 1, '{', '}'})
	must(t, err)
	if all, err := l.Silences(ctx); err != nil || len(all) != 0 {
		t.Errorf("silences = %+v, %v", all, err)
	}
	if _, err := l.ExpireSilence(ctx, "future", "ops"); !errors.Is(err, record.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestACrashLoopDoesNotPushOutTheAnnouncement(t *testing.T) {
	l := open(t)
	note := func(incident string, kind event.Type) {
		must(t, l.NoteDelivery(client.Delivery{Sink: "a", IncidentID: incident, EventType: kind}))
	}
	note("i", event.TypeOpened)
	note("other", event.TypeOpened)
	for range 2 * maxDeliveriesPerSubject {
		note("i", event.TypeCrash)
	}
	_, err := l.js.Publish(t.Context(), deliveriesPrefix+"last.a.opened", nil)
	must(t, err)
	all, err := l.Deliveries(t.Context(), "i")
	if err != nil || len(all) != maxDeliveriesPerSubject+1 || all[0].EventType != event.TypeOpened {
		t.Errorf("deliveries = %+v, %v", all, err)
	}
	if all, err := l.Deliveries(t.Context(), "*"); err != nil || len(all) != 0 {
		t.Errorf("a wildcard gave %+v, %v", all, err)
	}
}

func TestTheBacklogCountsUnreadEventsButNoRemovedSink(t *testing.T) {
	l, ctx := open(t), t.Context()
	for range 5 {
		_, err := l.js.Publish(ctx, "crashfeed.events.c.n.opened.0", nil)
		must(t, err)
	}
	events, err := l.js.Stream(ctx, bus.EventsStream)
	must(t, err)
	must(t, l.Cursors.Put(ctx, SinkLists+".home", &Cursor{Sinks: []string{"kept"}}))
	for _, sink := range []string{"kept", "removed"} {
		must(t, l.Cursors.Put(ctx, sink, &Cursor{
			Sink: sink, Lanes: 1, Stream: events.CachedInfo().Created, Read: 3, Waiting: 1, Oldest: time.Now().Add(-time.Hour),
		}))
	}
	all, err := l.Backlog(ctx)
	if err != nil || len(all) != 1 || all[0].Pending != 3 || all[0].LagSeconds < 3600 {
		t.Errorf("backlog = %+v, %v", all, err)
	}
}

// laggingBucket ends a watch's list before its first key, as a replica does that is still catching up.
type laggingBucket struct{ jetstream.KeyValue }

type laggingWatch struct {
	jetstream.KeyWatcher
	updates chan jetstream.KeyValueEntry
}

func (w laggingWatch) Updates() <-chan jetstream.KeyValueEntry { return w.updates }

func (b laggingBucket) WatchFiltered(ctx context.Context, keys []string, options ...jetstream.WatchOpt) (jetstream.KeyWatcher, error) {
	watcher, err := b.KeyValue.WatchFiltered(ctx, keys, options...)
	if err != nil {
		return nil, err
	}
	updates := make(chan jetstream.KeyValueEntry)
	go func() {
		defer close(updates)
		updates <- nil
		for entry := range watcher.Updates() {
			if entry != nil {
				updates <- entry
			}
		}
	}()
	return laggingWatch{watcher, updates}, nil
}

func TestAListFromALaggingReplicaIsWhole(t *testing.T) {
	cursors := open(t).Cursors
	for _, key := range []string{"hook.8.0", "hook.8.1", "hook.8.2", "other.1.0"} {
		must(t, cursors.Put(t.Context(), key, &Cursor{}))
	}
	must(t, cursors.kv.Delete(t.Context(), "hook.8.2"))
	cursors.kv = laggingBucket{cursors.kv}
	entries, err := cursors.Entries(t.Context(), "hook.>", "absent.>")
	must(t, err)
	if len(entries) != 2 {
		t.Errorf("got %+v, want the two that are left", entries)
	}
}

func TestPutUnlessKeepsOnlyWhatItIsToldTo(t *testing.T) {
	l, ctx := open(t), t.Context()
	for _, step := range []struct{ put, want uint64 }{{5, 5}, {3, 5}, {7, 7}} {
		must(t, l.Cursors.PutUnless(ctx, "key", &Cursor{Done: step.put}, func(stored *Cursor) bool { return stored.Done > step.put }))
		stored, _, err := l.Cursors.get(ctx, "key")
		if must(t, err); stored.Done != step.want {
			t.Errorf("after %d it holds %d, want %d", step.put, stored.Done, step.want)
		}
	}
}
