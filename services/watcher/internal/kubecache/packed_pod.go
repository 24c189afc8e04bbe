package kubecache

import (
	"encoding/hex"
	"strings"
	"time"
	"unique"

	"github.com/crashfeed/crashfeed/services/internal/inventory/describe"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// packedPod is a pod's snapshot without its names, its UID, its resourceVersion and its joins.
type packedPod struct {
	// own is empty only in the zero value.
	own packed[ownPod]
	alike
}

// alike is the part of a packedPod that is mostly the same for the pods of one template.
type alike struct {
	specs unique.Handle[packed[podSpecs]]
	// head and tail lie around the part of its inventory entry that is in own.
	head string
	tail unique.Handle[string]
}

type podSpecs struct {
	RestartPolicy string               `json:"restartPolicy"`
	Containers    []snapshot.Container `json:"containers"`
}

// ownPod has a Pod with no containers.
type ownPod struct {
	snapshot.Pod `pack:"pod"`
	States       []containerState `json:"states"`
}

// containerState holds the fields of a snapshot.Container that differ among the pods of one template. One that is missing
// here only costs room.
type containerState struct {
	ID           string                `json:"id"`
	Ready        bool                  `json:"ready"`
	Running      bool                  `json:"running"`
	RestartCount int                   `json:"restartCount"`
	StartedAt    time.Time             `json:"startedAt"`
	Waiting      *snapshot.Waiting     `json:"waiting"`
	Ended        *snapshot.End         `json:"ended"`
	Previous     *snapshot.End         `json:"previous"`
	ClaimMounts  []snapshot.ClaimMount `json:"claimMounts"`
}

// swap exchanges all but the id.
func (a *containerState) swap(b *snapshot.Container) {
	a.ClaimMounts, b.ClaimMounts = b.ClaimMounts, a.ClaimMounts
	a.Ready, b.Ready = b.Ready, a.Ready
	a.RestartCount, b.RestartCount = b.RestartCount, a.RestartCount
	a.Running, b.Running = b.Running, a.Running
	a.StartedAt, b.StartedAt = b.StartedAt, a.StartedAt
	a.Waiting, b.Waiting = b.Waiting, a.Waiting
	a.Ended, b.Ended = b.Ended, a.Ended
	a.Previous, b.Previous = b.Previous, a.Previous
}

// splitID turns the usual container id, which is the largest part of a healthy pod, into its runtime and the bytes that its
// digits spell. Any other is returned whole, with no runtime.
func splitID(id string) (runtime, own string) {
	at := strings.LastIndexByte(id, '/') + 1
	digest, err := hex.DecodeString(id[at:])
	if at == 0 || err != nil || strings.ContainsAny(id[at:], "ABCDEF") {
		return "", id
	}
	return id[:at], string(digest)
}

func joinID(runtime, own string) string {
	if runtime == "" {
		return own
	}
	return runtime + hex.EncodeToString([]byte(own))
}

// packPod takes the snapshot apart, so the caller must have no more use for it.
func packPod(bare *snapshot.Pod) packedPod {
	own, specs := ownPod{*bare, make([]containerState, len(bare.Containers))}, podSpecs{bare.RestartPolicy, bare.Containers}
	own.Namespace, own.Name, own.UID, own.Node, own.RestartPolicy, own.Containers = "", "", "", snapshot.PodNode{}, "", nil
	for i := range own.States {
		own.States[i].swap(&specs.Containers[i])
		specs.Containers[i].ID, own.States[i].ID = splitID(specs.Containers[i].ID)
	}
	var head, tail []byte
	head, own.Inventory, tail = describe.Divide(bare.Inventory)
	return packedPod{packedOf(&own), alike{unique.Make(packedOf(&specs)), string(head), unique.Make(string(tail))}}
}

func (p packedPod) unpack() *snapshot.Pod {
	own, specs := p.own.unpack(), p.specs.Value().unpack()
	for i := range specs.Containers {
		own.States[i].swap(&specs.Containers[i])
		specs.Containers[i].ID = joinID(specs.Containers[i].ID, own.States[i].ID)
	}
	bare := &own.Pod
	bare.RestartPolicy, bare.Containers = specs.RestartPolicy, specs.Containers
	if size := len(p.head) + len(bare.Inventory) + len(p.tail.Value()); size > 0 {
		bare.Inventory = append(append(append(make([]byte, 0, size), p.head...), bare.Inventory...), p.tail.Value()...)
	}
	return bare
}
