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
type Headroom struct{ leastPercent, mostPercent uint64 }

var (
	// Lean trades CPU time for memory, and Roomy the reverse.
	Lean  = Headroom{20, 40}
	Roomy = Headroom{50, 250}
)

const (
	garbageBytes = 128 << 20
	// A burst allocates burstBytes a second or more, and a calm second less than calmBytes.
	burstBytes = 16 << 20
	calmBytes  = 2 << 20
	// Less than worthBytes in bursts leaves too little behind to pay for two collections.
	worthBytes = 64 << 20
)

// SpareMemory keeps the process small until ctx ends, unless GOGC is set. After a burst, such as a full list, it
// hands the garbage back to the system: a process that then allocates little would hold it for minutes.
func SpareMemory(ctx context.Context, room Headroom) {
	if os.Getenv("GOGC") != "" {
		return
	}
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
		if heap.over(allocated) {
			runtime.GC() // A sync.Pool keeps its buffers through one collection.
			debug.FreeOSMemory()
		}
	}
}

func (h Headroom) percent(live uint64) int {
	return int(min(max(100*garbageBytes/max(live, 1), h.leastPercent), h.mostPercent))
}

type bursts struct{ total, inBursts uint64 }

// over is given the bytes allocated so far, once a second. It reports the first calm second after a burst.
func (b *bursts) over(total uint64) bool {
	recent := total - b.total
	switch b.total = total; {
	case recent >= burstBytes:
		b.inBursts += recent
	case recent < calmBytes && b.inBursts >= worthBytes:
		b.inBursts = 0
		return true
	}
	return false
}
