package kubecache

import (
	"github.com/crashfeed/crashfeed/services/internal/pack"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// packedPod is a pod's snapshot without its resourceVersion, its chain, and all of its node but the name.
// Pods are most of a watcher's heap: as bytes they take half the room, and the collector has no pointers to follow.
// Equal snapshots give equal bytes.
type packedPod []byte

func packPod(bare *snapshot.Pod) packedPod {
	data, err := pack.Encode(bare)
	if err != nil {
		panic(err) // Only a type can fail, and every snapshot is sent as this one.
	}
	return data
}

func (p packedPod) unpack() *snapshot.Pod {
	bare, err := pack.Decode[snapshot.Pod](p)
	if err != nil {
		panic(err) // The bytes never leave the process.
	}
	return bare
}
