package worker

import (
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestANewestEventStaysUntilAWhileAfterItsIncident(t *testing.T) {
	eventOf := func(id string, kind event.Type) event.Event {
		return event.Event{Type: kind, Incident: &event.Incident{ID: id}}
	}
	w := &worker{dropNewest: map[string]time.Time{}, loadedNewest: []string{"open before the load", "ended before the load"}}
	w.reconcileNewest([]event.Event{eventOf("open before the load", event.TypeOpened)})
	w.notePublished(eventOf("open", event.TypeOpened), true)
	w.notePublished(eventOf("ended", event.TypeResolved), true)
	deletedAfter := func(wait time.Duration) (ids []string) {
		w.expireNewest(time.Now().Add(wait))
		for _, write := range w.stale {
			ids = append(ids, write.Key)
		}
		slices.Sort(ids)
		return ids
	}
	if got := deletedAfter(keepResolved / 2); len(got) > 0 {
		t.Errorf("deleted %q while NATS may not have synced", got)
	}
	if got, want := deletedAfter(100*keepResolved), []string{"ended", "ended before the load"}; !slices.Equal(got, want) || len(w.dropNewest) > 0 {
		t.Errorf("deleted %q and remembers %d, want %q and none", got, len(w.dropNewest), want)
	}
}
