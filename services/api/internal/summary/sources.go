package summary

import (
	"cmp"
	"context"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// This file turns what the writer reads into parts of summaries.

func (r *round) readEvent(msg jetstream.Msg, at position) {
	var e event.Event
	var err error
	if at.Sequence == 1 || !bus.IsCrash(msg.Subject()) {
		e, err = eventstream.Decode(msg.Data())
	}
	r.note(func() {
		// The api's index of events reports one that cannot be read.
		if r.read.Events = at; err == nil && e.Incident != nil {
			r.add(e.Incident.ID, summarize(e.Incident, cmp.Or(e.Time, at.Stored)))
		}
		// The first events of a recording, or of a classifier that had a backlog, are older than their stream.
		if at.Sequence == 1 && r.read.Begins.Equal(at.Created) {
			r.read.Begins = instant.Earliest(r.read.Begins, e.Time)
		}
	})
}

// checkPurged notices events that were removed unread, when no message follows to move the cursor past them.
func (r *round) checkPurged(info *jetstream.StreamInfo) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.read.Events.Sequence+1 < info.State.FirstSeq {
		return eventstream.ErrChanged
	}
	return nil
}

func (r *round) readDelivery(msg jetstream.Msg, at position) {
	d, err := ledger.DecodeDelivery(msg.Data())
	part, tells := ofDelivery(d)
	r.note(func() {
		if r.read.Deliveries = at; err == nil && tells {
			r.add(d.IncidentID, part)
		}
	})
}

func (r *round) readOpen(open []eventstream.Listed) error {
	r.note(func() {
		for _, listed := range open {
			r.add(listed.Event.Incident.ID, summarize(listed.Event.Incident, listed.Event.Time))
		}
	})
	return nil
}

func (r *round) followAcks(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	work, ctx := errgroup.WithContext(ctx)
	work.Go(func() error { return r.ledger.WatchAcks(ctx, func() { await.Wake(changed) }) })
	work.Go(func() error {
		var before ledger.Acks
		for {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-changed:
			}
			acks, err := r.ledger.Acks(ctx)
			if err != nil {
				return err
			}
			for id := range acks {
				if at := acks.FirstAt(id); !at.Equal(before.FirstAt(id)) {
					r.note(func() { r.add(id, summary{AckedAt: at}) })
				}
			}
			before = acks
		}
	})
	return work.Wait()
}
