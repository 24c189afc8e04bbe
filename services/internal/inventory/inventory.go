// Package inventory keeps every pod in the store, with a short row for each that queries filter and sort by.
package inventory

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/inventory/internal/facts"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

var podKind = record.Kind[stored]{Name: "inventory pod", Version: 1, Packed: true}

// stored is a pod's record.
type stored struct {
	Cluster   string    `json:"c"`
	Namespace string    `json:"s"`
	Name      string    `json:"n"`
	UID       string    `json:"u"`
	Workload  event.Ref `json:"w"`
	Node      string    `json:"o,omitempty"`
	// Created is in Unix seconds, and 0 if unknown.
	Created int64           `json:"t,omitempty"`
	Ignored string          `json:"g,omitempty"`
	Facts   json.RawMessage `json:"f"`
}

// Put returns the write that makes the inventory show the pod as in this snapshot.
func Put(cluster string, pod *snapshot.Listing) store.Write {
	s := stored{
		Cluster: cluster, Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Workload: pod.Workload,
		Node: pod.Node, Created: max(pod.Created.Unix(), 0), Ignored: pod.Ignored, Facts: pod.Inventory,
	}
	header, _, err := facts.Split(s.Facts)
	if err != nil {
		// A pod without a readable description is still listed, with what the snapshot says.
		header = facts.NewHeader(pod.Phase, 0, nil, nil)
		s.Facts = facts.Encode(header, new(facts.Details))
	}
	return s.write(keyOf(cluster, pod.UID), s.index(header))
}

func (s *stored) write(key string, index []string) store.Write {
	return store.Write{Table: store.Pods, Key: key, Value: s.encode(), Index: index}
}

// entries is index for a record that was read back. Put stores none without a header.
func (s *stored) entries() []string {
	header, _, _ := facts.Split(s.Facts)
	return s.index(header)
}

// Remove returns the write that takes a pod out of the inventory.
func Remove(cluster, podUID string) store.Write {
	return store.Write{Table: store.Pods, Key: keyOf(cluster, podUID)}
}

// keyOf is short because every index entry repeats it.
func keyOf(cluster, podUID string) string {
	sum := sha256.Sum256([]byte(cluster + "/" + podUID))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

func decode(value []byte) (*stored, error) {
	var s *stored
	value, err := expand(value)
	if err == nil {
		s, err = podKind.Decode(value)
	}
	if err != nil {
		return nil, fmt.Errorf("pod inventory: %w", err)
	}
	return s, nil
}

func (s *stored) pod() (client.Pod, error) {
	var details facts.Details
	header, detailsJSON, err := facts.Split(s.Facts)
	if err != nil {
		return client.Pod{}, fmt.Errorf("pod inventory: %s/%s: %w", s.Namespace, s.Name, err)
	}
	// Put stores the details unread, and one pod's bad ones must not fail a page.
	if json.Unmarshal(detailsJSON, &details) != nil {
		details = facts.Details{}
	}
	pod := client.Pod{
		Cluster: s.Cluster, Namespace: s.Namespace, Name: s.Name, UID: s.UID, Workload: s.Workload, Node: s.Node, Ignored: s.Ignored,
		Status: facts.Unescape(header.Status), Restarts: header.Restarts, Ready: details.Ready, LastRestartAt: details.LastRestart,
		NodeIP: details.NodeIP, PodIP: details.PodIP, Annotations: details.Annotations,
	}
	if s.Created != 0 {
		pod.CreatedAt = time.Unix(s.Created, 0).UTC()
	}
	for label := range facts.Items(header.Labels) {
		if pod.Labels == nil {
			pod.Labels = map[string]string{}
		}
		key, value, _ := strings.Cut(label, "=")
		pod.Labels[facts.Unescape(key)] = facts.Unescape(value)
	}
	for claim := range facts.Items(header.Claims) {
		pod.Claims = append(pod.Claims, facts.Unescape(claim))
	}
	for _, c := range details.Containers {
		pod.Containers = append(pod.Containers, client.Container{
			Name: c.Name, Role: c.Role, Image: c.Image, Ports: c.Ports, Ready: c.Ready, Restarts: c.Restarts,
			Resources: client.Resources{Requests: c.Requests, Limits: c.Limits},
		})
	}
	return pod, nil
}
