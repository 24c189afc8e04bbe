package client

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Pod is one pod of the inventory.
type Pod struct {
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	// Status, Restarts and Ready ("1/2") are kubectl's columns.
	Status   string `json:"status"`
	Restarts int    `json:"restarts"`
	Ready    string `json:"ready"`
	// LastRestartAt is the time behind kubectl's "(5m ago)".
	LastRestartAt time.Time         `json:"lastRestartAt,omitzero"`
	Workload      event.Ref         `json:"workload"`
	Node          string            `json:"node,omitempty"`
	NodeIP        string            `json:"nodeIP,omitempty"`
	PodIP         string            `json:"podIP,omitempty"`
	CreatedAt     time.Time         `json:"createdAt,omitzero"`
	Labels        map[string]string `json:"labels,omitempty"`
	// Annotations holds the allow-listed ones.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Claims names the PersistentVolumeClaims that it uses.
	Claims     []string    `json:"claims,omitempty"`
	Containers []Container `json:"containers,omitempty"`
	// Ignored names the ignore rule or annotation that covers it, if one does.
	Ignored string `json:"ignored,omitempty"`
}

// Container is one container of a Pod.
type Container struct {
	Name string `json:"name"`
	// Role is "init", "sidecar", or empty for a regular container.
	Role      string    `json:"role,omitempty"`
	Image     string    `json:"image"`
	Ports     []Port    `json:"ports,omitempty"`
	Resources Resources `json:"resources,omitzero"`
	Ready     bool      `json:"ready"`
	Restarts  int       `json:"restarts"`
}

// Port is a port that a container declares.
type Port struct {
	Name     string `json:"name,omitempty"`
	Port     int    `json:"port"`
	Protocol string `json:"protocol,omitempty"`
}

// Resources holds quantities, such as "256Mi", by resource name.
type Resources struct {
	Requests map[string]string `json:"requests,omitempty"`
	Limits   map[string]string `json:"limits,omitempty"`
}

// Claim is a PersistentVolumeClaim and the names of the pods that use it.
type Claim struct {
	Cluster   string   `json:"cluster"`
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Pods      []string `json:"pods"`
}
