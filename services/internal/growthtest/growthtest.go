//go:build unix

// Package growthtest measures whether a cost grows faster than the job.
package growthtest

import (
	"fmt"
	"math"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/heaptest"
)

// rounds is how often each size runs. The cheapest counts, since a disturbance can only add.
const rounds = 3

// Compare runs a job at its usual size and at ten times that, as a benchmark of that name. Prepare returns the part to measure.
// It reports the process's CPU time for each size, their ratio, and the heap that the larger run leaves over the smaller's.
func Compare(b *testing.B, name string, usual int, prepare func(b *testing.B, size int) (job func())) {
	b.Helper()
	b.Run(fmt.Sprintf("%s/%d", name, usual), func(b *testing.B) {
		small, smallHeap := measure(b, usual, prepare)
		large, largeHeap := measure(b, 10*usual, prepare)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(small.Seconds()*1000, "ms")
		b.ReportMetric(large.Seconds()*1000, "ms-tenfold")
		b.ReportMetric(float64(large)/float64(small), "ratio")
		b.ReportMetric(math.Round(max(largeHeap-smallHeap, 0)/1024), "retained-KiB-more")
	})
}

func measure(b *testing.B, size int, prepare func(*testing.B, int) func()) (cpu time.Duration, heap float64) {
	cpu, heap = math.MaxInt64, math.Inf(1)
	for range rounds {
		empty := float64(heaptest.Live())
		job := prepare(b, size)
		runtime.GC()
		before := cpuTime(b)
		job()
		cpu = min(cpu, cpuTime(b)-before)
		heap = min(heap, float64(heaptest.Live())-empty)
		runtime.KeepAlive(job)
	}
	return cpu, heap
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
