package kubecache

import (
	"bytes"
	"slices"
	"unique"

	"github.com/crashfeed/crashfeed/services/internal/inventory/describe"
	"github.com/crashfeed/crashfeed/services/internal/pack"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// packedPod is a pod's snapshot without its resourceVersion, its chain, and all of its node but the name.
// Pods are most of a watcher's heap: as bytes they take half the room, and the collector has no pointers to follow.
type packedPod struct {
	// own is nil only in the zero value.
	own []byte
	// specs is what its containers have from its template, of which all such pods share one copy.
	specs unique.Handle[string]
	// head and tail lie around the part of its inventory entry that is in own, and are shared in the same way.
	head, tail unique.Handle[string]
}

type containerSpecs struct {
	Containers []snapshot.Container `json:"containers"`
}

// swapOwn exchanges the fields that differ among the pods of one template. One that is missing here only costs room.
func swapOwn(a, b *snapshot.Container) {
	a.ClaimMounts, b.ClaimMounts = b.ClaimMounts, a.ClaimMounts
	a.ID, b.ID = b.ID, a.ID
	a.Ready, b.Ready = b.Ready, a.Ready
	a.RestartCount, b.RestartCount = b.RestartCount, a.RestartCount
	a.Running, b.Running = b.Running, a.Running
	a.StartedAt, b.StartedAt = b.StartedAt, a.StartedAt
	a.Waiting, b.Waiting = b.Waiting, a.Waiting
	a.Ended, b.Ended = b.Ended, a.Ended
	a.Previous, b.Previous = b.Previous, a.Previous
}

func packPod(bare *snapshot.Pod) packedPod {
	own, specs := *bare, containerSpecs{slices.Clone(bare.Containers)}
	own.Containers = make([]snapshot.Container, len(specs.Containers))
	for i := range own.Containers {
		swapOwn(&own.Containers[i], &specs.Containers[i])
	}
	var head, tail []byte
	head, own.Inventory, tail = describe.Divide(bare.Inventory)
	return packedPod{packed(&own), unique.Make(string(packed(&specs))), unique.Make(string(head)), unique.Make(string(tail))}
}

func (p packedPod) unpack() *snapshot.Pod {
	bare, specs := unpacked[snapshot.Pod](p.own), unpacked[containerSpecs]([]byte(p.specs.Value()))
	for i := range specs.Containers {
		swapOwn(&bare.Containers[i], &specs.Containers[i])
	}
	bare.Containers = specs.Containers
	bare.Inventory = slices.Concat([]byte(p.head.Value()), bare.Inventory, []byte(p.tail.Value()))
	return bare
}

func (p packedPod) isZero() bool { return p.own == nil }

// equal is true for equal snapshots.
func (p packedPod) equal(other packedPod) bool {
	return p.specs == other.specs && p.head == other.head && p.tail == other.tail && bytes.Equal(p.own, other.own)
}

func packed[T any](value *T) []byte {
	data, err := pack.Encode(value)
	if err != nil {
		panic(err) // Only a type can fail, and every snapshot is sent as these.
	}
	return data
}

func unpacked[T any](data []byte) *T {
	value, err := pack.Decode[T](data)
	if err != nil {
		panic(err) // The bytes never leave the process.
	}
	return value
}
