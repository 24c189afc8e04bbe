package summary

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/share"
)

const (
	// gatherFor lets an event, its entry among the open incidents and its deliveries become one write.
	gatherFor = 250 * time.Millisecond
	// maxPending is how many incidents may wait to be written before the readers wait too.
	maxPending    = 2000
	writesAtATime = 16
)

// writer keeps the stream HISTORY up to date. Two that overlap at a hand-over do no harm, since each write merges.
type writer struct{ index *Index }

// run writes whenever this replica has the lease, until ctx ends.
func (w writer) run(ctx context.Context, task *service.Task, solo bool) {
	persist(ctx, w.index.bus, w.index.log, task, func(ctx context.Context) (err error) {
		leases := share.Solo(w.index.log)
		if !solo {
			if leases, err = share.OnJetStream(ctx, w.index.bus, "history", w.index.log); err != nil {
				return err
			}
		}
		task.Idle()
		share.Run(ctx, leases, []string{"summaries"}, func(ctx context.Context, _ string) {
			persist(ctx, w.index.bus, w.index.log, task, func(ctx context.Context) error { return w.write(ctx, task) })
		})
		return nil
	})
}

// round is the writer's work from one reading of the cursor until a failure or a change of streams.
type round struct {
	index   *Index
	bus     *bus.Bus
	ledger  *ledger.Ledger
	stream  jetstream.Stream
	created time.Time
	// written is the cursor as of the last flush. Only the goroutine that writes uses it.
	written cursor
	// news is signalled when there is something to write, and room when pending has been taken.
	news chan struct{}
	room *sync.Cond

	mu      sync.Mutex
	pending map[string]summary
	// read covers what is pending too.
	read  cursor
	ended bool
}

func (w writer) write(ctx context.Context, task *service.Task) error {
	r, err := w.begin(ctx)
	if err != nil {
		return err
	}
	incidents, err := w.index.bus.Incidents(ctx)
	if err != nil {
		return err
	}
	from := r.read
	work, ctx := errgroup.WithContext(ctx)
	// A reader that ends without an error must end the round too.
	run := func(read func() error) { work.Go(func() error { return orRestart(read()) }) }
	run(func() error {
		return follow(ctx, w.index.bus, bus.EventsStream, from.Events, r.readEvent, r.checkPurged)
	})
	run(func() error {
		return follow(ctx, w.index.bus, ledger.DeliveriesStream, from.Deliveries, r.readDelivery, func(*jetstream.StreamInfo) error { return nil })
	})
	// The bucket has the incidents that are older than any event, and the crashes since an incident's last event.
	run(func() error { return eventstream.FollowIncidents(ctx, incidents, r.readOpen) })
	run(func() error { return r.followAcks(ctx) })
	run(func() error {
		defer r.end()
		return r.keepWriting(ctx, task)
	})
	return work.Wait()
}

func orRestart(err error) error {
	if err == nil {
		return eventstream.ErrChanged
	}
	return err
}

func (w writer) begin(ctx context.Context) (*round, error) {
	stream, err := w.index.bus.History(ctx)
	if err != nil {
		return nil, err
	}
	r := &round{index: w.index, bus: w.index.bus, stream: stream, created: stream.CachedInfo().Created, news: make(chan struct{}, 1), pending: map[string]summary{}}
	r.room = sync.NewCond(&r.mu)
	if r.read, _, err = load(ctx, stream, cursorKind, cursorSubject); err != nil {
		return nil, err
	}
	events, err := eventstream.Open(ctx, w.index.bus.JS)
	if err != nil {
		return nil, err
	}
	var missed bool
	if r.read.Events, missed, err = r.read.Events.resume(ctx, events); err != nil {
		return nil, err
	}
	switch info := events.CachedInfo(); {
	case missed && info.State.Msgs == 0:
		r.read.Begins = w.index.now().UTC()
	case missed:
		r.read.Begins = instant.Latest(r.read.Begins, info.State.FirstTime)
	case r.read.Begins.IsZero():
		r.read.Begins = info.Created
	}
	// This makes anew whatever of the ledger has been deleted.
	if r.ledger, err = ledger.Open(ctx, w.index.bus); err != nil {
		return nil, err
	}
	deliveries, err := w.index.bus.JS.Stream(ctx, ledger.DeliveriesStream)
	if err == nil {
		r.read.Deliveries, _, err = r.read.Deliveries.resume(ctx, deliveries)
	}
	r.written = r.read
	return r, err
}

