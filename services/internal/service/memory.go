package service

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/await"
)

// Headroom is for a heap that is nearly all long-lived state. Garbage may add garbageBytes to it, kept between these
// shares of it.
type Headroom struct{ garbageBytes, leastPercent, mostPercent uint64 }

var (
	// Lean trades CPU time for memory, and Roomy the reverse.
	Lean  = Headroom{72 << 20, 20, 40}
	Roomy = Headroom{128 << 20, 50, 250}
	// Tight is for a process with a NATS in it, whose cached blocks count as live and cost nothing to collect.
	Tight = Headroom{72 << 20, 20, 20}
)

const (
	// A calm second allocates less than calmBytes. Any other is part of a burst.
	calmBytes = 2 << 20
	// cacheSeconds outlasts the 10 s for which NATS holds on to a block after its last use.
	cacheSeconds = 12
	// cleanupTime lets the cleanups that a collection has queued run.
	cleanupTime = 10 * time.Millisecond
)

// SpareMemory keeps the process small until ctx ends, unless GOGC is set. After a burst, such as a full list, it
// hands the garbage back to the system: a process that then allocates little would hold it for minutes.
func SpareMemory(ctx context.Context, room Headroom) {
	if os.Getenv("GOGC") != "" {
		return
	}
	// A program that links NATS's server would otherwise keep a heap profile, which nothing serves.
	runtime.MemProfileRate = 0
	percent := room.percent(0)
	debug.SetGCPercent(percent)
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	for heap := (bursts{}); await.Sleep(ctx, time.Second); {
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if next := room.percent(live); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
		if heap.over(allocated, live) {
			returnGarbage(ctx)
		}
	}
}

// returnGarbage takes three collections. The first has the embedded NATS put its cached blocks, of up to 8 MiB each, in a
// sync.Pool, and a pool keeps its buffers through one more.
func returnGarbage(ctx context.Context) {
	runtime.GC()
	await.Sleep(ctx, cleanupTime)
	runtime.GC()
	debug.FreeOSMemory()
}

func (h Headroom) percent(live uint64) int {
	return int(min(max(100*h.garbageBytes/max(live, 1), h.leastPercent), h.mostPercent))
}

type bursts struct {
	total, inBursts uint64
	// untilAgain counts calm seconds down to the second report of a burst.
	untilAgain int
}

// over is given the bytes allocated so far and those that are live, once a second. It reports the first calm second after
// a burst, and another once caches have expired. A collection costs as much as the heap is large, so bursts must add up to half of it.
func (b *bursts) over(total, live uint64) bool {
	recent := total - b.total
	switch b.total = total; {
	case recent >= calmBytes:
		b.inBursts += recent
	case b.inBursts > live/2:
		b.inBursts, b.untilAgain = 0, cacheSeconds
		return true
	case b.untilAgain > 0:
		b.untilAgain--
		return b.untilAgain == 0
	}
	return false
}
