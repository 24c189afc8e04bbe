package watcher

import (
	"io"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

// ReplayRollouts tells the observer what WatchRollouts would have, had it been started at that moment of a recording.
// The name is for error messages.
func ReplayRollouts(r io.Reader, name string, start time.Time, p *policy.Policy, observer RolloutObserver) error {
	logs := timeline.NewLogs(p)
	play := &rolloutReplay{rolloutFeed: newRolloutFeed(p, observer, logs.Fetch), logs: logs, next: start.UTC()}
	_, err := timeline.Walk(name, r, 0, play, logs, play)
	return err
}

type rolloutReplay struct {
	*rolloutFeed
	logs *timeline.Logs
	// next is the time of the list, and then of the next tick.
	next time.Time
}

func (r *rolloutReplay) Listed(at time.Time) error {
	if at.After(r.next) {
		r.next = at
	}
	return nil
}

func (r *rolloutReplay) Reach(at time.Time) error {
	for ; !r.next.After(at); r.next = r.next.Add(rolloutTick) {
		if !r.listed {
			r.list(r.next, snapshot.Synced{})
		}
		r.logs.Answer(r.builder, r.next)
		if err := r.tick(r.next, snapshot.Tick{Alive: r.next}); err != nil {
			return err
		}
	}
	return nil
}

func (r *rolloutReplay) Take(at time.Time, object kubecache.Object, deleted bool) {
	if o, _ := object.(withStatus); o.Object == nil || o.Key().Namespace != "" {
		r.take(at, object, deleted)
	}
	r.logs.Answer(r.builder, at)
}
