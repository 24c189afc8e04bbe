package deliver

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/cursor"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// keepList is how long the list of open incidents stays in memory for the next lane.
const keepList = 10 * time.Second

// openList lets lanes share one reading of the open incidents.
type openList struct {
	mu      sync.Mutex
	list    route.Listing
	begunAt time.Time
}

// openIncidents returns a list that was begun no earlier than that time. The caller must not change it.
func (s *Service) openIncidents(ctx context.Context, notBefore time.Time) (route.Listing, error) {
	o := &s.open
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.begunAt.After(notBefore) {
		return o.list, nil
	}
	begunAt := time.Now()
	list, err := s.listOpen(ctx)
	if err != nil {
		return list, fmt.Errorf("list the open incidents: %w", err)
	}
	o.list, o.begunAt = list, begunAt
	time.AfterFunc(keepList, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.begunAt.Equal(begunAt) {
			o.list, o.begunAt = route.Listing{}, time.Time{}
		}
	})
	return list, nil
}

func (s *Service) listOpen(ctx context.Context) (list route.Listing, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	b := s.stream.Bus
	wholeBefore, err := b.ListsAllIncidents(ctx)
	if err != nil {
		return list, err
	}
	var readable bool
	if list.Open, readable, err = s.readOpen(ctx); err != nil {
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

// readOpen also reports whether every entry could be read.
func (s *Service) readOpen(ctx context.Context) (open []route.Item, readable bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher, err := s.incidents.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return nil, false, err
	}
	listed, readable := false, true
	// The channel closes when ctx ends, and must be read until then.
	for entry := range watcher.Updates() {
		if entry == nil || listed {
			listed = true
			cancel()
			continue
		}
		item := route.Item{At: entry.Created()}
		partition, _, _ := strings.Cut(entry.Key(), ".")
		item.Partition, _ = strconv.Atoi(partition)
		if cursor.Decode(entry.Value(), &item.Event) != nil || item.Event.Incident == nil {
			readable = false
		} else if item.Event.Type != event.TypeResolved {
			open = append(open, item)
		}
	}
	if !listed {
		return nil, false, errors.New("the list was cut short")
	}
	return open, readable, nil
}
