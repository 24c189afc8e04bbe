package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// VersionMemory is how long a resourceVersion outranks a lower one. A new leader's cache lags by seconds,
// while a restored etcd rewinds for good.
const VersionMemory = 5 * time.Minute

// maxSkew is the most that the watcher's clock is taken to be ahead of the API server's.
const maxSkew = 15 * time.Minute

// PodKey names a pod within a partition.
type PodKey struct{ Cluster, UID string }

// Pod is what the engine remembers of a pod. For one that is well, that is little.
type Pod struct {
	UID         string    `json:"uid"`
	Name        string    `json:"name"`
	WorkloadKey string    `json:"workload"`
	Created     time.Time `json:"created,omitzero"`
	Index       *int      `json:"index,omitempty"`
	Revision    string    `json:"revision,omitempty"`
	Ignored     string    `json:"ignored,omitempty"`
	// Own holds the annotations that tune it and that are on the pod itself.
	Own *snapshot.Annotations `json:"annotations,omitempty"`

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

	// Snapshot is the last snapshot, kept only while a rule may still need it.
	Snapshot   *snapshot.Pod `json:"facts,omitempty"`
	Containers []Container   `json:"containers,omitempty"`
	WasReady   bool          `json:"wasReady,omitempty"`
	// Downtime is set once it has turned unready after being ready.
	Downtime *Downtime `json:"downtime,omitempty"`
	// Boot is a hash of its node's boot id, which last changed at Rebooted.
	Boot     uint64    `json:"boot,omitempty"`
	Rebooted time.Time `json:"rebooted,omitzero"`
	// PlannedOutage is true from when its node was leaving until the pod is next ready on one that is not.
	PlannedOutage bool `json:"plannedOutage,omitempty"`

	Warnings []Warning `json:"warnings,omitempty"`
	// Progress is when an Event last showed it past mounting and sandbox.
	Progress time.Time `json:"progress,omitzero"`
	Timers   []Timer   `json:"timers,omitempty"`
	// Termination is the kubelet's word that it ends the pod for a fault. EndJudged is true once its end has been judged.
	Termination *Termination `json:"doom,omitempty"`
	EndJudged   bool         `json:"mourned,omitempty"`

	// Incident is the last that it failed in, Labels those of its part in that one, and Crashes its share of that one's.
	Incident string              `json:"incident,omitempty"`
	Labels   map[string]string   `json:"labels,omitempty"`
	Crashes  map[event.Cause]int `json:"crashes,omitempty"`
	Flags    flags               `json:"standing,omitempty"`

	Workload *Workload `json:"-"`
}

// Join moves the pod, and its share of the counts, to a workload.
func (p *Pod) Join(w *Workload) {
	if old := p.Workload; old != nil {
		old.Count.add(p.Flags, -1)
		delete(old.Pods, p)
		delete(old.Source.Schedule.pods, p)
	}
	p.Workload, p.WorkloadKey = w, w.Key
	w.Count.add(p.Flags, 1)
	if w.Pods == nil {
		w.Pods = map[*Pod]struct{}{}
	}
	w.Pods[p] = struct{}{}
}

// PodRecord returns a pod's record. A new one is a tombstone until a fresh snapshot shows the pod.
func (mem *Memory) PodRecord(w *Workload, uid, name string, now time.Time) *Pod {
	p := mem.Pod(w.Cluster, uid)
	if p == nil {
		p = &Pod{UID: uid, Name: name, Expires: now.Add(TombstoneLife)}
		mem.PutPod(PodKey{w.Cluster, uid}, p)
		p.Join(w)
	}
	return p
}

// Introduce fills in a record from the first snapshot that shows its pod.
func (p *Pod) Introduce(src *Source, f *snapshot.Pod, listed bool) {
	// One that is far older than our last sight of the cluster has only now come into the source's namespaces.
	predates := instant.Latest(src.FirstSeen.Truncate(time.Second), src.Alive.Add(-maxSkew))
	p.FirstSight = listed && !src.EverSynced || !src.Watches(f.Namespace) || !f.Created.IsZero() && f.Created.Before(predates)
	p.Created, p.Index, p.Revision, p.Ignored = f.Created, f.InstanceIndex, f.Revision, f.Ignored
	p.Own = f.Annotations.Where(OnPod)
}

// Update takes a snapshot that is newer than the record.
func (p *Pod) Update(f *snapshot.Pod, at snapshot.Position, now time.Time) {
	p.Seen, p.Updated, p.ResourceVersion = at, now, f.ResourceVersion
	p.Revision, p.Ignored, p.Snapshot = f.Revision, f.Ignored, f
	p.Present, p.Expires, p.Own = true, time.Time{}, f.Annotations.Where(OnPod)
	p.Workload.followPod(p)
	p.PlannedOutage = f.Node.Leaving || p.PlannedOutage
	if boot := Hash(f.Node.BootID); f.Node.BootID != "" && boot != p.Boot {
		if p.Boot != 0 {
			p.Rebooted = now
		}
		p.Boot = boot
	}
}

