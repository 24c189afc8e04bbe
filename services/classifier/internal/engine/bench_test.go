package engine_test

import (
	"fmt"
	"testing"

	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// BenchmarkUpdate times one snapshot, with the encoding of what it changed, in workloads of two sizes.
func BenchmarkUpdate(b *testing.B) {
	kinds := []struct {
		name string
		turn func(*story.Pod)
	}{
		{"healthy", func(p *story.Pod) { p.Update() }},
		{"crashing", func(p *story.Pod) {
			if p.App.Running {
				p.Exit(1, "Error")
			} else {
				p.Start()
			}
		}},
	}
	for _, kind := range kinds {
		for _, size := range []int{5, 5000} {
			b.Run(fmt.Sprint(kind.name, "/pods=", size), func(b *testing.B) {
				s, e := story.New(), engine.New(policy.Default(), engine.Options{})
				w := s.Workload("StatefulSet", "db", size)
				pods := make([]*story.Pod, size)
				for i := range pods {
					pods[i] = w.Pod(fmt.Sprint("db-", i), story.Index(i)).Start()
				}
				run(e, s.Snapshots)
				must(e.Changes())(b)
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					s.Snapshots = s.Snapshots[:0]
					kind.turn(pods[i%size])
					run(e, s.Snapshots)
					must(e.Changes())(b)
				}
			})
		}
	}
}
