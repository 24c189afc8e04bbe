package watcher

import (
	"io"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

// Replay emits the snapshots that a watcher would have sent, as one partition, for a recorded watch stream.
// The name is for error messages.
func Replay(r io.Reader, name, cluster string, p *policy.Policy, emit func(*snapshot.Snapshot) error) error {
	compactor := kubecache.NewCompactor(p, false)
	logs := timeline.NewLogs(p)
	play := &replay{builder: kubecache.New(compactor, kubecache.Options{FetchLog: logs.Fetch}), logs: logs, out: offline{cluster: cluster, emit: emit}}
	end, err := timeline.Walk(name, r, 0, compactor, logs, play)
	if err != nil || end.IsZero() {
		return err
	}
	play.release(end, end)
	play.tick(end)
	return play.out.err
}

type replay struct {
	builder    *kubecache.Builder
	logs       *timeline.Logs
	out        offline
	lastChange time.Time
}

func (r *replay) Listed(at time.Time) error {
	r.lastChange = at
	timeline.AwaitOwners(r.builder)
	r.out.list(r.builder, at)
	r.out.synced(at, snapshot.Synced{})
	return r.out.err
}

func (r *replay) Reach(at time.Time) error {
	// After ten idle minutes the ticks draw apart, so that a gap of years takes a few thousand.
	const idleShare = 120
	for tick := r.out.ticks.Next(); !tick.At.After(at) && r.out.err == nil; tick = r.out.ticks.Next() {
		r.out.ticks.Done(tick.At.Add(max(timeline.TickEvery, tick.At.Sub(r.lastChange)/idleShare)))
		r.release(tick.At, tick.At.Add(-timeline.OwnerWait))
		r.tick(tick.At)
	}
	r.release(at, at.Add(-timeline.OwnerWait))
	r.out.ticks.Hasten(at)
	r.lastChange = at
	return r.out.err
}

func (r *replay) Take(at time.Time, object kubecache.Object, deleted bool) {
	r.builder.Take(at, object, deleted)
	r.logs.Answer(r.builder, at)
}

// release lets the updates go that have waited since before overdue for their owners.
func (r *replay) release(at, overdue time.Time) {
	r.builder.Release(at, overdue)
	r.logs.Answer(r.builder, at)
}

func (r *replay) tick(at time.Time) {
	r.out.Send(&snapshot.Snapshot{At: at, Tick: &snapshot.Tick{Alive: r.builder.SentUpTo(at)}})
}
