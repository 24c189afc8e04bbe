package worker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// keepResolved is well past the two minutes that a nats-server may take to sync its disk.
const keepResolved = 10 * time.Minute

// newest is an incident's newest event, kept in store.Newest under the incident's id in case a power cut takes it from NATS.
type newest struct {
	Outgoing outgoing  `json:"outgoing"`
	At       time.Time `json:"at"`
}

// appendNewest adds the records for the outbox's incidents.
func (w *worker) appendNewest(writes []store.Write) ([]store.Write, error) {
	for id, out := range w.newestInOutbox() {
		value, err := newestKind.Encode(&newest{out, time.Now()})
		if err != nil {
			return nil, err
		}
		writes = append(writes, store.Write{Table: store.Newest, Key: id, Value: value})
	}
	return writes, nil
}

func (w *worker) newestInOutbox() map[string]outgoing {
	byIncident := map[string]outgoing{}
	for _, out := range w.outbox {
		if inc := out.Event.Incident; inc != nil {
			byIncident[inc.ID] = out
		}
	}
	return byIncident
}

// republishLost publishes again, in their order, the newest events that come after the end of the stream.
func (w *worker) republishLost(ctx context.Context, events *jetstream.StreamInfo, last lastEvent) error {
	published := w.progress.Serial - uint64(len(w.outbox))
	lost := map[string]outgoing{}
	err := w.Store.Scan(ctx, w.partition, store.Newest, func(id string, value []byte) error {
		w.readOne()
		w.loadedNewest = append(w.loadedNewest, id)
		if last.Serial >= published {
			return nil
		}
		// One that cannot be read is only a spare copy.
		if n, err := newestKind.Decode(value); err == nil && (last.Serial > 0 || !pastLimits(events, n.At)) {
			if serial := n.Outgoing.Origin.Serial; serial > last.Serial && serial <= published {
				lost[id] = n.Outgoing
			}
		}
		return nil
	})
	if err != nil {
		return storeFailed("read the newest events", err)
	}
	inOrder := slices.SortedFunc(maps.Values(lost), func(a, b outgoing) int { return cmp.Compare(a.Origin.Serial, b.Origin.Serial) })
	w.reportLost(len(inOrder))
	for _, out := range inOrder {
		if err := w.publish(ctx, out); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) reportLost(events int) {
	if events > 0 {
		w.log.Warn("NATS has lost events, so each incident's newest is published again", "incidents", events)
		w.Metrics.republished.Add(float64(events))
	}
}

// pastLimits reports whether the stream would by now have dropped an event of that time for its age or for room.
func pastLimits(events *jetstream.StreamInfo, at time.Time) bool {
	config, state := events.Config, events.State
	const clockSlack = time.Minute
	tooOld := config.MaxAge > 0 && time.Since(at) > config.MaxAge-clockSlack
	filled := config.MaxBytes > 0 && int64(state.Bytes) > config.MaxBytes/2 || config.MaxMsgs > 0 && int64(state.Msgs) >= config.MaxMsgs
	return tooOld || filled && state.FirstSeq > 1 && state.FirstTime.After(at.Add(-clockSlack))
}

// notePublished decides how long the record of an event is kept. Stored is false if the stream did not take it as new.
// Its serial is then in no message, which must not look like a loss.
func (w *worker) notePublished(ev event.Event, stored bool) {
	switch {
	case ev.Incident == nil:
	case !stored:
		w.dropNewest[ev.Incident.ID] = time.Time{}
	case ev.Type == event.TypeResolved:
		w.dropNewest[ev.Incident.ID] = time.Now().Add(keepResolved)
	default:
		delete(w.dropNewest, ev.Incident.ID)
	}
}

// reconcileNewest sets a time for the records that were loaded and whose incidents have ended.
func (w *worker) reconcileNewest(open []event.Event) {
	isOpen := make(map[string]bool, len(open))
	for _, ev := range open {
		isOpen[ev.Incident.ID] = true
	}
	for _, id := range w.loadedNewest {
		if _, set := w.dropNewest[id]; !set && !isOpen[id] {
			w.dropNewest[id] = time.Now().Add(keepResolved)
		}
	}
	w.loadedNewest = nil
}

// expireNewest has the next commit delete the records whose time has come.
func (w *worker) expireNewest(now time.Time) {
	for id, at := range w.dropNewest {
		if at.Before(now) {
			w.stale = append(w.stale, store.Write{Table: store.Newest, Key: id})
			delete(w.dropNewest, id)
		}
	}
}
