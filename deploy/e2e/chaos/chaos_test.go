package chaos

import (
	"flag"
	"testing"
	"time"
)

// quickFaults is one or two of each family, among those that are soon mended.
const quickFaults = "classifier-killed-once-committed,emitter-killed-once-sent,watcher-killed,nats-node-killed,garbage," +
	"nats-ack-lost,redis-reply-lost,redis-emptied,sink-500"

// The defaults are the short run of make test-e2e. make chaos sets its own.
var (
	seed      = flag.Uint64("seed", 1, "seed of the workloads' stories and the faults' times")
	length    = flag.Duration("length", 15*time.Second, "time within which every workload begins to crash")
	workloads = flag.Int("workloads", 40, "workloads that crash")
	faults    = flag.String("faults", quickFaults, `faults to inject, with commas between, or "all"`)
)

func TestChaos(t *testing.T) {
	t.Parallel()
	selected, err := selectFaults(*faults)
	if err != nil {
		t.Fatal(err)
	}
	v := run(t, plan{seed: *seed, length: *length, workloads: *workloads, faults: selected})
	t.Logf("seed %d, %s", *seed, v)
	if len(v.violations) > 0 {
		t.Errorf("%d violations; to try again: make chaos SEED=%d LENGTH=%s WORKLOADS=%d FAULTS=%s", len(v.violations), *seed, *length, *workloads, *faults)
	}
}

func TestCheckerFailsWithDedupOff(t *testing.T) {
	t.Parallel()
	selected, err := selectFaults("classifier-killed-once-published")
	if err != nil {
		t.Fatal(err)
	}
	v := run(t, plan{seed: 1, length: 2 * time.Second, workloads: 10, faults: selected, failpoints: []string{"no-dedup"}})
	if len(v.broken(noneTwice)) == 0 {
		t.Errorf("the checker found no duplicate:\n%s", v)
	}
}
