package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
)

const (
	// fatalCrashes of one container fail a rollout. A single one may be a race with something else that is starting.
	fatalCrashes = 2
	// missingWait is for an object that the same deploy may be about to create.
	missingWait = 15 * time.Second
	// confirmWait lets the other watches catch up before a rollout is failed. One of them may bring a newer revision, or the reason.
	confirmWait = time.Second
)

// moment is one tick.
type moment struct {
	explainer
	now time.Time
	// watched is the time up to which nothing can have been missed.
	watched time.Time
	soak    time.Duration
	timeUp  bool
}

// judge returns Unfinished while there is more to wait for.
func (w *workload) judge(m moment) Result {
	w.learnRevision()
	pods := w.currentPods()
	w.review(m, pods)

	r, failing := w.failure(m, pods)
	if !failing {
		w.failingSince = time.Time{}
	} else if w.failingSince.IsZero() {
		w.failingSince = m.now
	}
	waiting := w.waitsFor(pods)
	w.keepSoak(m, pods, waiting == "", failing)
	w.noteProgress(m, waiting, pods)

	confirmed := m.now.Sub(w.failingSince) >= confirmWait && (w.lastCrash == nil || !w.lastCrash.awaitsLog(m.now) || m.now.Sub(w.failingSince) >= logWait)
	switch {
	case failing && (confirmed || m.timeUp):
	case waiting == "" && w.passed(m):
		r = Result{Verdict: Passed, Reason: w.success(m)}
	case m.timeUp:
		r = w.explain(m, pods)
		r.Verdict, r.Reason = TimedOut, "Time ran out: "+cmp.Or(waiting, w.soaked(m))+"."
	default:
		r = Result{Verdict: Unfinished, Reason: "It was left when another failed: " + cmp.Or(waiting, w.soaked(m)) + "."}
	}
	r.Namespace, r.Workload = w.status.Namespace, w.status.Workload
	return r
}

// keepSoak starts the soak, and drops it when a pod that it began with is lost. Scaling does not drop it, or a busy autoscaler
// would keep a good rollout from ever passing.
func (w *workload) keepSoak(m moment, pods []*pod, rolledOut, failing bool) {
	w.soakPods = min(w.soakPods, w.status.Wanted)
	left := countPods(pods, func(p *pod) bool { return p.soaking && p.well() })
	if failing || !w.isJob() && (left < w.soakPods || left == 0 && w.status.Wanted > 0) {
		w.wellSince = time.Time{}
	}
	if rolledOut && !failing && w.wellSince.IsZero() {
		w.wellSince, w.soakPods = m.now, w.status.Wanted
		for _, p := range pods {
			p.soaking = p.well()
		}
	}
}

// review brings what the engine says up to date.
func (w *workload) review(m moment, pods []*pod) {
	// An old ReplicaSet can go on being refused while the new one has all its pods.
	if w.status.Observed && countPods(pods, (*pod).live) < w.status.Wanted {
		w.trouble.update(m.now, func() *classifier.Finding { return m.ofCreation(w) })
	} else {
		w.trouble = trouble{}
	}
	for _, p := range pods {
		p.trouble.update(m.now, func() *classifier.Finding { return m.ofPod(w, p) })
		if c := p.lastCrash; c != nil && (w.lastCrash == nil || !c.at.Before(w.lastCrash.at)) {
			w.lastCrash = c
		}
	}
	if found := w.worstTrouble(pods); found != nil {
		w.lastTrouble = new(resultOf(found))
	} else if slices.ContainsFunc(pods, (*pod).well) {
		w.lastTrouble = nil
	}
}

// failure returns the verdict on a rollout that will not get well by itself.
func (w *workload) failure(m moment, pods []*pod) (r Result, failing bool) {
	s := w.status
	switch {
	case w.isJob() && s.Done:
		return r, false
	case w.superseded:
		return Result{Verdict: Superseded, Reason: "A newer revision replaced this one before it had passed."}, true
	case s.Deleted && (!w.isJob() || s.Failure == ""):
		return Result{Verdict: Failed, Reason: "It was deleted."}, true
	}
	for _, p := range pods {
		if c := p.looped; c != nil && !w.isJob() {
			r, w.lastCrash = m.ofCrash(w, c), c
			r.Verdict, r.Reason = Failed, "Pod "+p.Name+" keeps crashing."
			return r, true
		}
		if reason := p.trouble.lasting(m); reason != "" {
			r = resultOf(p.trouble.found)
			r.Verdict, r.Reason = Failed, "Pod "+p.Name+" cannot start: "+reason+"."
			return r, true
		}
	}
	// A pod of this revision would prove that its account exists, and that the refusal is an older revision's.
	if reason := w.trouble.lasting(m); reason != "" && len(pods) == 0 {
		r = resultOf(w.trouble.found)
		r.Verdict, r.Reason = Failed, "Its pods cannot be created: "+reason+"."
		return r, true
	}
	switch {
	case !s.Observed:
	case s.Failure != "" && !w.deadlineIsStale():
		r = w.explain(m, pods)
		r.Verdict, r.Reason = Failed, s.Failure
		return r, true
	case s.Paused != "":
		return Result{Verdict: Paused, Reason: s.Paused}, true
	}
	return r, false
}

