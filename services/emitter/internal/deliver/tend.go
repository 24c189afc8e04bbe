package deliver

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/feed"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

const (
	// secondLook finds an incident that was published before a new sink's cursor and listed after the first look.
	secondLook = 30 * time.Second
	tendEvery  = time.Hour
)

// tend takes on the incidents that were open before the sink existed, and removes what ended long ago.
func (l *lane) tend(ctx context.Context) {
	// What was listed before this moment has been read once the lane is current, unless it precedes the cursor.
	listedBy := time.Now()
	select {
	case <-ctx.Done():
		return
	case <-l.caughtUp:
	}
	for looks := 0; ; {
		wait := requestTimeout
		if err := errors.Join(l.resumeResends(ctx), l.reconcile(ctx, listedBy), l.forget(ctx)); err != nil {
			l.log.Debug("could not compare with the open incidents", "sink", l.Config.Name, "error", err)
		} else if looks++; looks == 1 {
			wait = secondLook
		} else {
			wait = tendEvery
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
			listedBy = time.Now().Add(-secondLook / 3)
		}
	}
}

func (l *lane) reconcile(ctx context.Context, listedBy time.Time) error {
	open, err := l.openIncidents(ctx)
	if err != nil {
		return err
	}
	// An incident that is taken from the list would overtake its own events, if those were yet to be read.
	reading, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := l.reader.AwaitEnd(reading); err != nil {
		return err
	}
	l.update(func(now time.Time) {
		if !l.current || l.router.Full() {
			err = errors.New("the sink is behind")
			return
		}
		l.router.Reconcile(open, listedBy, now)
	})
	return err
}

func (l *lane) openIncidents(ctx context.Context) ([]route.Item, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var keys []string
	for _, p := range l.id.Partitions(l.source.Bus.Partitions) {
		keys = append(keys, bus.IncidentKeys(p))
	}
	watcher, err := l.incidents.WatchFiltered(ctx, keys, jetstream.IgnoreDeletes())
	if err != nil {
		return nil, fmt.Errorf("list the open incidents: %w", err)
	}
	var open []route.Item
	listed := false
	// The channel closes when ctx ends, and must be read until then.
	for entry := range watcher.Updates() {
		if entry == nil {
			listed = true
			cancel()
			continue
		}
		item := route.Item{At: entry.Created()}
		partition, _, _ := strings.Cut(entry.Key(), ".")
		item.Partition, _ = strconv.Atoi(partition)
		if !listed && feed.Decode(entry.Value(), &item.Event) == nil && item.Event.Incident != nil && item.Event.Type != event.TypeResolved {
			open = append(open, item)
		}
	}
	if !listed {
		return nil, errors.New("list the open incidents: the list was cut short")
	}
	return open, nil
}

func (l *lane) forget(ctx context.Context) error {
	var gone []route.Told
	done := l.reader.Done()
	l.update(func(now time.Time) { gone = l.router.Forget(done, now) })
	for _, told := range gone {
		if err := l.told.Remove(ctx, toldKey(l.Config.Name, told)); err != nil {
			return err
		}
	}
	return nil
}
