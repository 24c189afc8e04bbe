package engine

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// versionMemory is how long a resourceVersion outranks a lower one. A new leader's cache lags by seconds,
// while a restored etcd rewinds for good.
const versionMemory = 5 * time.Minute

// maxSkew is the most that the watcher's clock is taken to be ahead of the API server's.
const maxSkew = 15 * time.Minute

type podKey struct{ cluster, uid string }

// pod is what the engine remembers of a pod. For one that is well, that is little.
type pod struct {
	UID         string    `json:"uid"`
	Name        string    `json:"name"`
	WorkloadKey string    `json:"workload"`
	Created     time.Time `json:"created,omitzero"`
	Index       *int      `json:"index,omitempty"`
	Revision    string    `json:"revision,omitempty"`
	Ignored     string    `json:"ignored,omitempty"`

	Seen            snapshot.Position `json:"seen"`
	Updated         time.Time         `json:"updated,omitzero"`
	ResourceVersion uint64            `json:"rv,omitempty"`
	// Present is true while it exists. Otherwise the record goes at Expires, and if Deleted it cannot come back.
	Present bool      `json:"present,omitempty"`
	Deleted bool      `json:"deleted,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// FirstSight lasts until a pod that predates us has been judged. Deferred waits for the end of a full list.
	FirstSight bool `json:"firstSight,omitempty"`
	Deferred   bool `json:"deferred,omitempty"`

	// Facts is the last snapshot, kept only while a rule may still need it.
	Facts      *snapshot.Pod `json:"facts,omitempty"`
	Containers []container   `json:"containers,omitempty"`
	WasReady   bool          `json:"wasReady,omitempty"`
	// Boot is a hash of its node's boot id, which last changed at Rebooted.
	Boot     uint64    `json:"boot,omitempty"`
	Rebooted time.Time `json:"rebooted,omitzero"`
	// PlannedOutage is true from when its node was leaving until the pod is next ready on one that is not.
	PlannedOutage bool `json:"plannedOutage,omitempty"`

	Warnings []warning `json:"warnings,omitempty"`
	// Progress is when an Event last showed it past mounting and sandbox.
	Progress time.Time `json:"progress,omitzero"`
	Timers   []timer   `json:"timers,omitempty"`
	// Doom is the kubelet's word that it ends the pod for a fault. Mourned is true once its death has been judged.
	Doom    *doom `json:"doom,omitempty"`
	Mourned bool  `json:"mourned,omitempty"`

	// Incident is the last that it failed in, Labels those of its part in that one, and Crashes its share of that one's.
	Incident string              `json:"incident,omitempty"`
	Labels   map[string]string   `json:"labels,omitempty"`
	Crashes  map[event.Cause]int `json:"crashes,omitempty"`
	Standing standing            `json:"standing,omitempty"`

	workload *workload
}

func (p *pod) join(w *workload) {
	if old := p.workload; old != nil {
		old.count.add(p.Standing, -1)
		delete(old.pods, p)
		delete(old.source.agenda.pods, p)
	}
	p.workload, p.WorkloadKey = w, w.key
	w.count.add(p.Standing, 1)
	if w.pods == nil {
		w.pods = map[*pod]struct{}{}
	}
	w.pods[p] = struct{}{}
}

// podRecord returns a pod's record. A new one is a tombstone until a fresh snapshot shows the pod.
func (e *Engine) podRecord(w *workload, uid, name string) *pod {
	key := podKey{w.Cluster, uid}
	p := e.pods[key]
	if p == nil {
		p = &pod{UID: uid, Name: name, Expires: e.step.now.Add(tombstoneLife)}
		e.pods[key] = p
		p.join(w)
	}
	return p
}

func (e *Engine) observePod(src *source, s *snapshot.Snapshot, fresh bool) {
	facts := *s.Pod
	facts.Inventory = nil
	p := e.pods[podKey{src.Cluster, facts.UID}]
	if p != nil && fresh && !s.Deleted && p.outranks(&facts, src.Now) {
		p.Seen, fresh = s.Position, false
	}
	if p == nil || fresh {
		w := e.workloadOf(src, p, &facts)
		p = e.podRecord(w, facts.UID, facts.Name)
		if p.workload != w {
			e.touch(p.workload)
			p.set(isDead, false)
			p.join(w)
		}
		w.learnFromPod(&facts)
	}
	if p.Updated.IsZero() {
		// One that is far older than our last sight of the cluster has only now come into the source's namespaces.
		predates := latest(src.FirstSeen.Truncate(time.Second), src.Alive.Add(-maxSkew))
		p.FirstSight = s.Listed && !src.Primed || !src.watches(facts.Namespace) || !facts.Created.IsZero() && facts.Created.Before(predates)
		p.Created, p.Index, p.Revision, p.Ignored = facts.Created, facts.InstanceIndex, facts.Revision, facts.Ignored
	}
	if !fresh {
		e.collectEnds(p, &facts, false)
		if p.Facts == nil && p.hasPending() {
			e.judgeEnds(p, &facts, true)
		}
		if p.deferred() {
			e.savePod(p)
		} else {
			e.review(p)
		}
		return
	}

	p.Seen, p.Updated, p.ResourceVersion = s.Position, src.Now, facts.ResourceVersion
	p.Revision, p.Ignored, p.Facts = facts.Revision, facts.Ignored, &facts
	p.Present, p.Expires = true, time.Time{}
	p.PlannedOutage = facts.Node.Leaving || p.PlannedOutage
	if boot := hash(facts.Node.BootID); facts.Node.BootID != "" && boot != p.Boot {
		if p.Boot != 0 {
			p.Rebooted = src.Now
		}
		p.Boot = boot
	}
	e.collectEnds(p, &facts, true)
	if w := p.workload; w.Ref.Kind == kindCronJob && p.is(isLive) && len(p.Timers) > 0 && (s.Deleted || !facts.DeleteBy.IsZero()) {
		w.Handover, w.HandoverAt = slices.Clone(p.Timers), src.Now
	}
	p.takeStanding()
	if p.is(isReady) {
		// Until the kubelet speaks after a reboot, the status is still that of the last boot.
		outdated := slices.ContainsFunc(p.Containers, func(m container) bool { return m.Run.rebooted(&facts) && !m.hasEnded(m.Run.ID) })
		p.WasReady, p.PlannedOutage = true, facts.Node.Leaving || p.PlannedOutage && outdated && src.Now.Sub(p.Rebooted) < rebootAftermath
	}
	if s.Deleted {
		p.Deleted = true
		e.bury(p)
	} else {
		e.saveInventory(src.Cluster, p.UID, s.Pod)
	}
	if p.Deferred = p.deferred() || s.Listed && !p.well(); p.Deferred {
		e.savePod(p)
		e.touch(p.workload)
		return
	}
	e.review(p)
}

// deferred reports whether the pod waits for the end of a list. It cannot outlast the list, whatever set the flag.
func (p *pod) deferred() bool { return p.Deferred && !p.workload.source.complete() }

// outranks reports whether the record is newer than a snapshot that a new leader took from an older cache.
func (p *pod) outranks(facts *snapshot.Pod, now time.Time) bool {
	return p.Deleted || facts.ResourceVersion != 0 && facts.ResourceVersion < p.ResourceVersion && now.Sub(p.Updated) < versionMemory
}

// bury turns the record into a tombstone.
func (e *Engine) bury(p *pod) {
	p.Present, p.Expires = false, e.step.now.Add(tombstoneLife)
	p.workload.count.add(p.Standing, -1)
	p.Standing, p.Timers = 0, nil
	e.saveInventory(p.workload.Cluster, p.UID, nil)
}

// review runs every rule on a pod. With nothing new and no timer due, it changes nothing.
func (e *Engine) review(p *pod) {
	w := p.workload
	delete(w.source.agenda.pods, p)
	e.savePod(p)
	e.touch(w)
	if p.Deferred = p.deferred(); p.Deferred {
		return
	}
	if p.Facts != nil {
		e.judgeEnds(p, p.Facts, false)
	}
	e.judgeDeath(p)
	if p.Present {
		e.judgeState(p)
	}
	p.FirstSight = p.FirstSight && p.Updated.IsZero()
	switch {
	case p.hasPending():
	case !p.Present && podDue(p, p.Expires):
		e.dropPod(p)
	case !p.Present:
		p.Facts, p.Warnings = nil, nil
	case p.well() && !p.is(isFailing), p.Mourned && len(p.Timers) == 0:
		p.Facts = nil
	}
}

func (e *Engine) dropPod(p *pod) {
	w := p.workload
	if p.Present {
		e.bury(p)
	}
	delete(e.pods, podKey{w.Cluster, p.UID})
	delete(w.pods, p)
	delete(w.source.agenda.pods, p)
	e.savePod(p)
}

// inGrace reports whether the pod is still too young to count.
func (e *Engine) inGrace(p *pod) bool {
	grace := e.limits().StartupGrace
	if grace == 0 || !e.step.now.Before(p.Created.Add(grace)) {
		return false
	}
	p.workload.source.agenda.wakePod(p, p.Created.Add(grace))
	return true
}

// excuse names the setting that hides the pod's failures, if one does.
func (e *Engine) excuse(p *pod) string {
	switch {
	case p.Ignored != "":
		return "ignored by " + p.Ignored
	case p.workload.keepsMarks() && p.workload.Ignored != "":
		return "ignored by " + p.workload.Ignored
	case e.inGrace(p):
		return "the pod is younger than startupGrace"
	}
	return ""
}

// raisePod puts a pod's failure into its workload's incident, and reports whether it counts.
func (e *Engine) raisePod(p *pod, f *failure) bool {
	w := p.workload
	if why := e.excuse(p); why != "" {
		e.note(w, p, f.Container, f.Summary, why, "")
		return false
	}
	f.Pod, f.PodUID, f.InstanceIndex = p.Name, p.UID, p.Index
	f.Revision, f.Born = p.Revision, p.Created
	f.Events = p.evidence(f.Container)
	f.Labels, f.FirstSight = p.labelsFor(f), p.FirstSight
	if !e.raise(w, f) {
		return false
	}
	if p.Labels = f.Labels; p.Incident != w.Open.ID {
		p.Incident, p.Crashes = w.Open.ID, nil
	}
	return true
}