// lasting says why trouble will not mend. It is empty while it may.
func (t *trouble) lasting(m moment) string {
	switch reasonOf(t.found) {
	case event.ImageNotFound, event.ImagePullDenied, event.WrongArchitecture:
		if t.found.Cause == event.ImagePullFailed {
			return "its image cannot be had"
		}
	case event.SecretMissing, event.ConfigMapMissing, event.ServiceAccountMissing:
		if m.watched.Sub(t.since) >= missingWait {
			return fmt.Sprintf("what it needs is still missing after %s", missingWait)
		}
	default:
	}
	return ""
}

// deadlineIsStale reports whether it was an earlier revision that missed the progress deadline.
func (w *workload) deadlineIsStale() bool {
	at := w.status.DeadlineAt
	return !at.IsZero() && (at.Equal(w.staleDeadline) || w.spec != nil && len(w.spec.Revisions) > 0 && at.Before(w.spec.Revisions[0].At))
}

// waitsFor is empty for a workload that has rolled out and is well. Its pods must show that as well as its controller.
func (w *workload) waitsFor(pods []*pod) string {
	s := w.status
	switch {
	case !s.Observed:
		return "its controller has not seen the new spec"
	case w.isJob() && s.Done:
		return ""
	case w.isJob():
		return fmt.Sprintf("%d of %s succeeded", s.Succeeded, count(s.Wanted, "pod"))
	}
	ready := countPods(pods, (*pod).well)
	counted := fmt.Sprintf("%d of %s ready", ready, count(s.Wanted, "new pod"))
	switch blocking := w.blockingPod(); {
	case s.Done && ready >= s.Wanted:
		return ""
	case s.Waiting != "":
		return counted + "; " + s.Waiting
	case blocking != "":
		return counted + "; pod " + blocking + " of an older revision is not ready, and the StatefulSet waits until it is ready or deleted"
	case ready >= s.Wanted:
		return counted + "; its controller has not finished"
	}
	return counted
}

func (w *workload) passed(m moment) bool {
	return !w.wellSince.IsZero() && (w.isJob() || m.watched.Sub(w.wellSince) >= m.soak)
}

func (w *workload) success(m moment) string {
	switch {
	case w.isJob():
		return "It succeeded."
	case w.status.Wanted == 0 && w.status.Workload.Kind == "DaemonSet":
		return "It wants no pods, since no node suits its node selector, affinity and tolerations."
	case w.status.Wanted == 0:
		return "It wants no pods."
	}
	return fmt.Sprintf("%s stayed ready for %s.", count(w.soakPods, "pod"), m.soak)
}

func (w *workload) soaked(m moment) string {
	if w.wellSince.IsZero() {
		return "it was failing too"
	}
	return fmt.Sprintf("it had been well for %s of the soak's %s", max(m.watched.Sub(w.wellSince), 0).Truncate(time.Second), m.soak)
}

// explain returns the best account of why a rollout did not finish. Its verdict is not set.
func (w *workload) explain(m moment, pods []*pod) Result {
	found, c := w.worstTrouble(pods), w.lastCrash
	switch {
	// A container that has crashed is then in back-off or unready, which says less than the crash.
	case c != nil && (found == nil || found.Cause == c.Cause || found.Cause == event.ReadinessProbeFailed && found.Diagnosis == nil):
		return m.ofCrash(w, c)
	case found != nil:
		return resultOf(found)
	case w.lastTrouble != nil && w.status.Failure != "":
		return *w.lastTrouble
	}
	return Result{}
}

// worstTrouble prefers what has a diagnosis, and then anything to not being ready, which every pod is at first.
func (w *workload) worstTrouble(pods []*pod) *classifier.Finding {
	rank := func(f *classifier.Finding) int {
		switch {
		case f == nil:
			return 0
		case f.Cause == event.ReadinessProbeFailed && f.Diagnosis == nil:
			return 1
		case f.Diagnosis == nil:
			return 2
		}
		return 3
	}
	worst := w.trouble.found
	for _, p := range pods {
		if rank(p.trouble.found) > rank(worst) {
			worst = p.trouble.found
		}
	}
	return worst
}

func (w *workload) noteProgress(m moment, waiting string, pods []*pod) {
	p := WorkloadProgress{Name: nameOf(w.status.Namespace, w.status.Workload), State: waiting}
	switch {
	case waiting != "":
	case w.passed(m):
		p.State = stateWell
	case !w.wellSince.IsZero():
		p.State, p.Left = fmt.Sprintf("rolled out; it must stay well for %s", m.soak), max(m.soak-m.now.Sub(w.wellSince), 0)
	default:
		p.State = "failing"
	}
	found, c := w.worstTrouble(pods), w.lastCrash
	switch {
	case waiting == "":
	case found != nil && found.Cause != event.ReadinessProbeFailed && (c == nil || found.Cause != c.Cause):
		p.Cause, p.Trouble = found.Cause, found.Summary
	case c != nil:
		p.Cause, p.Trouble = c.Cause, c.Summary
	}
	w.progress = p
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
