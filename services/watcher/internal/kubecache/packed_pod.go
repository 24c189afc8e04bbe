package kubecache

import (
	"encoding/hex"
	"slices"
	"strings"
	"unique"

	"github.com/crashfeed/crashfeed/services/internal/inventory/describe"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// packedPod is a pod's snapshot without its names, its UID, its resourceVersion and its joins.
type packedPod struct {
	// own is empty only in the zero value.
	own packed[snapshot.Pod]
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

// swapOwn exchanges the fields that differ among the pods of one template. One that is missing here only costs room.
func swapOwn(a, b *snapshot.Container) {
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

func packPod(bare *snapshot.Pod) packedPod {
	own, specs := *bare, podSpecs{bare.RestartPolicy, slices.Clone(bare.Containers)}
	own.Namespace, own.Name, own.UID, own.Node, own.RestartPolicy = "", "", "", snapshot.PodNode{}, ""
	own.Containers = make([]snapshot.Container, len(specs.Containers))
	for i := range own.Containers {
		swapOwn(&own.Containers[i], &specs.Containers[i])
		specs.Containers[i].ID, own.Containers[i].ID = splitID(specs.Containers[i].ID)
	}
	var head, tail []byte
	head, own.Inventory, tail = describe.Divide(bare.Inventory)
	return packedPod{packedOf(&own), alike{unique.Make(packedOf(&specs)), string(head), unique.Make(string(tail))}}
}

func (p packedPod) unpack() *snapshot.Pod {
	bare, specs := p.own.unpack(), p.specs.Value().unpack()
	for i := range specs.Containers {
		swapOwn(&bare.Containers[i], &specs.Containers[i])
		specs.Containers[i].ID = joinID(specs.Containers[i].ID, bare.Containers[i].ID)
	}
	bare.RestartPolicy, bare.Containers = specs.RestartPolicy, specs.Containers
	if size := len(p.head) + len(bare.Inventory) + len(p.tail.Value()); size > 0 {
		bare.Inventory = append(append(append(make([]byte, 0, size), p.head...), bare.Inventory...), p.tail.Value()...)
	}
	return bare
}
