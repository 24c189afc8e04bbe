package snapshot

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Dependency is what the address in a log or termination message led to when the watcher read that text.
type Dependency struct {
	// Address is the root error's, as host:port.
	Address string    `json:"address"`
	At      time.Time `json:"at"`
	// Service is the address's. An ExternalName that names another Service has been followed.
	Service *Service `json:"service,omitempty"`
	// Nearest is set in its place if no Service has the name but one has a similar one. It is written as the pod could resolve it.
	Nearest string `json:"nearest,omitempty"`
}

// MaxBackends is the most that a Service lists. One that has so many may have more.
const MaxBackends = 8

// Service is a Service joined with the workloads behind it.
type Service struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Created   time.Time `json:"created,omitzero"`
	// Headless is true if its name leads straight to its pods, whatever its ports say.
	Headless     bool          `json:"headless,omitempty"`
	ExternalName string        `json:"externalName,omitempty"`
	Ports        []ServicePort `json:"ports,omitempty"`
	// Backends holds the workloads that it selects, first those with a ready pod and then those that want one.
	// It is empty for a Service without a selector, and while the pods cannot be seen.
	Backends []Backend `json:"backends,omitempty"`
	// Unselected is a workload that it does not select: the one of its name, or if it selects none, the one whose labels come closest.
	Unselected *Backend `json:"unselected,omitempty"`
}

// ServicePort is one of a Service's ports. Either TargetName or TargetNumber is set.
type ServicePort struct {
	Port         `pack:"Port"`
	TargetName   string `json:"targetName,omitempty"`
	TargetNumber int32  `json:"targetNumber,omitempty"`
}

// Backend is a workload in a Service's namespace. Of one that the Service selects, only the pods that the address leads to count.
type Backend struct {
	Workload event.Ref `json:"workload"`
	// ScaledToZero is true for a Deployment, StatefulSet or ReplicaSet that wants no pods.
	ScaledToZero bool `json:"scaledToZero,omitempty"`
	// Ready is true if one of the pods is ready and is not being deleted. Since is when the first of those became ready,
	// or else when the last pod ceased to be. It is zero if that is not known.
	Ready bool      `json:"ready,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// OthersReady is true if a pod is ready that the address does not lead to.
	OthersReady bool `json:"othersReady,omitempty"`
	// Containers holds those of a ready pod, for each revision that has one.
	Containers []BackendContainer `json:"containers,omitempty"`

	// Likeness and Label are set only where the Service does not select it. Label is the first key of the selector that it fails.
	Likeness Likeness `json:"likeness,omitempty"`
	Label    string   `json:"label,omitempty"`
}

// BackendContainer is what a Container says of where it listens.
type BackendContainer struct {
	Name  string `json:"name"`
	Role  Role   `json:"role,omitempty"`
	Ports []Port `json:"ports,omitempty"`
	// Probes holds the targets of its probes.
	Probes []string `json:"probes,omitempty"`
}

// Likeness says what a workload has in common with a Service that does not select it.
type Likeness string

// The kinds of likeness, the strongest first. Their values are stored.
const (
	SameName Likeness = "name"
	// Misspelt is the only workload whose labels differ from the selector in the spelling of one value.
	Misspelt Likeness = "spelling"
	// OneValueOff is the only workload whose labels differ from the selector in one value.
	OneValueOff Likeness = "value"
)

// NoService is what may say why a workload has no Service, and whether it needs one.
type NoService struct {
	// Quotas holds the namespace's limits on the number of Services.
	Quotas []Quota `json:"quotas"`
	// Containers is that of a Backend.
	Containers []BackendContainer `json:"containers,omitempty"`
}
