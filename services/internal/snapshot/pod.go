package snapshot

import (
	"encoding/json"
	"strings"
	"time"
)

// Pod is a pod joined with its owners and its node.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	// ResourceVersion is 0 if it is absent or no number.
	ResourceVersion uint64    `json:"rv,omitempty"`
	Created         time.Time `json:"created,omitzero"`
	Chain           `pack:"Chain"`
	// InstanceIndex is the StatefulSet ordinal or the Job completion index.
	InstanceIndex *int `json:"index,omitempty"`
	// Revision is the pod-template-hash or controller-revision-hash label: a Revision's Hash.
	Revision string `json:"revision,omitempty"`
	Static   bool   `json:"static,omitempty"`
	// RestartPolicy is Always, OnFailure or Never, and never empty.
	RestartPolicy string  `json:"restartPolicy"`
	Node          PodNode `json:"node,omitzero"`
	// NodeReadySince is when its node last became Ready. It is set once a container has ended.
	NodeReadySince time.Time `json:"nodeReadySince,omitzero"`
	// NegativePriority is true if any pod of ordinary priority may preempt it.
	NegativePriority bool `json:"negativePriority,omitempty"`
	// VolumeImages holds the images of its image volumes, while it is not ready.
	VolumeImages []string `json:"volumeImages,omitempty"`
	// Scheduled is when it got its node, while it is Pending.
	Scheduled time.Time `json:"scheduled,omitzero"`

	Phase   string `json:"phase,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// DeleteBy is the deletionTimestamp, which lies DeleteGrace after the request.
	DeleteBy    time.Time     `json:"deleteBy,omitzero"`
	DeleteGrace time.Duration `json:"deleteGrace,omitempty"`
	// Finalizers is set only on a pod that is being deleted.
	Finalizers []string `json:"finalizers,omitempty"`

	Ready Condition `json:"ready,omitzero"`
	// ContainersReady and SandboxReady (PodReadyToStartContainers) are true when those conditions are.
	ContainersReady bool `json:"containersReady,omitempty"`
	SandboxReady    bool `json:"sandboxReady,omitempty"`
	// Unscheduled is the PodScheduled condition while it is false; Disruption is DisruptionTarget while it is true.
	Unscheduled *Condition `json:"unscheduled,omitempty"`
	Disruption  *Condition `json:"disruption,omitempty"`
	// Scheduling is set on a Pending pod that has no node.
	Scheduling *Scheduling `json:"scheduling,omitempty"`
	Supply     *Supply     `json:"supply,omitempty"`
	// ClosedGates names the readiness gates that are not true.
	ClosedGates []string `json:"closedGates,omitempty"`

	// Containers holds init containers, then regular ones, in the spec's order, with or without a status. No ephemeral ones.
	Containers []Container `json:"containers,omitempty"`

	// ConfigChanges holds the newest 32, newest first.
	ConfigChanges []ConfigChange `json:"configChanges,omitempty"`

	// Inventory is the pod's entry for the inventory, which only that package reads.
	Inventory json.RawMessage `json:"inventory,omitempty"`
}

// PodNode is what a pod's snapshot says of its node. Without the Node object only Name and Wiped are set.
type PodNode struct {
	Name  string `json:"name,omitempty"`
	Known bool   `json:"known,omitempty"`
	// Down is true while the node is not Ready, and once it is deleted.
	Down bool `json:"down,omitempty"`
	// Leaving is the Node's.
	Leaving bool `json:"leaving,omitempty"`
	// Wiped is true for a node that is not known, if the containers of several of its pods vanished together.
	Wiped  bool   `json:"wiped,omitempty"`
	BootID string `json:"bootID,omitempty"`
	// Fault is set while the node is not Ready.
	Fault *NodeFault `json:"fault,omitempty"`
}

// Condition is a status condition.
type Condition struct {
	True    bool      `json:"true,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// Role says when a container runs.
type Role string

// The roles.
const (
	Regular Role = ""
	Init    Role = "init"
	Sidecar Role = "sidecar"
)

