package deliver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
)

// keepList is how long the list of open incidents stays in memory for the next lane.
const keepList = 10 * time.Second

// watchLife is how long one watch on the open incidents lasts.
const watchLife = 5 * time.Minute

// openList lets lanes share one reading of the open incidents.
type openList struct {
	mu      sync.Mutex
	list    route.Listing
	begunAt time.Time
	// allEvents is true if the list has the event of every incident.
	allEvents bool
}

// openIncidents returns a list that was begun no earlier than that time. The caller must not change it.
// Unless all are asked for, it has only the events that a lane lacked which was running by then. That is seldom any.
func (s *Service) openIncidents(ctx context.Context, notBefore time.Time, allEvents bool) (route.Listing, error) {
	o := &s.open
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.begunAt.After(notBefore) && (o.allEvents || !allEvents) {
		return o.list, nil
	}
	begunAt := time.Now()
	list, err := s.listOpen(ctx, func(open eventstream.Listed) bool { return allEvents || s.subscriptions.anyLacks(open) })
	if err != nil {
		return list, fmt.Errorf("list the open incidents: %w", err)
	}
	o.list, o.begunAt, o.allEvents = list, begunAt, allEvents
	time.AfterFunc(keepList, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.begunAt.Equal(begunAt) {
			o.list, o.begunAt = route.Listing{}, time.Time{}
		}
	})
	return list, nil
}

func (n *subscriptions) anyLacks(listed eventstream.Listed) (lacks bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for l := range n.lanes {
		if l.locked(func() { lacks = l.owns(listed.Partition) && l.router.Lacks(listed.Event) }); lacks {
			break
		}
	}
	return lacks
}

func (s *Service) listOpen(ctx context.Context, keep func(eventstream.Listed) bool) (list route.Listing, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	b := s.stream.Bus
	wholeBefore, err := b.ListsAllIncidents(ctx)
	if err != nil {
		return list, err
	}
	readable := true
	list.IDs = map[string]bool{}
	err = eventstream.ListIncidents(ctx, s.incidents, func(open eventstream.Listed) {
		if list.IDs[open.Event.Incident.ID] = true; keep(open) {
			list.Open = append(list.Open, route.Item{Event: open.Event, Partition: open.Partition, At: open.At})
		}
	}, func(string, error) { readable = false })
	if err != nil {
		return list, err
	}
	wholeAfter, sizeErr := b.ListsAllIncidents(ctx)
	bucket, bucketErr := b.JS.Stream(ctx, "KV_"+bus.IncidentsBucket)
	events, eventsErr := b.JS.Stream(ctx, bus.EventsStream)
	if err := errors.Join(sizeErr, bucketErr, eventsErr); err != nil {
		return list, err
	}
	if list.FirstSeq = max(events.CachedInfo().State.FirstSeq, 1); wholeBefore && wholeAfter && readable {
		list.WholeSince = bucket.CachedInfo().Created
	}
	return list, nil
}

// followStandings tells the router how open incidents stand between their events.
func (l *lane) followStandings(ctx context.Context) {
	refresh := func(batch []eventstream.Listed) error {
		batch = slices.DeleteFunc(batch, func(open eventstream.Listed) bool {
			return open.Event.Incident.AsOf.IsZero() || !l.owns(open.Partition)
		})
		if len(batch) == 0 {
			return nil
		}
		// The router knows an incident only once it has been offered its event.
		if err := l.reader.AwaitEnd(ctx); err != nil {
			return err
		}
		l.update(func(now time.Time) {
			for _, open := range batch {
				l.router.Refresh(open.Event, now)
			}
		})
		return nil
	}
	await.Every(ctx, reconnectPoll, func() {
		// A watch says nothing when its bucket is made anew, so none is kept for long.
		watching, cancel := context.WithTimeout(ctx, watchLife)
		defer cancel()
		if err := eventstream.FollowIncidents(watching, l.incidents, refresh); err != nil {
			l.log.Debug("could not follow the open incidents", "sink", l.Config.Name, "error", err)
		}
	})
}
