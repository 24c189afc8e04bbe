package pipeline

import (
	"time"

	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	// jitter is how much a sink's oldest event may seem to move between readings although it is the same one.
	jitter = 2 * time.Second
	// liveWithin is how lately a source's time must have moved for it to say anything of its clock.
	liveWithin = 2 * readEvery
	// steadyWithin is how much a steady clock may seem to gain between readings, since it moves only with each tick.
	steadyWithin = 15 * time.Second
)

// trends remembers the last reading, to say what moves and what stands still.
type trends struct {
	partitions map[int]partitionMark
	sinks      map[string]sinkMark
	clocks     map[sourceName]clockMark
}

type sourceName struct{ cluster, name string }

type partitionMark struct {
	checkpoint store.Checkpoint
	since      time.Time
}

type sinkMark struct {
	pending       uint64
	oldest, since time.Time
}

type clockMark struct {
	// reads is the source's time, and at is NATS's when that was first seen.
	reads, at time.Time
	// steady is true if it last moved as far as NATS's did. One that is catching up, as after a backlog, moves further.
	steady bool
	// lead is how far it was ahead of NATS's when that was last judged, at judgedAt.
	lead     time.Duration
	judgedAt time.Time
}

// note fills in what the observation cannot say by itself.
func (t *trends) note(o *observation, checkpoints []store.Checkpoint) {
	t.notePartitions(o, checkpoints)
	t.noteSinks(o)
	t.noteClocks(o)
}

func (t *trends) notePartitions(o *observation, checkpoints []store.Checkpoint) {
	marks := map[int]partitionMark{}
	o.partitionStill = map[int]time.Duration{}
	for _, p := range o.partitions {
		mark, known := t.partitions[p.Partition]
		if !known || mark.checkpoint != checkpoints[p.Partition] {
			mark = partitionMark{checkpoints[p.Partition], o.now}
		}
		marks[p.Partition], o.partitionStill[p.Partition] = mark, o.now.Sub(mark.since)
	}
	t.partitions = marks
}

func (t *trends) noteSinks(o *observation) {
	marks := map[string]sinkMark{}
	o.sinkStill = map[string]time.Duration{}
	for _, sink := range o.sinks {
		mark, last := sinkMark{sink.Pending, o.now.Add(-seconds(sink.LagSeconds)), o.now}, t.sinks[sink.Name]
		if last.pending > 0 && mark.pending >= last.pending && mark.oldest.Sub(last.oldest) < jitter {
			mark.oldest, mark.since = last.oldest, last.since
		}
		marks[sink.Name], o.sinkStill[sink.Name] = mark, o.now.Sub(mark.since)
	}
	t.sinks = marks
}

func (t *trends) noteClocks(o *observation) {
	marks := map[sourceName]clockMark{}
	o.skew = map[sourceName]time.Duration{}
	for _, source := range merge(o.sources) {
		name := nameOf(source)
		mark := t.clocks[name]
		if !mark.reads.Equal(source.Now) {
			mark.move(source.Now, o.now)
		}
		marks[name] = mark
		// A time in the future is always a wrong clock. One in the past may only be that of a watcher that has stopped.
		if source.Now.After(o.now) {
			o.skew[name] = source.Now.Sub(o.now)
		} else if mark.steady && o.now.Sub(mark.at) < liveWithin {
			o.skew[name] = mark.reads.Sub(mark.at)
		}
	}
	t.clocks = marks
}

// move judges the clock's pace over about a reading's interval, however often it is read:
// between two readings in quick succession, even a played recording gains little.
func (m *clockMark) move(reads, now time.Time) {
	first, lead := m.reads.IsZero(), reads.Sub(now)
	gained := (lead - m.lead).Abs() >= steadyWithin
	if first || gained || now.Sub(m.judgedAt) >= readEvery-jitter {
		m.steady, m.lead, m.judgedAt = !first && !gained, lead, now
	}
	m.reads, m.at = reads, now
}

func nameOf(source record.Source) sourceName { return sourceName{source.Cluster, source.Name} }
