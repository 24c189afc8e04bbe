package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	kindPod         = "Pod"
	kindNode        = "Node"
	kindSource      = "Source"
	kindNamespace   = "Namespace"
	kindEvent       = "Event"
	kindReplicaSet  = "ReplicaSet"
	kindDeployment  = "Deployment"
	kindStatefulSet = "StatefulSet"
	kindDaemonSet   = "DaemonSet"
	kindJob         = "Job"
	kindCronJob     = "CronJob"

	rememberedVerdicts = 10
)

func isController(kind string) bool {
	return slices.Contains([]string{kindDeployment, kindReplicaSet, "ReplicationController", kindStatefulSet, kindDaemonSet, kindJob, kindCronJob}, kind)
}

// workload is whatever has one incident at a time: a controller, a bare pod, a node or a source.
// It goes by name, since a pod may name its workload before we have seen that.
type workload struct {
	Cluster    string            `json:"cluster"`
	SourceName string            `json:"source"`
	Namespace  string            `json:"namespace,omitempty"`
	Ref        event.Ref         `json:"ref"`
	Owners     []event.Ref       `json:"owners,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Ignored    string            `json:"ignored,omitempty"`

	// Spec is its last snapshot. There is none for a pod or for an owner of another kind.
	Spec *snapshot.Workload `json:"spec,omitempty"`
	Seen snapshot.Position  `json:"seen,omitzero"`
	Gone bool               `json:"gone,omitempty"`
	// Deleted is true once we were told so. Haunted means that it was shown again, as by a new leader whose cache
	// is older or has only its ReplicaSets. It then stays gone until it makes a new pod, or until the cache has
	// had time to catch up since ShownAgain.
	Deleted    bool      `json:"deleted,omitempty"`
	Haunted    bool      `json:"haunted,omitempty"`
	ShownAgain time.Time `json:"shownAgain,omitzero"`
	// OutOfSight is true from when its Spec was dropped because its kind cannot be listed. Labels and Ignored then stay
	// as they were last seen. Shown holds the poorer ones of a snapshot that may have been made without the right to see them.
	OutOfSight bool   `json:"outOfSight,omitempty"`
	Shown      *marks `json:"shown,omitempty"`
	// RunOnce, Static and NewestPod come from its pods.
	RunOnce   bool      `json:"runOnce,omitempty"`
	Static    bool      `json:"static,omitempty"`
	NewestPod time.Time `json:"newestPod,omitzero"`

	// PodsIgnored is true if only ignored pods counted when it last had any.
	PodsIgnored bool `json:"podsIgnored,omitempty"`
	// Handover holds the timers of a CronJob's last pod, for a next run that replaces it before they are due.
	Handover   []timer   `json:"handover,omitempty"`
	HandoverAt time.Time `json:"handoverAt,omitzero"`

	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	// JudgedRun is the failed Job that has had its verdict.
	JudgedRun string    `json:"judgedRun,omitempty"`
	Warnings  []warning `json:"warnings,omitempty"`
	Alarms    []alarm   `json:"alarms,omitempty"`
	// Since says how long each of its own states has lasted.
	Since struct {
		Unready    time.Time `json:"unready,omitzero"`
		Stranded   time.Time `json:"stranded,omitzero"`
		Uncreated  time.Time `json:"uncreated,omitzero"`
		RunFailed  time.Time `json:"runFailed,omitzero"`
		Unattended time.Time `json:"unattended,omitzero"`
	} `json:"since,omitzero"`

	Open *incident `json:"open,omitempty"`
	Last *ended    `json:"last,omitempty"`
	// BadRevisions never recovered.
	BadRevisions []string         `json:"badRevisions,omitempty"`
	Verdicts     []record.Verdict `json:"verdicts,omitempty"`

	key     string
	source  *source
	pods    map[*pod]struct{}
	nodes   []*node
	tallies []*tally
	count   census
	touched bool
	// failing is true if a cause of its own was in force when it was last settled.
	failing bool
	// savedHash spares the store a record that has not changed.
	savedHash uint64
}

// ended is what the next incident needs to know of the last.
type ended struct {
	ID    string    `json:"id"`
	At    time.Time `json:"at"`
	Flaps int       `json:"flaps,omitempty"`
}

func workloadKey(cluster, namespace string, ref event.Ref) string {
	group, _, grouped := strings.Cut(ref.APIVersion, "/")
	if !grouped || group == "apps" || group == "batch" {
		group = ""
	}
	return cluster + "/" + namespace + "/" + ref.Kind + "." + group + "/" + ref.Name
}

// workload returns the record for a chain, and takes from the chain what only the workload's own snapshot knows better.
func (e *Engine) workload(src *source, namespace string, chain *snapshot.Chain) *workload {
	key := workloadKey(src.Cluster, namespace, chain.Workload)
	w := e.workloads[key]
	if w == nil {
		w = &workload{Cluster: src.Cluster, SourceName: src.Name, Namespace: namespace, Ref: chain.Workload, key: key, source: src}
		e.workloads[key] = w
	}
	if w.Ref.Kind == kindNode {
		return w
	}
	w.moveTo(src)
	if w.Spec == nil {
		if !w.OutOfSight {
			w.Owners, w.Labels, w.Ignored = chain.Owners, chain.Labels, chain.Ignored
		}
		if chain.Workload.UID != "" {
			w.Ref = chain.Workload
		}
	}
	return w
}

// workloadOf returns the workload of a pod, whose record may be nil. A watcher that cannot list Jobs or ReplicaSets
// cannot climb past them, so a pod stays under the workload that it is known to have.
func (e *Engine) workloadOf(src *source, p *pod, f *snapshot.Pod) *workload {
	named := e.workloads[workloadKey(src.Cluster, f.Namespace, f.Workload)]
	cutShort := f.Workload.Kind == kindJob || f.Workload.Kind == kindReplicaSet || f.Workload.UID == ""
	if p != nil && cutShort && (named == nil || named.Spec == nil) {
		if w := p.workload; w != named && !w.Gone && (w.Spec != nil || w.OutOfSight) {
			f.Workload, f.Owners = w.Ref, w.Owners
		}
	}
	chain := f.Chain
	if named != nil && !named.isBare() && !named.Static {
		chain.Labels = named.Labels // One pod's are not the workload's.
	}
	return e.workload(src, f.Namespace, &chain)
}

// moveTo hands the workload, and the looks booked for it, to the source that now watches it.
func (w *workload) moveTo(src *source) {
	if w.source == src {
		return
	}
	delete(w.source.agenda.workloads, w)
	for p := range w.pods {
		delete(w.source.agenda.pods, p)
		src.agenda.wakePod(p, time.Time{})
	}
	w.source, w.SourceName = src, src.Name
}

// learnSuccess takes a pod's success for its workload's, where no Job says better.
func (w *workload) learnSuccess(p *pod, at time.Time) {
	if w.Spec == nil && p.Facts != nil && p.Facts.Phase == "Succeeded" && p.Facts.RestartPolicy != "Always" {
		w.LastSuccess = latest(w.LastSuccess, at)
	}
}

func (w *workload) isBatch() bool { return w.Ref.Kind == kindJob || w.Ref.Kind == kindCronJob }
func (w *workload) isBare() bool  { return w.Ref.Kind == kindPod && !w.Static }

func (w *workload) longRunning() bool { return !w.isBatch() && !w.isBare() && !w.RunOnce }

func (w *workload) ignoredBy() string {
	if w.Ignored == "" && w.PodsIgnored {
		return "what covers its pods"
	}
	return w.Ignored
}

// retired is true for a workload that nobody wants to run.
func (w *workload) retired() bool { return w.Gone || w.Spec != nil && w.Spec.Desired == 0 }

// wanted is how many ready pods the workload could have now.
func (w *workload) wanted() int {
	if w.Spec != nil {
		return w.Spec.Desired - w.count.away
	}
	return max(w.count.live-w.count.away, 1)
}

// mayLackPods is false only if the workload is seen to have created all the pods that it needs.
func (w *workload) mayLackPods() bool {
	return w.Spec == nil || w.Spec.Lacking || !w.source.unlistedSince(podOwnerKind(w.Ref.Kind), w.Namespace).IsZero()
}

// succeededSince reports whether a run succeeded after a failure of a pod created at that time.
func (w *workload) succeededSince(born time.Time) bool {
	return !w.LastSuccess.IsZero() && (w.Ref.Kind == kindJob && w.Spec != nil || w.LastSuccess.After(born))
}

func (w *workload) about() event.About {
	return event.About{Cluster: w.Cluster, Source: w.SourceName, Namespace: w.Namespace, Workload: w.Ref, Owners: w.Owners, Labels: w.Labels}
}

// note keeps a decision for "crashfeed why".
func (e *Engine) note(w *workload, p *pod, container, seen, rule string, cause event.Cause) {
	v := record.Verdict{Container: container, Seen: seen, Rule: rule, Cause: cause}
	if p != nil {
		v.Pod = p.Name
	}
	if slices.ContainsFunc(w.Verdicts, func(old record.Verdict) bool { old.At = time.Time{}; return old == v }) {
		return
	}
	v.At = e.step.now
	w.Verdicts = keepLast(w.Verdicts, v, rememberedVerdicts)
	e.saveVerdicts(w)
}

// collect drops the record of a workload of which nothing is left.
func (e *Engine) collect(w *workload) {
	if w.Open != nil || len(w.pods) > 0 || len(w.nodes) > 0 || len(w.Alarms) > 0 || len(w.Warnings) > 0 || w.Spec != nil && !w.Gone {
		return
	}
	if w.Last == nil || workloadDue(w, w.Last.At.Add(e.limits().FlapWindow)) {
		e.dropWorkload(w)
	}
}

func (e *Engine) dropWorkload(w *workload) {
	delete(e.workloads, w.key)
	delete(w.source.agenda.workloads, w)
	e.saveWorkload(w)
	if len(w.Verdicts) > 0 {
		e.saveVerdicts(w)
	}
}
