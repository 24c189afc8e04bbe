package watcher

import (
	"math"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

// wholeCluster is the source of a watcher that is not limited to some namespaces.
const wholeCluster = "all"

// offline hands snapshots to a function as one partition of one epoch, until the function fails.
type offline struct {
	cluster string
	emit    func(*snapshot.Snapshot) error
	ticks   *timeline.Ticks
	sent    uint64
	err     error
}

func (o *offline) Send(s *snapshot.Snapshot) {
	if o.err == nil {
		o.sent++
		s.Cluster, s.Source, s.Position = o.cluster, wholeCluster, snapshot.Position{Epoch: 1, N: o.sent}
		o.err = o.emit(s)
	}
}

func (o *offline) Ended(_ string, at time.Time) { o.ticks.Ended(0, at) }

// list sends every object. Synced must follow.
func (o *offline) list(b *kubecache.Builder, at time.Time) {
	o.ticks = timeline.NewTicks(at)
	b.SetOutput(o)
	b.List(0, 1, true).Step(at, math.MaxInt)
}

func (o *offline) synced(at time.Time, synced snapshot.Synced) {
	synced.From = 1
	o.Send(&snapshot.Snapshot{At: at, Synced: &synced})
}
