package chaos

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// plan is all that a run depends on, but for the scheduling of its processes.
type plan struct {
	seed uint64
	// length is the time within which every workload begins to crash. Faults that queue up may go on past it.
	length    time.Duration
	workloads int
	faults    []fault
	// failpoints are on throughout.
	failpoints []string
}

// run plays the plan, waits for the pipeline to settle and returns the checker's verdict.
func run(t testing.TB, p plan) (result *verdict) {
	runFailFast(t, func(t *failFast) {
		r := newRig(t, min(harness.Partitions, max(1, p.workloads/5)), p.failpoints)
		s := &stage{t: t, length: p.length, faultsOver: make(chan struct{})}
		actors := cast(s, r.namespaces, p.workloads, p.seed)
		harness.StartReady(r.programs()...)
		harness.AwaitSynced(t, r.replicas[harness.API][0], 1)

		did := new(truth)
		jobs := []func(){func() {
			did.faults = r.injectAll(p.faults, p.length, p.seed)
			did.emitterKills, did.emitterResumes = r.emitterKills, r.emitterResumes
			close(s.faultsOver)
		}}
		for _, a := range actors {
			did.workloads, jobs = append(did.workloads, a.record), append(jobs, a.play)
		}
		t.together(jobs...)
		t.Logf("%s every fault is mended and every workload well", time.Now().Format(clock))

		result = r.settle(did)
		for _, program := range r.programs() {
			program.Stop()
		}
	})
	return result
}

// settle checks until all is right, and has stayed so for long enough that a late repeat would have shown.
// It gives up at a violation that no wait can mend, or when nothing new has come out for a long time.
func (r *rig) settle(did *truth) *verdict {
	var got outcome
	progress, progressAt := 0, time.Now()
	for {
		err := r.observe(&got)
		v := check(did, &got)
		if err != nil {
			v.pending(apiAgrees, "%v", err)
		}
		if now := len(got.stream) + len(got.webhook) + len(got.pager) + len(got.kubeEvents); now != progress {
			progress, progressAt = now, time.Now()
		}
		quiet := time.Since(progressAt)
		if len(v.violations) == 0 && quiet > recoverAfter || v.beyondMending() && quiet > 2*recoverAfter || quiet > harness.Patience {
			r.dump(did, &got, v)
			return v
		}
		r.t.sleep(2 * time.Second)
	}
}