// Container is a container's status with the parts of its spec that explain one.
type Container struct {
	Name string `json:"name"`
	Role Role   `json:"role,omitempty"`
	// Image is the spec's.
	Image string `json:"image,omitempty"`
	// RestartPolicy is set where a regular container overrides the pod's.
	RestartPolicy string `json:"restartPolicy,omitempty"`
	// RestartsAll is true if it has a rule with the action RestartAllContainers.
	RestartsAll bool `json:"restartsAll,omitempty"`
	// Main is true in a pod that runs once, if the pod says that this container does its work.
	Main bool `json:"main,omitempty"`
	// ResizeKey changes when the kubelet resizes a resource whose resize policy is RestartContainer.
	// ResizeRequested is true while the spec asks for that and the kubelet has not answered.
	ResizeKey       string `json:"resizeKey,omitempty"`
	ResizeRequested bool   `json:"resizeRequested,omitempty"`
	// MemoryLimit is the one in force: what the kubelet allocated to it, or with PodLimit to the pod as a whole.
	MemoryLimit string `json:"memoryLimit,omitempty"`
	PodLimit    bool   `json:"podLimit,omitempty"`
	// Liveness, Readiness and Startup are the probes' targets, such as "GET :8080/healthz", "tcp :5432" or "exec".
	Liveness  string `json:"liveness,omitempty"`
	Readiness string `json:"readiness,omitempty"`
	Startup   string `json:"startup,omitempty"`
	// LivenessSettings, ReadinessSettings and StartupSettings are zero where there is no such probe.
	LivenessSettings  ProbeSettings `json:"livenessSettings,omitzero"`
	ReadinessSettings ProbeSettings `json:"readinessSettings,omitzero"`
	StartupSettings   ProbeSettings `json:"startupSettings,omitzero"`
	// Ports holds the first 32 that it declares. A process may listen on others too.
	Ports []Port `json:"ports,omitempty"`
	// ClaimMounts holds the places where it can write to a PersistentVolumeClaim. It is set once a run has ended.
	ClaimMounts []ClaimMount `json:"claimMounts,omitempty"`
	// ProbeDelay is the startup probe's whole allowance plus the readiness probe's initial delay.
	ProbeDelay time.Duration `json:"probeDelay,omitempty"`
	PostStart  bool          `json:"postStart,omitempty"`

	ID           string `json:"id,omitempty"`
	Ready        bool   `json:"ready,omitempty"`
	RestartCount int    `json:"restarts,omitempty"`
	// At most one of Running, Waiting and Ended is set: the state. Previous is lastState.terminated.
	Running   bool      `json:"running,omitempty"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	Waiting   *Waiting  `json:"waiting,omitempty"`
	Ended     *End      `json:"ended,omitempty"`
	Previous  *End      `json:"previous,omitempty"`
}

// ProbeSettings is what a probe's target leaves unsaid, with Kubernetes' defaults filled in. Times are in seconds.
type ProbeSettings struct {
	HTTPS            bool  `json:"https,omitempty"`
	InitialDelay     int32 `json:"initialDelay,omitempty"`
	Timeout          int32 `json:"timeout,omitempty"`
	Period           int32 `json:"period,omitempty"`
	FailureThreshold int32 `json:"failureThreshold,omitempty"`
}

// Port is a port that a container declares.
type Port struct {
	Name   string `json:"name,omitempty"`
	Number int32  `json:"number"`
	// Protocol is empty for TCP.
	Protocol string `json:"protocol,omitempty"`
}

// ClaimMount is a claim, and the path at which a container has it.
type ClaimMount struct {
	Path  string `json:"path"`
	Claim string `json:"claim"`
}

// Waiting is why a container does not run.
type Waiting struct {
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// End is a terminated state. A time at or before the Unix epoch is left zero.
type End struct {
	ID         string    `json:"id,omitempty"`
	ExitCode   int       `json:"exitCode"`
	Signal     int       `json:"signal,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	Message    string    `json:"message,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// LogPending promises a Log for this end.
	LogPending bool `json:"logPending,omitempty"`
	// Dependency is that of Message. It is set only when the end is first shown, and in a full list.
	Dependency *Dependency `json:"dependency,omitempty"`
}

// Interrupted reports whether the end is the runtime's placeholder for a container that it lost in a restart.
func (e *End) Interrupted() bool {
	return e != nil && e.Reason == "Unknown" && e.ExitCode == 255
}

// Vanished reports whether the end is the kubelet's placeholder for a container that the runtime no longer has.
func (e *End) Vanished() bool { return e != nil && e.Reason == "ContainerStatusUnknown" }

// Overwritten reports whether the end is the kubelet's placeholder for a run that ended as the whole pod was restarted.
func (e *End) Overwritten() bool { return e != nil && e.Reason == "RestartingAllContainers" }

// Joining reports whether the node is down only in that it has not yet come up.
func (n *PodNode) Joining() bool { return n.Down && n.Fault != nil && n.Fault.Joining }

// PulledImage returns the image that a container's pull error is about: one of the pod's volumes', or else its own.
func (p *Pod) PulledImage(c *Container, message string) string {
	image := c.Image
	for _, other := range p.VolumeImages {
		// The name of one image can be the start of another's.
		if strings.Contains(message, other) && (!strings.Contains(message, image) || len(other) > len(image)) {
			image = other
		}
	}
	return image
}

// NeverRan reports whether the runtime could not start the process.
func (e *End) NeverRan() bool { return e.Reason == "StartError" || e.Reason == "ContainerCannotRun" }

// Terminal reports whether the pod will never run again.
func (p *Pod) Terminal() bool { return p.Phase == "Failed" || p.Phase == "Succeeded" }

// Stranded reports whether the pod's own status says that its node is lost, and since when.
func (p *Pod) Stranded() (since time.Time, ok bool) {
	switch {
	case p.Reason == "NodeLost":
		return p.Ready.Since, true
	case p.Disruption != nil && p.Disruption.Reason == "DeletionByPodGC":
		return p.Disruption.Since, true
	case p.Phase == "Running" && !p.Ready.True && p.ContainersReady && len(p.ClosedGates) == 0 && p.Ready.Reason != "ReadinessGatesNotReady":
		// Only the node controller unsets Ready and leaves ContainersReady, as it sends its NodeNotReady Event.
		return p.Ready.Since, true
	}
	for i := range p.Containers {
		if end := p.Containers[i].Ended; end.Interrupted() && !p.Terminal() {
			return end.FinishedAt, true
		}
	}
	return time.Time{}, false
}
