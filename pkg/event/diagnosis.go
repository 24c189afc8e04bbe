package event

import "time"

// Diagnosis says why a workload fails, and what to go and fix. It rests on what was observed, and is never a guess.
type Diagnosis struct {
	Reason Reason `json:"reason"`
	// Detail is the one fact that narrows the reason down, such as a resource, a port or an address.
	Detail  string  `json:"detail,omitempty"`
	Culprit Culprit `json:"culprit"`
	Summary string  `json:"summary,omitempty"`
	// FromLog is true if a container's log or termination message was part of the evidence.
	FromLog bool `json:"fromLog,omitempty"`

	// The rest is what may tie the incident to others, as one outage.

	// Image is that of the container, for UnhandledError.
	Image string `json:"image,omitempty"`
	// Node is the first by name of the nodes that turn the pod away, for TaintNotTolerated and NodeCordoned.
	Node string `json:"node,omitempty"`
	// Zone is the node's, for NodeDown. LostAt comes with it, and is when the node stopped being ready.
	// That can be long before its incident opened, if crashfeed was not yet watching.
	Zone   string    `json:"zone,omitempty"`
	LostAt time.Time `json:"lostAt,omitzero"`
}

// WithoutLogs returns the diagnosis in the form that may go where logs may not. Of one that came from a log, that is
// the reason, the culprit's kind, and the culprit's name if it is an object's. It never changes d, which may be nil.
func (d *Diagnosis) WithoutLogs() *Diagnosis {
	if d == nil || !d.FromLog {
		return d
	}
	bare := &Diagnosis{Reason: d.Reason, Culprit: Culprit{Kind: d.Culprit.Kind}, FromLog: true}
	if d.Culprit.IsObject() {
		bare.Culprit = d.Culprit
	}
	return bare
}

// Culprit is the thing to go and fix: a Kubernetes object, or one of the Kind constants.
type Culprit struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// The kinds of culprit that have no namespace.
const (
	// KindImage is named as the pod's spec writes it, and KindRegistry as the image does.
	KindImage    = "Image"
	KindRegistry = "Registry"
	// KindEndpoint is named host:port.
	KindEndpoint = "Endpoint"
	// KindWebhook is named as in its refusal, and KindScheduler by the pod's schedulerName.
	KindWebhook   = "Webhook"
	KindScheduler = "Scheduler"
	KindNode      = "Node"
	// KindClusterDNS has no name.
	KindClusterDNS = "ClusterDNS"
	// KindZone is only ever the root of an outage. It is named by the nodes' label topology.kubernetes.io/zone.
	KindZone = "Zone"
)

// AsCulprit is how a diagnosis names the workload or node itself.
func (a About) AsCulprit() Culprit {
	return Culprit{Kind: a.Workload.Kind, Namespace: a.Namespace, Name: a.Workload.Name}
}

// IsObject reports whether the culprit is an object of the Kubernetes API.
func (c Culprit) IsObject() bool { return c.Namespace != "" || c.Kind == KindNode }

// String is "Kind namespace/name", less the parts that are empty.
func (c Culprit) String() string {
	switch {
	case c.Name == "":
		return c.Kind
	case c.Namespace == "":
		return c.Kind + " " + c.Name
	}
	return c.Kind + " " + c.Namespace + "/" + c.Name
}

// Reason is the kind of fault that a diagnosis names. Later versions may add more.
type Reason string

// The reasons. docs/diagnoses.md gives the evidence for each.
const (
	InsufficientResources Reason = "InsufficientResources"
	NodeSelectorMismatch  Reason = "NodeSelectorMismatch"
	NodeAffinityMismatch  Reason = "NodeAffinityMismatch"
	PodAffinityConflict   Reason = "PodAffinityConflict"
	TaintNotTolerated     Reason = "TaintNotTolerated"
	NodeCordoned          Reason = "NodeCordoned"
	HostPortInUse         Reason = "HostPortInUse"
	SchedulerSilent       Reason = "SchedulerSilent"

	ClaimMissing        Reason = "ClaimMissing"
	StorageClassMissing Reason = "StorageClassMissing"
	VolumeMismatch      Reason = "VolumeMismatch"
	VolumeAttachFailed  Reason = "VolumeAttachFailed"

	QuotaExceeded         Reason = "QuotaExceeded"
	ServiceAccountMissing Reason = "ServiceAccountMissing"
	AdmissionDenied       Reason = "AdmissionDenied"
	WebhookUnreachable    Reason = "WebhookUnreachable"

	ImageNotFound       Reason = "ImageNotFound"
	ImagePullDenied     Reason = "ImagePullDenied"
	WrongArchitecture   Reason = "WrongArchitecture"
	RegistryUnreachable Reason = "RegistryUnreachable"
	RegistryRateLimited Reason = "RegistryRateLimited"

	SecretMissing    Reason = "SecretMissing"
	ConfigMapMissing Reason = "ConfigMapMissing"
	ConfigChanged    Reason = "ConfigChanged"

	ProbeWrongPort     Reason = "ProbeWrongPort"
	ProbeWrongPath     Reason = "ProbeWrongPath"
	ProbeWrongProtocol Reason = "ProbeWrongProtocol"
	ProbeTooStrict     Reason = "ProbeTooStrict"

	MemoryLimitTooLow  Reason = "MemoryLimitTooLow"
	MemoryLimitReached Reason = "MemoryLimitReached"

	HeapExhausted      Reason = "HeapExhausted"
	PortInUse          Reason = "PortInUse"
	PermissionDenied   Reason = "PermissionDenied"
	DiskFull           Reason = "DiskFull"
	CommandNotFound    Reason = "CommandNotFound"
	CertificateInvalid Reason = "CertificateInvalid"
	LoginRefused       Reason = "LoginRefused"

	DependencyDown        Reason = "DependencyDown"
	ServiceMisconfigured  Reason = "ServiceMisconfigured"
	DependencyOverloaded  Reason = "DependencyOverloaded"
	DependencyUnreachable Reason = "DependencyUnreachable"
	NameNotResolved       Reason = "NameNotResolved"
	ClusterDNSDown        Reason = "ClusterDNSDown"

	NodeDown       Reason = "NodeDown"
	NodePressure   Reason = "NodePressure"
	ScaledToZero   Reason = "ScaledToZero"
	UnhandledError Reason = "UnhandledError"
)

// Reasons returns every reason.
func Reasons() []Reason {
	return []Reason{
		InsufficientResources, NodeSelectorMismatch, NodeAffinityMismatch, PodAffinityConflict, TaintNotTolerated, NodeCordoned,
		HostPortInUse, SchedulerSilent,
		ClaimMissing, StorageClassMissing, VolumeMismatch, VolumeAttachFailed,
		QuotaExceeded, ServiceAccountMissing, AdmissionDenied, WebhookUnreachable,
		ImageNotFound, ImagePullDenied, WrongArchitecture, RegistryUnreachable, RegistryRateLimited,
		SecretMissing, ConfigMapMissing, ConfigChanged,
		ProbeWrongPort, ProbeWrongPath, ProbeWrongProtocol, ProbeTooStrict,
		MemoryLimitTooLow, MemoryLimitReached,
		HeapExhausted, PortInUse, PermissionDenied, DiskFull, CommandNotFound, CertificateInvalid, LoginRefused,
		DependencyDown, ServiceMisconfigured, DependencyOverloaded, DependencyUnreachable, NameNotResolved, ClusterDNSDown,
		NodeDown, NodePressure, ScaledToZero, UnhandledError,
	}
}
