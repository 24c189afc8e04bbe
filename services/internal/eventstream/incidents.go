package eventstream

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const listTimeout = time.Minute

// Listed is the latest event of an open incident, with the time at which it was put in the bucket.
type Listed struct {
	Event     event.Event
	Partition int
	At        time.Time
}

// ListIncidents reports each open incident in the bucket INCIDENTS, and each entry that it cannot read.
// If it returns an error, the list was not whole.
func ListIncidents(ctx context.Context, bucket jetstream.KeyValue, found func(Listed), unreadable func(key string, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	watcher, err := bucket.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return err
	}
	whole := false
	// The channel closes once ctx has ended, and must be drained until then.
	for entry := range watcher.Updates() {
		if whole = whole || entry == nil; whole {
			cancel()
		} else if listed, err := decodeListed(entry); err != nil {
			unreadable(entry.Key(), err)
		} else if listed.Event.Incident.State == event.Open {
			found(listed)
		}
	}
	if !whole {
		return errors.New("the list was cut short")
	}
	return nil
}

func decodeListed(entry jetstream.KeyValueEntry) (Listed, error) {
	prefix, _, _ := strings.Cut(entry.Key(), ".")
	partition, keyErr := strconv.Atoi(prefix)
	e, err := Decode(entry.Value())
	if err == nil && (e.Incident == nil || e.Incident.State != event.Open && e.Incident.State != event.Resolved) {
		err = errors.New("it holds no incident in a known state")
	}
	return Listed{e, partition, entry.Created()}, errors.Join(keyErr, err)
}

// FollowIncidents gives found the open incidents, and then each change in one, until ctx ends or the watch breaks.
// It passes on together those that have come meanwhile.
func FollowIncidents(ctx context.Context, bucket jetstream.KeyValue, found func([]Listed) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher, err := bucket.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return err
	}
	const maxBatch = 256
	var batch []Listed
	// The channel closes once ctx has ended, and must be drained until then.
	for entry := range watcher.Updates() {
		if entry != nil {
			if listed, err := decodeListed(entry); err == nil && listed.Event.Incident.State == event.Open {
				batch = append(batch, listed)
			}
		}
		if err == nil && len(batch) > 0 && (len(watcher.Updates()) == 0 || len(batch) >= maxBatch) {
			if err, batch = found(batch), nil; err != nil {
				cancel()
			}
		}
	}
	return err
}
