package sender

import (
	"context"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

const problemBytes = 512

// Sight is what the origin cannot see, for the engine and in words. It is read-only.
type Sight struct {
	Unlisted []snapshot.Unlisted
	Unseen   []string
}

// SetSight follows a change with a new list of every partition.
func (snd *Sender) SetSight(sight Sight) {
	snd.Do(func(b *kubecache.Builder, now time.Time) {
		if slices.Equal(sight.Unlisted, snd.sight.Unlisted) {
			return
		}
		snd.sight = sight
		b.SetUnlisted(now, sight.Unlisted)
		if snd.term == nil {
			return
		}
		// The rest of a list that is under way leaves out what has just been lost.
		if open := snd.term.open; open != nil {
			added := slices.DeleteFunc(slices.Clone(sight.Unlisted), func(u snapshot.Unlisted) bool { return slices.Contains(open.Unlisted, u) })
			open.Unlisted = slices.Concat(open.Unlisted, added)
		}
		snd.term.listAll()
	})
}

// ListAgain asks for a new list of every partition.
func (snd *Sender) ListAgain() {
	snd.Do(func(*kubecache.Builder, time.Time) {
		if snd.term != nil {
			snd.term.listAll()
		}
	})
}

func (t *term) listAll() {
	for partition := range t.Bus.Partitions {
		t.lists.need(partition)
	}
}

// SinceAlive is how long ago the origin proved to be followed in full.
func (snd *Sender) SinceAlive() time.Duration { return snd.Origin.Now().Sub(snd.Origin.Alive(nil)) }

// ReportUnsynced tells the classifier, until ctx ends, of a problem that keeps this replica from leading.
// A leader's ticks say the same.
func (snd *Sender) ReportUnsynced(ctx context.Context, problem func() error) {
	subject := bus.SnapshotSubject(snapshot.PartitionOf(snd.Cluster, "", snd.Bus.Partitions))
	for since := time.Now(); await.Sleep(ctx, timeline.TickEvery); {
		err := problem()
		if err == nil {
			since = time.Now()
		}
		if leading, _ := snd.Leading(); err == nil || leading {
			continue
		}
		note, err := snapshot.Encode(&snapshot.Snapshot{
			Cluster: snd.Cluster, Source: snd.Source, At: snd.Origin.Now().UTC(),
			Unsynced: &snapshot.Unsynced{For: time.Since(since), Problem: sentence(err)},
		})
		if err == nil {
			_, err = snd.Bus.JS.Publish(ctx, subject, note)
		}
		if err != nil {
			snd.Log.Debug("cannot tell the classifier why there is no list", "error", err)
		}
	}
}

// sentence makes an error fit for a message. It may quote whatever answered in the API server's place.
func sentence(err error) string {
	if err == nil {
		return ""
	}
	return text.Cut(text.Line(err.Error()), problemBytes)
}
