package bench

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"testing"
)

var (
	realPods      = flag.Int("pods", 10_000, "pods on the real API server")
	syntheticPods = flag.Int("synthetic-pods", 150_000, "pods in the larger synthetic cluster; the smaller has a tenth")

	results report
)

// The measurements are benchmarks so that go test leaves them out. Each is meant to run once.
func TestMain(m *testing.M) {
	// The load shares the machine with what is measured, and should take little of it.
	debug.SetGCPercent(400)
	m.Run()
	if err := results.write(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
