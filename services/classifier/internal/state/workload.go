package state

import (
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// The kinds that rules tell apart.
const (
	KindPod         = "Pod"
	KindNode        = "Node"
	KindSource      = "Source"
	kindNamespace   = "Namespace"
	KindEvent       = "Event"
	kindReplicaSet  = "ReplicaSet"
	kindDeployment  = "Deployment"
	kindStatefulSet = "StatefulSet"
	kindDaemonSet   = "DaemonSet"
	KindJob         = "Job"
	KindCronJob     = "CronJob"

	rememberedVerdicts = 10
)

// IsController reports whether the kind is one of Kubernetes' own that make pods.
func IsController(kind string) bool {
	return slices.Contains([]string{kindDeployment, kindReplicaSet, "ReplicationController", kindStatefulSet, kindDaemonSet, KindJob, KindCronJob}, kind)
}

// Workload is whatever has one incident at a time: a controller, a bare pod, a node or a source.
// It goes by name, since a pod may name its workload before we have seen that.
type Workload struct {
	Cluster    string            `json:"cluster"`
	SourceName string            `json:"source"`
	Namespace  string            `json:"namespace,omitempty"`
	Ref        event.Ref         `json:"ref"`
	Owners     []event.Ref       `json:"owners,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Ignored    string            `json:"ignored,omitempty"`
	Tuning     *Tuning           `json:"tuning,omitempty"`

	// Spec is its last snapshot. There is none for a pod or for an owner of another kind.
	Spec *snapshot.Workload `json:"spec,omitempty"`
	Seen snapshot.Position  `json:"seen,omitzero"`
	Gone bool               `json:"gone,omitempty"`
	// Deleted is true once we were told so. Reappeared means that it was shown again, as by a new leader whose cache
	// is older or has only its ReplicaSets. It then stays gone until it makes a new pod, or until the cache has
	// had time to catch up since ShownAgain.
	Deleted    bool      `json:"deleted,omitempty"`
	Reappeared bool      `json:"haunted,omitempty"`
	ShownAgain time.Time `json:"shownAgain,omitzero"`
	// SpecUnlisted is true from when its Spec was dropped because its kind cannot be listed. Labels and Ignored then stay
	// as they were last seen. Shown holds the poorer ones of a snapshot that may have been made without the right to see them.
	SpecUnlisted bool      `json:"outOfSight,omitempty"`
	Shown        *metadata `json:"shown,omitempty"`
	// RunOnce, Static and NewestPod come from its pods.
	RunOnce   bool      `json:"runOnce,omitempty"`
	Static    bool      `json:"static,omitempty"`
	NewestPod time.Time `json:"newestPod,omitzero"`

	// PodsIgnored is true if only ignored pods counted when it last had any.
	PodsIgnored bool `json:"podsIgnored,omitempty"`
	// Expendable is true if its last pod had a negative priority.
	Expendable bool `json:"expendable,omitempty"`
	// Size is how many pods an owner with no Spec is known to want: those that it began with, or the most that were ready at once.
	// WasReady is true once it has had a ready pod.
	Size     int  `json:"size,omitempty"`
	WasReady bool `json:"wasReady,omitempty"`
	// Handover holds the timers that a pod left when it was deleted at HandoverAt. HandoverRounds counts the pods that did so
	// one after the other, the last of which was created at HandoverBorn.
	Handover       []Timer   `json:"handover,omitempty"`
	HandoverAt     time.Time `json:"handoverAt,omitzero"`
	HandoverRounds int       `json:"handoverRounds,omitempty"`
	HandoverBorn   time.Time `json:"handoverBorn,omitzero"`
	// Held is its crash events that wait for a log.
	Held HeldCrashes `json:"heldCrashes,omitzero"`
	// Downtime is its time with no ready pod. It is nil once that has been worked off.
	Downtime *Downtime `json:"downtime,omitempty"`
	Runs     *Runs     `json:"runs,omitempty"`

	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	// JudgedRun is the failed Job that has been judged.
	JudgedRun   string      `json:"judgedRun,omitempty"`
	Warnings    []Warning   `json:"warnings,omitempty"`
	RuleMatches []ruleMatch `json:"alarms,omitempty"`
	// Since holds the workload's own clocks: when each state began, or zero while it does not hold.
	Since struct {
		Unready    time.Time `json:"unready,omitzero"`
		Stranded   time.Time `json:"stranded,omitzero"`
		Uncreated  time.Time `json:"uncreated,omitzero"`
		RunFailed  time.Time `json:"runFailed,omitzero"`
		Unattended time.Time `json:"unattended,omitzero"`
		AtZero     time.Time `json:"atZero,omitzero"`
		// Lacking starts again with each pod that is newer than LackingPod.
		Lacking    time.Time `json:"lacking,omitzero"`
		LackingPod time.Time `json:"lackingPod,omitzero"`
	} `json:"since,omitzero"`

	Open *incident.Incident `json:"open,omitempty"`
	Last *EndedIncident     `json:"last,omitempty"`
	// Trials say how its latest revisions have run. BadRevisions failed before they had run well, and never recovered.
	Trials       []Trial          `json:"trials,omitempty"`
	BadRevisions []string         `json:"badRevisions,omitempty"`
	Verdicts     []record.Verdict `json:"verdicts,omitempty"`

	Key      string            `json:"-"`
	Source   *Source           `json:"-"`
	Pods     map[*Pod]struct{} `json:"-"`
	Nodes    []*Node           `json:"-"`
	Counters []*CrashCounter   `json:"-"`
	Count    counts            `json:"-"`
	// Touched is true while it is queued to be judged at the end of the step.
	Touched bool `json:"-"`
	// Failing is true if a cause of its own was in force when it was last judged.
	Failing bool `json:"-"`
	// Retuned is true from when its annotations, or what they mean, have changed until that is stored for "crashfeed why".
	Retuned bool `json:"-"`
	// savedHash spares the store a record that has not changed.
	savedHash uint64
	// inLine is true while it is in Memory.failing.
	inLine bool
}

// WorkloadKey names a workload within a partition.
func WorkloadKey(cluster, namespace string, ref event.Ref) string {
	group, _, grouped := strings.Cut(ref.APIVersion, "/")
	if !grouped || group == "apps" || group == "batch" {
		group = ""
	}
	return cluster + "/" + namespace + "/" + ref.Kind + "." + group + "/" + ref.Name
}

// Workload returns the record for a chain, and takes from the chain what only the workload's own snapshot knows better.
func (mem *Memory) Workload(src *Source, namespace string, chain *snapshot.Chain) *Workload {
	return mem.workload(WorkloadKey(src.Cluster, namespace, chain.Workload), src, namespace, chain)
}

func (mem *Memory) workload(key string, src *Source, namespace string, chain *snapshot.Chain) *Workload {
	w := mem.WorkloadAt(key)
	if w == nil {
		w = &Workload{Cluster: src.Cluster, SourceName: src.Name, Namespace: namespace, Ref: chain.Workload, Source: src}
		mem.PutWorkload(key, w)
	}
	if w.Ref.Kind == KindNode {
		return w
	}
	w.MoveTo(src)
	if w.Spec == nil {
		if !w.SpecUnlisted {
			w.Owners, w.Labels, w.Ignored = chain.Owners, chain.Labels, chain.Ignored
		}
		w.setOwnAnnotations(w.withUnseen(chain.Annotations.Where(abovePod), w.cannotSee))
		if chain.Workload.UID != "" {
			w.Ref = chain.Workload
		}
	}
	return w
}

// WorkloadOf returns the workload of a pod, whose record may be nil. A watcher that cannot list Jobs or ReplicaSets
// cannot climb past them, so a pod stays under the workload that it is known to have. It also returns the snapshot, with that owner.
func (mem *Memory) WorkloadOf(src *Source, p *Pod, f *snapshot.Pod) (*Workload, *snapshot.Pod) {
	key := WorkloadKey(src.Cluster, f.Namespace, f.Workload)
	named := mem.WorkloadAt(key)
	cutShort := f.Workload.Kind == KindJob || f.Workload.Kind == kindReplicaSet || f.Workload.UID == ""
	if p != nil && cutShort && (named == nil || named.Spec == nil) {
		if w := p.Workload; w != named && !w.Gone && (w.Spec != nil || w.SpecUnlisted) {
			f = new(*f)
			f.Workload, f.Owners = w.Ref, w.Owners
			key = WorkloadKey(src.Cluster, f.Namespace, f.Workload)
		}
	}
	chain := f.Chain
	if named != nil && !named.IsBare() && !named.Static {
		chain.Labels = named.Labels // One pod's are not the workload's.
	}
	return mem.workload(key, src, f.Namespace, &chain), f
}

// MoveTo hands the workload, and the looks booked for it, to the source that now watches it.
func (w *Workload) MoveTo(src *Source) {
	if w.Source == src {
		return
	}
	delete(w.Source.Schedule.workloads, w)
	for p := range w.Pods {
		delete(w.Source.Schedule.pods, p)
		src.Schedule.WakePod(p, time.Time{})
	}
	w.Source, w.SourceName = src, src.Name
}

// LearnSuccess takes a pod's success for its workload's, where no Job says better.
func (w *Workload) LearnSuccess(p *Pod, at time.Time) {
	if w.Spec == nil && p.Snapshot != nil && p.Snapshot.Phase == "Succeeded" && p.Snapshot.RestartPolicy != "Always" {
		w.LastSuccess = instant.Latest(w.LastSuccess, at)
	}
}

// IsBatch is true for a Job, and for what runs Jobs.
func (w *Workload) IsBatch() bool {
	return w.Ref.Kind == KindJob || w.Ref.Kind == KindCronJob || platform.MakesJobs(w.Ref)
}

// KnownByJobs is true for a workload whose own object is not watched, and whose Jobs may all be cleaned up while it lives on.
func (w *Workload) KnownByJobs() bool {
	return w.Ref.Kind == KindCronJob && !w.UnlistedSince().IsZero() || platform.MakesJobs(w.Ref)
}

// MakesOwnPods is true for a long-running owner of a custom kind with no built-in controller below it, so that nothing says
// how many pods it wants.
func (w *Workload) MakesOwnPods() bool {
	return w.Spec == nil && !w.SpecUnlisted && strings.Contains(w.Ref.APIVersion, ".") && w.Ref.Kind != KindSource && w.LongRunning() && w.UnlistedSince().IsZero()
}

// IsBare is true for a pod with no owner.
func (w *Workload) IsBare() bool { return w.Ref.Kind == KindPod && !w.Static }

// LongRunning is true for a workload that should always have ready pods.
func (w *Workload) LongRunning() bool { return !w.IsBatch() && !w.IsBare() && !w.RunOnce }

// IgnoredBy names the rule or annotation that hides the workload, if one does.
func (w *Workload) IgnoredBy() string {
	if w.Ignored == "" && w.PodsIgnored {
		return "what covers its pods"
	}
	return w.Ignored
}

// ScaledAway is true for a workload that is deleted or scaled to zero.
func (w *Workload) ScaledAway() bool { return w.Gone || w.Spec != nil && w.Spec.Desired == 0 }

// Wanted is how many ready pods the workload could have now.
func (w *Workload) Wanted() int {
	if w.Spec != nil {
		return w.Spec.Desired - w.Count.OnDownNode
	}
	return max(w.Count.Live-w.Count.OnDownNode, 1)
}

// MayLackPods is false only if the workload is seen to have created all the pods that it needs.
func (w *Workload) MayLackPods() bool {
	return w.Spec == nil || w.Spec.Lacking || !w.Source.UnlistedSince(PodOwnerKind(w.Ref.Kind), w.Namespace).IsZero()
}

// SucceededSince reports whether a run succeeded after a failure of a pod created at that time.
func (w *Workload) SucceededSince(podCreated time.Time) bool {
	return !w.LastSuccess.IsZero() && (w.Ref.Kind == KindJob && w.Spec != nil || w.LastSuccess.After(podCreated))
}

// About names the workload in an event.
func (w *Workload) About() event.About {
	return event.About{Cluster: w.Cluster, Source: w.SourceName, Namespace: w.Namespace, Workload: w.Ref, Owners: w.Owners, Labels: w.Labels}
}

// DropWorkload forgets a workload and its verdicts.
func (mem *Memory) DropWorkload(w *Workload) {
	delete(mem.workloads, w.Key)
	delete(w.Source.Schedule.workloads, w)
	mem.SaveWorkload(w)
	mem.saveVerdicts(w)
}

// RestsWithoutPods is true for a workload that may be well and have no pod by which "crashfeed why" could find it.
func (w *Workload) RestsWithoutPods() bool {
	return w.Ref.Kind == KindCronJob || w.Spec != nil && w.Spec.Desired == 0 && !w.IsBatch()
}

// NoteResting keeps such a workload known by a list of verdicts, if only an empty one. It takes what was so before a change.
func (mem *Memory) NoteResting(w *Workload, rested bool) {
	if rested || w.RestsWithoutPods() {
		mem.saveVerdicts(w)
	}
}

// CurrentRevision is empty if the workload's revisions are not known.
func (w *Workload) CurrentRevision() string {
	if w.Spec == nil || len(w.Spec.Revisions) == 0 {
		return ""
	}
	return w.Spec.Revisions[0].Hash
}

// FailedRunAt is when its last Job failed, or zero.
func (w *Workload) FailedRunAt() time.Time {
	if w.Spec == nil || w.Spec.FailedRun == nil {
		return time.Time{}
	}
	return w.Spec.FailedRun.At
}

// DiffersFromSaved reports whether the encoded record has changed since the last call.
func (w *Workload) DiffersFromSaved(value []byte) bool {
	before := w.savedHash
	w.savedHash = xxhash.Sum64(value)
	return w.savedHash != before
}

// Unused reports whether nothing is left of the workload but the memory of its last incident.
func (w *Workload) Unused() bool {
	return w.Open == nil && len(w.Held.Crashes) == 0 &&
		len(w.Pods) == 0 && len(w.Nodes) == 0 && len(w.RuleMatches) == 0 && len(w.Warnings) == 0 && (w.Spec == nil || w.Gone)
}