// note changes what is to be written.
func (r *round) note(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.pending) >= maxPending && !r.ended {
		r.room.Wait()
	}
	edit()
	await.Wake(r.news)
}

func (r *round) add(id string, part summary) { r.pending[id] = merge(r.pending[id], part) }

func (r *round) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	r.room.Broadcast()
}

func (r *round) keepWriting(ctx context.Context, task *service.Task) error {
	check := time.NewTicker(checkEvery)
	defer check.Stop()
	for {
		changed := r.index.policy.Changed()
		if err := r.expire(ctx); err != nil {
			return err
		}
		for due := false; !due; {
			if err := r.flush(ctx); err != nil {
				return err
			}
			task.Idle()
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-changed:
				due = true
			case <-check.C:
				due = true
			case <-r.news:
				r.gather(ctx)
			}
		}
	}
}

func (r *round) gather(ctx context.Context) {
	r.mu.Lock()
	crowded := len(r.pending) >= maxPending/2
	r.mu.Unlock()
	if !crowded {
		await.Sleep(ctx, gatherFor)
	}
}

// flush writes the pending summaries, and then the cursor that covers them.
func (r *round) flush(ctx context.Context) error {
	r.mu.Lock()
	pending, read := r.pending, r.read
	r.pending = map[string]summary{}
	r.room.Broadcast()
	r.mu.Unlock()

	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(writesAtATime)
	read.Expired = r.written.Expired
	expired := instant.Latest(read.Expired, r.index.cutoff())
	for id, part := range pending {
		tooOld := !part.ResolvedAt.IsZero() && part.ResolvedAt.Before(expired)
		if tooOld {
			read.Expired = expired
		}
		writes.Go(func() error { return r.writeSummary(writing, id, part, tooOld) })
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	stream, err := r.current(ctx)
	if err != nil {
		return err
	}
	if info := stream.CachedInfo(); isFull(info) {
		// An incident that opened since then was last written since then.
		read.Dropped = info.State.FirstTime
	}
	read.Dropped = instant.Latest(read.Dropped, r.written.Dropped)
	r.written = read
	return r.writeCursor(ctx, false)
}

// writeSummary stores the end of an incident that is too old to keep only if it would otherwise pass for open.
func (r *round) writeSummary(ctx context.Context, id string, part summary, tooOld bool) error {
	if tooOld {
		if _, stored, err := load(ctx, r.stream, summaryKind, incidentSubject(id)); err != nil || stored.Sequence == 0 {
			return err
		}
	}
	return change(ctx, r.bus.JS, r.stream, summaryKind, incidentSubject(id), false, func(s summary) summary { return merge(s, part) })
}

func (r *round) writeCursor(ctx context.Context, renew bool) error {
	return change(ctx, r.bus.JS, r.stream, cursorKind, cursorSubject, renew, func(stored cursor) cursor {
		r.written.Expired, r.written.Dropped = instant.Latest(r.written.Expired, stored.Expired), instant.Latest(r.written.Dropped, stored.Dropped)
		return r.written
	})
}

// current returns the stream with its state, unless it has been made anew: the cursor says nothing of what that one holds.
func (r *round) current(ctx context.Context) (jetstream.Stream, error) {
	stream, err := r.bus.JS.Stream(ctx, bus.HistoryStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && !stream.CachedInfo().Created.Equal(r.created) {
		return nil, eventstream.ErrChanged
	}
	return stream, failed("read", err)
}
