// Package watcher follows a cluster and publishes snapshots of its pods, workloads, nodes and Events.
// It judges nothing. Replay and Scan build the same snapshots from files.
package watcher
