package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	// resyncInterval spaces the requests for one list, and leaves a list that is under way alone.
	resyncInterval = 4 * time.Second
	// pulseAge is the oldest that a tick may be and still show that the pipeline keeps up.
	pulseAge = time.Minute
)

type sourceKey struct{ cluster, name string }

// sourceClock is all that the classifier reads from the wall clock: how long each source has been silent.
type sourceClock struct {
	// listening is since when we would have heard a source.
	listening   time.Time
	lastMessage time.Time
	lastChore   time.Time
	behind      bool
	times       map[sourceKey]*sourceTimes
}

type sourceTimes struct {
	heard, listed, reported time.Time
	ticked                  bool
}

func (c *sourceClock) reset(now time.Time) {
	c.listening, c.lastMessage = now, now
}

func (c *sourceClock) of(cluster, name string) *sourceTimes {
	key := sourceKey{cluster, name}
	if c.times[key] == nil {
		if c.times == nil {
			c.times = map[sourceKey]*sourceTimes{}
		}
		c.times[key] = &sourceTimes{}
	}
	return c.times[key]
}

func (c *sourceClock) heard(s *snapshot.Snapshot, stored time.Time) {
	if s.Forget != nil {
		clear(c.times)
		c.listening = c.lastMessage
	}
	if s.N == 0 { // No leader sent it. A watcher that says that it is unsynced sees nothing, and so counts as silent.
		return
	}
	t := c.of(s.Cluster, s.Source)
	t.heard = c.lastMessage
	if s.Listed {
		t.listed = c.lastMessage
	}
	t.ticked = t.ticked || s.Tick != nil && (!c.behind || c.lastMessage.Sub(stored) < pulseAge)
}

// pulse tells the emitter that ticks have come this far.
func (w *worker) pulse() {
	for key, t := range w.sources.times {
		if t.ticked && w.engine.Watching(key.cluster, key.name) {
			_ = w.Bus.PublishPulse(bus.Pulse{Cluster: key.cluster, Source: key.name, Partition: w.partition}) // A missing pulse is the signal.
		}
		t.ticked = false
	}
}

// checkSources asks for the lists that are needed, and reports the sources that have fallen silent.
func (w *worker) checkSources(ctx context.Context, now time.Time) error {
	// A pause of our own, or of the bus, is not the source's silence.
	if w.Bus.Connected() != nil || now.Sub(w.sources.lastChore) > 3*w.choreInterval()+time.Second {
		w.sources.listening = now
	}
	w.sources.lastChore = now
	w.sources.listening = instant.Latest(w.sources.listening, w.Stream.lastFailure())
	if w.rebuild != nil || w.sources.behind && now.Sub(w.sources.lastMessage) < resyncInterval {
		return nil
	}
	limit := w.Policy.Current().Thresholds.BlindAfter
	for _, src := range w.engine.Sources() {
		t := w.sources.of(src.Cluster, src.Name)
		if src.NeedsList && now.Sub(t.listed) >= resyncInterval {
			_ = w.askForList(src, now) // It is repeated until answered.
		}
		silent := now.Sub(instant.Latest(t.heard, w.sources.listening))
		if src.ReportSilence && silent >= limit && now.Sub(t.reported) >= limit {
			// It goes through the stream, so that the engine decides it in order, and alike in a rebuild.
			note := &snapshot.Snapshot{Cluster: src.Cluster, Source: src.Name, Silent: &snapshot.Silent{Last: src.Last, For: silent}}
			if err := Publish(ctx, w.Bus, w.partition, note); err != nil {
				return err
			}
			t.reported = now
		}
	}
	return nil
}

func (w *worker) askForList(src engine.SourceState, now time.Time) error {
	w.sources.of(src.Cluster, src.Name).listed = now
	w.Metrics.resyncs.Inc()
	return w.Bus.PublishResync(src.Cluster, bus.Resync{Source: src.Name, Partition: w.partition})
}

// noteKnown keeps the names of the sources for whoever asks.
func (w *worker) noteKnown() {
	var names []bus.SourceName
	for _, src := range w.engine.Sources() {
		names = append(names, bus.SourceName{Cluster: src.Cluster, Source: src.Name})
	}
	w.known.Store(&names)
}

// Publish puts a snapshot that comes from no watcher on a partition.
func Publish(ctx context.Context, b *bus.Bus, partition int, s *snapshot.Snapshot) error {
	data, err := snapshot.Encode(s)
	if err != nil {
		return err
	}
	if _, err := b.JS.Publish(ctx, bus.SnapshotSubject(partition), data); err != nil {
		return fmt.Errorf("publish to partition %d: %w", partition, err)
	}
	return nil
}
