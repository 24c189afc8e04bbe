// Package snapshot holds what a watcher tells a classifier: facts, redacted, with no judgement.
// A snapshot and all that it points to are read-only once built.
package snapshot

import (
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Snapshot is one message of one partition. Exactly one of the pointer fields is set.
type Snapshot struct {
	Cluster string `json:"cluster"`
	// Source names the watcher's share of the cluster: "all", or a name for its set of namespaces.
	Source   string `json:"source"`
	Position `pack:"Position"`
	// At is when the watcher observed it, by the watcher's clock.
	At time.Time `json:"at"`
	// Listed marks an object sent as part of a full list, which a Synced closes. Judgement waits for that.
	Listed bool `json:"listed,omitempty"`
	// Deleted marks the last known state of a pod, workload or node.
	Deleted bool `json:"deleted,omitempty"`

	Pod      *Pod      `json:"pod,omitempty"`
	Workload *Workload `json:"workload,omitempty"`
	Node     *Node     `json:"node,omitempty"`
	Event    *Event    `json:"event,omitempty"`
	Log      *Log      `json:"log,omitempty"`
	Tick     *Tick     `json:"tick,omitempty"`
	Synced   *Synced   `json:"synced,omitempty"`
	Silent   *Silent   `json:"silent,omitempty"`
	Unsynced *Unsynced `json:"unsynced,omitempty"`
	Forget   *Forget   `json:"forget,omitempty"`
}

// Position orders the snapshots of one source in one partition. It exposes every loss and every repeat,
// so a watcher may resend freely. Silent, Unsynced and Forget, which no leader sends, have none.
type Position struct {
	// Epoch rises each time a watcher starts to publish for the source.
	Epoch uint64 `json:"epoch,omitempty"`
	// N counts from 1 in each epoch and partition. A watcher that drops snapshots skips a number.
	N uint64 `json:"n,omitempty"`
}

// Before reports whether p was sent before q.
func (p Position) Before(q Position) bool {
	return p.Epoch < q.Epoch || p.Epoch == q.Epoch && p.N < q.N
}

// Tick moves time on when nothing happens.
type Tick struct {
	// Alive is when the watches last proved alive. All that was observed before it is queued ahead of the tick.
	// It says nothing of a namespace whose pods the last Synced gave as Unlisted.
	Alive time.Time `json:"alive"`
	// Problem says why they have not lately, if the watcher knows.
	Problem string `json:"problem,omitempty"`
	// Stepped is how far the watcher's clock has just been moved, ahead or back. None of that time was watched.
	// The tick is the first snapshot that is dated by the new clock.
	Stepped time.Duration `json:"stepped,omitempty"`
}

// Synced closes a full list of the partition's workloads, nodes, pods and Events, sent in that order.
// Whatever the source has not mentioned since the list began is gone, unless Namespaces or Unlisted says that it did not look.
type Synced struct {
	// From is the N of the list's first snapshot, or of this one if the list was empty.
	From uint64 `json:"from"`
	// Unseen says in words what the source has no right to see, such as "nodes".
	Unseen []string `json:"unseen,omitempty"`
	// Unlisted says the same for the engine: what the list leaves out, or holds only as it was last seen.
	Unlisted []Unlisted `json:"unlisted,omitempty"`
	// Namespaces holds those that the source watches. It is empty for all.
	Namespaces []string `json:"namespaces,omitempty"`
	// Context is the kubeconfig context by which people reach the cluster, if that is known.
	Context string `json:"context,omitempty"`
}

// Unlisted is a kind of object, such as StatefulSet, that a source cannot list or watch just now.
type Unlisted struct {
	Kind string `json:"kind"`
	// Namespace is empty for all that the source watches.
	Namespace string `json:"namespace,omitempty"`
}

// Unsynced is the note of a watcher that has not got as far as its first list, and so cannot lead. It is repeated,
// and goes to the partition that reports MonitorBlind. Another replica may be leading meanwhile.
type Unsynced struct {
	For     time.Duration `json:"for"`
	Problem string        `json:"problem,omitempty"`
}

// Silent is a classifier's note, by its wall clock, that a source has sent nothing since Last.
type Silent struct {
	Last Position      `json:"last"`
	For  time.Duration `json:"for"`
}

// Forget retires a cluster, or only the snapshot's source if it names one. It goes to every partition.
// The snapshot's At is when that was asked for.
type Forget struct{}

// Chain places an object under its workload.
type Chain struct {
	// Workload is the highest built-in controller, else the first owner that is no ReplicaSet, else the object itself.
	// A static pod's UID is its kubernetes.io/config.mirror annotation.
	Workload event.Ref   `json:"workload"`
	Owners   []event.Ref `json:"owners,omitempty"`
	// Labels is the allow-listed part of the labels and annotations of object, workload and namespace.
	Labels map[string]string `json:"labels,omitempty"`
	// Ignored names the ignore rule or annotation that covers the object, if one does.
	Ignored string `json:"ignored,omitempty"`
	// Annotations holds those of object, workload and namespace by which teams tune.
	Annotations *Annotations `json:"annotations,omitempty"`
}

// Equal compares every field. It runs on each update of a pod, where reflection would be too slow.
func (c *Chain) Equal(other *Chain) bool {
	return c.Workload == other.Workload && c.Ignored == other.Ignored && slices.Equal(c.Owners, other.Owners) && maps.Equal(c.Labels, other.Labels) &&
		c.Annotations.Equal(other.Annotations)
}

// Event is a Kubernetes Event: any Warning, a Killing, one that a user's rule names, or a sign of
// progress (Pulling, Pulled, SuccessfulAttachVolume) on a pod that has had a Warning.
type Event struct {
	UID string `json:"uid"`
	// Namespace is the object's, and empty for a Node.
	Namespace string `json:"namespace,omitempty"`
	// Object has the UID of the pod snapshot where it is a pod, a mirror pod included.
	Object event.Ref `json:"object"`
	Chain  `pack:"Chain"`
	// Node is the pod's, on an Event that says it is evicted. The classifier keeps no snapshot of a pod that was well.
	Node string `json:"node,omitempty"`
	// Container comes from the field path. Events on ephemeral containers are not sent.
	Container string `json:"container,omitempty"`
	Warning   bool   `json:"warning,omitempty"`
	Reason    string `json:"reason"`
	// Message has lost the "(combined from similar events): " prefix.
	Message string `json:"message,omitempty"`
	// Series is true for a series of events.k8s.io, which is written at its second occurrence and then only every 30 minutes.
	Series bool `json:"series,omitempty"`
	// Count is at least 1.
	Count int       `json:"count"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

// Log answers an End whose LogPending was set. Text is empty if the log could not be had.
type Log struct {
	Namespace   string `json:"namespace"`
	PodUID      string `json:"podUID"`
	Container   string `json:"container"`
	ContainerID string `json:"containerID"`
	Text        string `json:"text,omitempty"`
	// Dependency is set if the root error is about an address that the watcher knows something of.
	Dependency *Dependency `json:"dependency,omitempty"`
	// Running marks the log of a run that has not ended but is not ready. Only a scan sends one, unpromised.
	Running bool `json:"running,omitempty"`
}

// Partition returns the partition of an object's snapshot. It is false for those that go to every partition.
func (s *Snapshot) Partition(partitions int) (int, bool) {
	var key string
	switch {
	case s.Pod != nil:
		key = s.Pod.Namespace
	case s.Workload != nil:
		key = s.Workload.Namespace
	case s.Log != nil:
		key = s.Log.Namespace
	case s.Node != nil:
		key = nodeKey(s.Node.Name)
	case s.Event != nil && s.Event.Object.Kind == "Node":
		key = nodeKey(s.Event.Object.Name)
	case s.Event != nil:
		key = s.Event.Namespace
	default:
		return 0, false
	}
	return PartitionOf(s.Cluster, key, partitions), true
}

func nodeKey(name string) string { return "node/" + name }

// PartitionOf returns the partition of a namespace. That of the empty namespace reports MonitorBlind.
func PartitionOf(cluster, namespace string, partitions int) int {
	h := fnv.New32a()
	_, _ = h.Write([]byte(cluster + "/" + namespace))
	// The low bits of FNV alone spread names that differ in one digit poorly.
	sum := h.Sum32()
	return int((sum ^ sum>>16) % uint32(partitions))
}
