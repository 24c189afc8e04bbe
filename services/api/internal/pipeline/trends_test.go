package pipeline

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Each case changes a pipeline that is well, in readings that span two minutes.
func TestReadingsTellStuckFromSlowAndAWrongClockFromAStoppedOne(t *testing.T) {
	clock := func(at func(passed time.Duration) time.Duration) func(*observation, *store.Checkpoint, time.Duration) {
		return func(o *observation, _ *store.Checkpoint, passed time.Duration) {
			o.sources[0].Now, o.sources[0].Alive = start.Add(at(passed)), start.Add(at(passed))
		}
	}
	for name, c := range map[string]struct {
		change func(o *observation, checkpoint *store.Checkpoint, passed time.Duration)
		want   client.Reason
	}{
		"a partition drains": {func(o *observation, _ *store.Checkpoint, _ time.Duration) {
			o.partitions[0].LagSeconds = 600
		}, client.Backlog},
		"a partition stands still": {func(o *observation, checkpoint *store.Checkpoint, _ time.Duration) {
			o.partitions[0].LagSeconds, checkpoint.Sequence = 600, 1
		}, client.NoProgress},
		"a sink drains one burst": {func(o *observation, _ *store.Checkpoint, passed time.Duration) {
			o.sinks[0].Pending, o.sinks[0].LagSeconds = 1000-uint64(passed.Seconds()), 600+passed.Seconds()
		}, client.Backlog},
		"a sink moves and its backlog grows": {func(o *observation, _ *store.Checkpoint, passed time.Duration) {
			o.sinks[0].Pending, o.sinks[0].LagSeconds = 1000+uint64(passed.Seconds()), 600+passed.Seconds()*0.9
		}, client.Backlog},
		"a sink stands still": {func(o *observation, _ *store.Checkpoint, passed time.Duration) {
			o.sinks[0].Pending, o.sinks[0].LagSeconds = 1000, 600+passed.Seconds()
		}, client.NoProgress},
		"a clock is right":        {clock(func(passed time.Duration) time.Duration { return passed - 4*time.Second }), ""},
		"a clock is ahead":        {clock(func(passed time.Duration) time.Duration { return passed + 8*time.Hour }), client.ClockSkew},
		"a clock is stuck ahead":  {clock(func(time.Duration) time.Duration { return 8 * time.Hour }), client.ClockSkew},
		"a clock is behind":       {clock(func(passed time.Duration) time.Duration { return passed - 8*time.Hour }), client.ClockSkew},
		"a recording catches up":  {clock(func(passed time.Duration) time.Duration { return 50*passed - 8*time.Hour }), ""},
		"a watcher has just died": {clock(func(passed time.Duration) time.Duration { return min(passed, 20*time.Second) }), ""},
	} {
		t.Run(name, func(t *testing.T) {
			var past trends
			var status client.Status
			for passed := time.Duration(0); passed <= 2*time.Minute; passed += readEvery {
				now := start.Add(passed)
				o := observation{
					now: now, sources: []record.Source{{Cluster: "prod", Name: "all", Now: now, Alive: now, Synced: true}},
					partitions: make([]client.PartitionStatus, 1), sinks: []client.SinkStatus{{Name: "chat"}},
				}
				checkpoint := store.Checkpoint{Sequence: uint64(passed)}
				c.change(&o, &checkpoint, passed)
				past.note(&o, []store.Checkpoint{checkpoint})
				status = judge(o, 2*time.Minute)
			}
			if got := append(status.Problems, client.Problem{})[0].Reason; got != c.want {
				t.Errorf("got %+v, want %q", status.Problems, c.want)
			}
		})
	}
}

func TestStallEndsWhenItIsNotRepeated(t *testing.T) {
	var s stalls
	s.note(bus.Stall{Task: "ended"}, start)
	s.note(bus.Stall{Task: "lasts"}, start)
	s.note(bus.Stall{Task: "lasts"}, start.Add(2*bus.StallEvery))
	if got := s.current(start.Add(3 * bus.StallEvery)); len(got) != 1 || got[0].Task != "lasts" {
		t.Errorf("got %+v", got)
	}
}

func TestAClockThatCatchesUpIsNotSteadyHoweverOftenItIsRead(t *testing.T) {
	start := time.Date(2026, 1, 15, 10, 0, 0, 0, time.UTC)
	var fast, wrong clockMark
	for passed := time.Duration(0); passed < 30*time.Second; passed += time.Second {
		now := start.Add(passed)
		wrong.move(now.Add(-time.Hour), now)
		if fast.move(start.Add(passed*33/10-time.Hour), now); fast.steady {
			t.Fatalf("steady after %s", passed)
		}
	}
	if !wrong.steady {
		t.Error("a clock that is only set wrong is not steady")
	}
}
