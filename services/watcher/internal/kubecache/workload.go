package kubecache

import (
	"cmp"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// sentWorkload is the last snapshot of a workload.
type sentWorkload struct {
	chain       *chain
	rest        packed[snapshot.Workload]
	lastSuccess time.Time
}

func (s *sentWorkload) snapshot(namespace string) *snapshot.Workload {
	w := s.rest.unpack()
	w.Namespace, w.Chain = namespace, s.chain.snapshot()
	return w
}

// sendWorkload sends what has changed of an owner that is, or was, a workload.
func (b *Builder) sendWorkload(o *owner) {
	if b.out == nil {
		return
	}
	last := o.sent
	switch b.renewSent(o); {
	case o.sent == last:
	case o.sent != nil:
		b.send(&snapshot.Snapshot{Workload: o.sent.snapshot(o.space.name)})
	case b.knownGone(o):
		b.send(&snapshot.Snapshot{Workload: last.snapshot(o.space.name), Deleted: true})
	}
}

// renewSent replaces o.sent if the workload's snapshot is another by now.
func (b *Builder) renewSent(o *owner) {
	w := b.workloadOf(o)
	if w == nil {
		o.sent = nil
		return
	}
	var last, ofPod *chain
	if o.sent != nil {
		last = o.sent.chain
	}
	if p := o.somePod(); p != nil {
		ofPod = p.chain
	}
	o.sent = shared(sentWorkload{shared(b.chain(o.space, o, o.ref, nil), last, ofPod), packedOf(w), w.LastSuccess}, o.sent)
}

// somePod may miss one that there is.
func (o *owner) somePod() *pod {
	for ; len(o.pods) == 0; o = o.children[len(o.children)-1] {
		if len(o.children) == 0 {
			return nil
		}
	}
	return o.pods[0]
}

// knownGone is false for a workload that may only be out of sight. A Deployment always has a ReplicaSet,
// while a CronJob may have no Job.
func (b *Builder) knownGone(o *owner) bool {
	return !b.stale(o) || o.ref.Kind == KindDeployment && b.sees(KindReplicaSet, o.space.name)
}

// workloadOf leaves out the namespace and the chain. It is nil for an owner that is no workload, or is gone.
// One that is not watched is known through its ReplicaSets or Jobs.
func (b *Builder) workloadOf(o *owner) *snapshot.Workload {
	b.index.forget(o)
	seen := o.object != nil && builtin(o.ref)
	if o.workload() != o || seen && !o.live || o.ref.Kind == KindControllerRevision {
		return nil
	}
	watched := seen && !b.stale(o)
	var w snapshot.Workload
	if watched {
		w = o.object.workload.snapshot()
	}
	below, found := b.sumOfChildren(o)
	switch {
	case !watched && !found:
		return nil
	case !watched && (o.ref.Kind == KindCronJob || platform.MakesJobs(o.ref)):
		w.Desired = 1
	case !watched:
		w.Desired = below.Desired
	}
	if found {
		w.Lacking, w.FailedRun = below.Lacking, cmp.Or(w.FailedRun, below.FailedRun)
		w.CreateFailure, w.LastSuccess = cmp.Or(below.CreateFailure, w.CreateFailure), instant.Latest(w.LastSuccess, below.LastSuccess)
		b.addRuns(&w, o)
	}
	if o.sent != nil {
		// The Job that proved it may have been cleaned up.
		w.LastSuccess = instant.Latest(w.LastSuccess, o.sent.lastSuccess)
	}
	// Its pods may go first, and a Job then fails for the loss of them.
	w.Deleting = w.Deleting || o.space.object != nil && o.space.object.deleting && b.sees(KindNamespace, "")
	w.Revisions = b.currentRevisions(o)
	b.addServices(o, &w)
	if w.Lacking {
		w.Admission = b.admissionFacts(o)
	}
	if len(w.Revisions) < 2 {
		w.Manager = snapshot.Manager{} // There is nothing to go back to.
	} else if !watched {
		w.Manager = o.manager()
	}
	return &w
}

func (b *Builder) sumOfChildren(o *owner) (sum snapshot.Workload, found bool) {
	var newestFailed time.Time
	for _, child := range o.telling() {
		if !child.live || b.stale(child) || child.workload() != o || child.ref.Kind != KindReplicaSet && child.ref.Kind != KindJob {
			continue
		}
		w := &child.object.workload
		found = true
		sum.Desired += w.Desired
		sum.Lacking = sum.Lacking || w.Lacking
		sum.CreateFailure = cmp.Or(sum.CreateFailure, w.CreateFailure)
		sum.LastSuccess = instant.Latest(sum.LastSuccess, w.LastSuccess)
		if w.FailedRun != nil && !child.object.workload.Created.Before(newestFailed) {
			sum.FailedRun, newestFailed = w.FailedRun, child.object.workload.Created
		}
	}
	return sum, found
}
