package snapshot

import "time"

// Scheduling is what a pod that has no node asks for.
type Scheduling struct {
	Scheduler string `json:"scheduler"`
	// Withheld is true if it has scheduling gates or resource claims, for which a scheduler may wait in silence.
	Withheld bool `json:"withheld,omitempty"`

	// The rest is set once the scheduler has refused the pod. Only what is required counts, and not what is preferred.

	// NodeSelector is written as "disk=ssd", and NodeAffinity as "zone in (a,b) or gpu".
	NodeSelector []string `json:"nodeSelector,omitempty"`
	NodeAffinity string   `json:"nodeAffinity,omitempty"`
	// PodAffinity and PodAntiAffinity have a line for each term, such as "app=db per kubernetes.io/hostname".
	PodAffinity     []string `json:"podAffinity,omitempty"`
	PodAntiAffinity []string `json:"podAntiAffinity,omitempty"`
	// HostPorts are written as "8080/TCP".
	HostPorts []string `json:"hostPorts,omitempty"`
	Requests  []Amount `json:"requests,omitempty"`
}

// Amount is a quantity of a resource, as Kubernetes writes it.
type Amount struct {
	Resource string `json:"resource"`
	Quantity string `json:"quantity"`
}

// Supply is what the cluster has for a pod that is still Pending. What the source cannot see is left out.
type Supply struct {
	// Nodes is set once the scheduler has refused the pod. It has the groups with the fewest objections first, and at most 32.
	Nodes []NodeGroup `json:"nodes,omitempty"`
	// Claims has one for each claim of the pod that is known to exist or to be missing.
	Claims []Claim `json:"claims,omitempty"`
	// Quotas holds the namespace's limits on storage, while the scheduler refuses a pod whose claim may be missing.
	Quotas []Quota `json:"quotas,omitempty"`
}

// NodeGroup is the nodes that have the same objections to a pod. The scheduler's message gives only each node's first.
type NodeGroup struct {
	Objections `pack:"Objections"`
	// Count may be out by a factor of two, since pods are not resent for each node that comes or goes.
	Count int `json:"count"`
	// First is the first of the nodes by name. FirstTaint is its Taint in full, and Room is what it has of each resource in TooSmall.
	First      string   `json:"first"`
	FirstTaint string   `json:"firstTaint,omitempty"`
	Room       []Amount `json:"room,omitempty"`
	// Newest is the node that stopped being Ready last, if the group's Condition is about that.
	Newest string     `json:"newest,omitempty"`
	Fault  *NodeFault `json:"fault,omitempty"`
}

// Objections is what can be told against a node from the node and the pod alone. Lists are joined by ", ".
type Objections struct {
	// Selector and Affinity name the labels by which it fails the pod's nodeSelector and node affinity.
	Selector string `json:"selector,omitempty"`
	Affinity string `json:"affinity,omitempty"`
	// Claim names one whose volume cannot be used on the node.
	Claim    string `json:"claim,omitempty"`
	Cordoned bool   `json:"cordoned,omitempty"`
	// Condition is the key of a taint that the node has for one of its conditions, and Taint that of any other.
	// Neither is set for a taint that the pod tolerates.
	Condition string `json:"condition,omitempty"`
	Taint     string `json:"taint,omitempty"`
	// TooSmall names the resources of which the pod requests more than the node has when it is empty.
	TooSmall string `json:"tooSmall,omitempty"`
	// ControlPlane is no objection, but keeps those nodes in groups of their own.
	ControlPlane bool `json:"controlPlane,omitempty"`
}

// NodeFault describes a node that is not Ready.
type NodeFault struct {
	// Ready's message is not kept up while only its numbers change.
	Ready Condition `json:"ready"`
	// Unreachable is true when Ready is Unknown.
	Unreachable bool `json:"unreachable,omitempty"`
	// Joining is true if it has not been Ready since it was created.
	Joining bool   `json:"joining,omitempty"`
	Zone    string `json:"zone,omitempty"`
}

// Presence says whether an object exists.
type Presence string

// The answers. What cannot be seen is Unknown, and never Missing.
const (
	Unknown Presence = ""
	Exists  Presence = "exists"
	Missing Presence = "missing"
)

// Claim is a PersistentVolumeClaim with its class and, while it waits for a volume that someone must make, the nearest one.
type Claim struct {
	Name     string   `json:"name"`
	Presence Presence `json:"presence"`
	Deleting bool     `json:"deleting,omitempty"`
	Phase    string   `json:"phase,omitempty"`
	// Volume is the one that it is bound to, or asks for by name.
	Volume string `json:"volume,omitempty"`

	// The rest is set while it is Pending.

	// Class is empty if it wants none or, with WantsDefault, the default one. ClassPresence is about that class.
	Class         string   `json:"class,omitempty"`
	WantsDefault  bool     `json:"wantsDefault,omitempty"`
	ClassPresence Presence `json:"classPresence,omitempty"`
	// Warning is the message of its newest Warning Event, which came at Warned.
	Warning string    `json:"warning,omitempty"`
	Warned  time.Time `json:"warned,omitzero"`
	// Nearest is the volume that differs least from what it asks for, and Differences says how, the gravest first.
	Nearest     string       `json:"nearest,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
}

// Difference is a field by which a volume does not fit a claim.
type Difference struct {
	// Field is storageClassName, selector, claimRef, capacity, accessModes or volumeMode.
	Field  string `json:"field"`
	Wanted string `json:"wanted,omitempty"`
	Found  string `json:"found,omitempty"`
}

// Admission is what a workload's pods are checked against. It is set while the workload lacks pods and has been refused one.
type Admission struct {
	// Account is the service account of the template that lacks pods.
	Account         string   `json:"account,omitempty"`
	AccountPresence Presence `json:"accountPresence,omitempty"`
	// AllQuotas is true if the namespace is known to have no other limits than those in Quotas.
	Quotas    []Quota `json:"quotas,omitempty"`
	AllQuotas bool    `json:"allQuotas,omitempty"`
}

// Quota is one limit of a ResourceQuota. Used is empty until its controller has counted.
type Quota struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	Hard     string `json:"hard"`
	Used     string `json:"used,omitempty"`
}