// DropInventory keeps the inventory's entry out of the record. Most snapshots are let go at once, so they are copied only here.
func (p *Pod) DropInventory() {
	if p.Snapshot != nil && p.Snapshot.Inventory != nil {
		p.Snapshot = new(*p.Snapshot)
		p.Snapshot.Inventory = nil
	}
}

// RebootAftermath is how long after a new boot id an end is put down to it. A run that lasts longer began in
// that boot, and its pod's update had merely overtaken the node's.
const RebootAftermath = 3 * time.Minute

// UpdateStatus follows Update, once the snapshot's ends have been collected.
func (p *Pod) UpdateStatus(deleted bool, now time.Time) {
	f := p.Snapshot
	w := p.Workload
	if p.Is(IsLive) && (deleted || !f.DeleteBy.IsZero()) {
		if len(p.Timers) > 0 && !p.WasReady {
			w.handOver(p, now)
		}
		if w.Downtime != nil && p.Created.After(w.Downtime.Began) {
			w.Downtime.Spells++
		}
	}
	p.takeFlags()
	p.noteTrial(now)
	if !p.WasReady && !p.FirstSight && (p.Is(IsReady) || f.Phase == "Succeeded" && f.DeleteBy.IsZero()) {
		w.EndHandover()
	}
	if p.Is(IsReady) {
		// Until the kubelet speaks after a reboot, the status is still that of the last boot.
		outdated := slices.ContainsFunc(p.Containers, func(m Container) bool { return m.Run.Rebooted(f) && !m.HasEnded(m.Run.ID) })
		p.WasReady, p.PlannedOutage = true, f.Node.Leaving || p.PlannedOutage && outdated && now.Sub(p.Rebooted) < RebootAftermath
	}
}

// AwaitsList reports whether the pod waits for the end of a list. It cannot outlast the list, whatever set the flag.
func (p *Pod) AwaitsList() bool { return p.Deferred && !p.Workload.Source.Complete() }

// Outranks reports whether the record is newer than a snapshot that a new leader took from an older cache.
func (p *Pod) Outranks(facts *snapshot.Pod, now time.Time) bool {
	return p.Deleted || facts.ResourceVersion != 0 && facts.ResourceVersion < p.ResourceVersion && now.Sub(p.Updated) < VersionMemory
}

// Tombstone turns the record into a tombstone, which recognises late snapshots of the pod.
func (mem *Memory) Tombstone(p *Pod, now time.Time) {
	p.Present, p.Expires = false, now.Add(TombstoneLife)
	p.Workload.Count.add(p.Flags, -1)
	p.Flags, p.Timers = 0, nil
	mem.SaveInventory(p.Workload.Cluster, p.UID, nil)
}

// DropPod forgets a pod.
func (mem *Memory) DropPod(p *Pod) {
	w := p.Workload
	if p.Present {
		mem.Tombstone(p, time.Time{})
	}
	delete(mem.pods, PodKey{w.Cluster, p.UID})
	delete(w.Pods, p)
	delete(w.Source.Schedule.pods, p)
	mem.SavePod(p)
}

// Timer runs while a pod is in a state that becomes a failure if it lasts.
type Timer struct {
	Key   string    `json:"key"`
	Since time.Time `json:"since"`
	// Trigger tells this episode from the pod's others by the object's content.
	Trigger string `json:"trigger"`
}

// LastCrash returns a copy of the crash from which one of the pod's containers has not come back.
func (p *Pod) LastCrash() *incident.Failure {
	for _, m := range p.Containers {
		if m.History != nil && m.History.LastCrash != nil {
			return new(*m.History.LastCrash)
		}
	}
	return nil
}

// TakeLog gives a log to the pending end and the incident that await it. It returns the workload if its incident did.
func (mem *Memory) TakeLog(cluster string, log *snapshot.Log) *Workload {
	p := mem.Pod(cluster, log.PodUID)
	if p == nil {
		return nil
	}
	if h := p.Container(log.Container).History; h != nil {
		// Where a dump names no container ids, a log is the newest end's.
		for i := range slices.Backward(h.Pending) {
			if x := &h.Pending[i]; x.ContainerID() == log.ContainerID && !log.Running {
				x.Log, x.LogPending, x.Dependency = log.Text, false, cmp.Or(log.Dependency, x.Dependency)
				mem.SavePod(p)
				break
			}
		}
	}
	if w := p.Workload; w.Open != nil && (w.Open.TakeLog(log) || p.offerLog(log)) {
		return w
	}
	return nil
}

// offerLog places a log that was not promised. That of a run which goes on says why it is not ready, and nothing of an earlier
// crash. Any other must be the last crash's, since the pod may have had other labels, and so other readers, before that.
func (p *Pod) offerLog(log *snapshot.Log) bool {
	if log.Running {
		return p.Workload.Open.OfferLog(p.LastLabels(), event.ReadinessProbeFailed, log)
	}
	h := p.Container(log.Container).History
	if h == nil || h.LastCrash == nil || h.LastCrash.Trigger != Digest(p.Workload.Cluster, p.UID, log.Container, log.ContainerID) {
		return false
	}
	return p.Workload.Open.OfferLog(p.LabelsFor(h.LastCrash), h.LastCrash.Cause, log)
}
