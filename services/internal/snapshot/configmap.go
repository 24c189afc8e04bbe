package snapshot

import "time"

// ConfigChange is a change to a ConfigMap that a pod uses, made while its workload had a ready pod. It holds no value and no hash.
type ConfigChange struct {
	ConfigMap string `json:"configMap"`
	// Keys names up to 16 of those that the pod uses and that were added, changed or removed.
	Keys []string `json:"keys"`
	// Container is the one that uses them. It is empty for an init container, which may prepare files for any other.
	Container string `json:"container,omitempty"`
	// Mounted is true if the kubelet brings the change into a running container. Otherwise it takes effect at the next start.
	Mounted bool `json:"mounted,omitempty"`
	// At is when the watcher saw it, and Undone when it saw all its keys get their earlier values back.
	At     time.Time `json:"at"`
	Undone time.Time `json:"undone,omitzero"`
	// NextStart is the first time since then that a container of the workload which uses the keys has started.
	NextStart time.Time `json:"nextStart,omitzero"`
	// Frequent is true if the ConfigMap changes so often that a failure is likely to follow some change by chance.
	Frequent bool `json:"frequent,omitempty"`
}
