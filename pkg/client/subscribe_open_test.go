package client

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func version(id string, n int, kind event.Type) event.Event {
	e := incident(fmt.Sprint(id, n), "shop", kind, event.OOMKilled, event.Critical)
	e.Incident.ID, e.Incident.Version, e.Incident.State = id, n, event.Open
	if kind == event.TypeResolved {
		e.Incident.State = event.Resolved
	}
	return e
}

// list puts events in the bucket of open incidents.
func (f testStream) list(events ...event.Event) {
	f.Helper()
	bucket, err := f.js.CreateOrUpdateKeyValue(f.Context(), jetstream.KeyValueConfig{Bucket: incidentsBucket})
	must(f.T, err)
	for _, e := range events {
		data, err := e.MarshalJSON()
		must(f.T, err)
		_, err = bucket.Put(f.Context(), "3."+e.Incident.ID, data)
		must(f.T, err)
	}
}

func TestOpenFirstCorrectsABucketThatIsBehind(t *testing.T) {
	t.Parallel()
	f := newTestStream(t)
	elsewhere := version("elsewhere", 1, event.TypeOpened)
	elsewhere.Incident.Namespace = "data"
	f.list(version("a", 4, event.TypeUpdated), version("b", 1, event.TypeOpened), version("over", 1, event.TypeOpened), elsewhere)
	f.publish(version("b", 2, event.TypeUpdated), version("c", 1, event.TypeOpened), version("over", 2, event.TypeResolved))

	var failed atomic.Bool
	s := Subscription{OpenFirst: true, Namespaces: []string{"shop"}}
	seen, stop := f.subscribe(s, func(context.Context, event.Event) error {
		if !failed.Swap(true) {
			f.publish(version("b", 3, event.TypeResolved))
			return errors.New("not now")
		}
		return nil
	})
	f.expect(seen, "a4", "a4", "b2", "c1", "b3")
	stop()
	f.publish(version("c", 2, event.TypeUpdated))
	seen, _ = f.subscribe(s, nil)
	f.expect(seen, "c2")
}

func TestOpenFirstKeepsItsPlaceWhenItIsCutShort(t *testing.T) {
	t.Parallel()
	f := newTestStream(t)
	f.list(version("a", 1, event.TypeOpened), version("b", 1, event.TypeOpened), version("old", 1, event.TypeOpened))
	f.publish(version("b", 1, event.TypeOpened))
	seen, stop := f.subscribe(Subscription{OpenFirst: true}, func(ctx context.Context, _ event.Event) error {
		<-ctx.Done()
		return ctx.Err()
	})
	f.expect(seen, "a1")
	stop()

	// The bucket is now ahead of the subscription's place.
	ahead := []event.Event{version("b", 2, event.TypeUpdated), version("old", 2, event.TypeUpdated), version("new", 1, event.TypeOpened)}
	f.publish(ahead...)
	f.list(ahead...)
	seen, _ = f.subscribe(Subscription{OpenFirst: true}, nil)
	f.expect(seen, "a1", "b1", "b2", "old2", "new1")
}

func TestOneWorkerOfAGroupHandsOverWhatIsOpen(t *testing.T) {
	t.Parallel()
	f := newTestStream(t)
	f.list(version("a", 1, event.TypeOpened))
	handled, proceed := make(chan string, 10), make(chan struct{})
	for range 3 {
		f.subscribe(Subscription{OpenFirst: true}, func(ctx context.Context, e event.Event) error {
			handled <- e.ID
			select {
			case <-proceed:
			case <-ctx.Done():
			}
			return nil
		})
	}
	f.expect(handled, "a1")
	f.publish(version("a", 2, event.TypeResolved))
	close(proceed)
	f.expect(handled, "a2")
}

func TestOpenFirstRefusesWhatWouldLeaveAGap(t *testing.T) {
	for _, s := range []Subscription{{Since: time.Unix(1, 0)}, {Types: []event.Type{event.TypeOpened, event.TypeResolved}}} {
		if s.Name, s.OpenFirst = "bot", true; s.validate() == nil {
			t.Errorf("%+v is valid", s)
		}
	}
}
