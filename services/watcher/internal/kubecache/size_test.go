package kubecache

import (
	"runtime"
	"testing"
	"time"
)

func TestTheHeapThatAPodTakesWithItsShareOfItsWorkload(t *testing.T) {
	const pods = 1000
	for _, c := range []struct{ perWorkload, mostBytes int }{{1, 4200}, {10, 850}} {
		loaded(1, 1) // The first use of each packed type compiles its codec.
		liveHeap()   // What was pooled or interned takes two collections to go.
		before := liveHeap()
		b := loaded(pods, c.perWorkload)
		b.List(0, 1, true).Step(epoch, 10*pods)
		b.Release(epoch.Add(time.Hour), epoch)
		if got := int(liveHeap()-before) / pods; got > c.mostBytes {
			t.Errorf("among %d in a workload, a pod takes %d bytes; want at most %d", c.perWorkload, got, c.mostBytes)
		} else {
			t.Logf("among %d in a workload, a pod takes %d bytes", c.perWorkload, got)
		}
		runtime.KeepAlive(b)
	}
}
