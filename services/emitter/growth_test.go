//go:build unix

package emitter_test

import (
	"fmt"
	"testing"

	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/growthtest"
)

// BenchmarkGrowth delivers 50 incidents to every sink. Its time includes NATS and the webhook, which run in this process.
func BenchmarkGrowth(b *testing.B) {
	const incidents = 50
	growthtest.Compare(b, "sinks", 4, func(b *testing.B, count int) func() {
		r, h := newRig(b), newHook(b)
		var all []string
		for i := range count {
			all = append(all, h.sink(fmt.Sprint("hook-", i)))
		}
		emitter := r.start(sinks(all...))
		return func() {
			for i := range incidents {
				r.publish(ev.Opened(fmt.Sprint("w", i)))
			}
			eventually(b, "every delivery", func() bool { return len(h.got()) >= incidents*count })
			emitter.stop()
		}
	})
}
