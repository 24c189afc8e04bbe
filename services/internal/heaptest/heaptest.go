// Package heaptest weighs the heap, for tests that run while no other does.
package heaptest

import (
	"runtime"
	"runtime/metrics"
)

// Live returns the bytes that are in use. What was pooled or interned takes more than one collection to go,
// and the cleanups that run between them.
func Live() int {
	const collections = 3
	cleanups := []metrics.Sample{{Name: "/gc/cleanups/queued:cleanups"}, {Name: "/gc/cleanups/executed:cleanups"}}
	for range collections {
		runtime.GC()
		for metrics.Read(cleanups); cleanups[1].Value.Uint64() < cleanups[0].Value.Uint64(); metrics.Read(cleanups) {
			runtime.Gosched()
		}
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
