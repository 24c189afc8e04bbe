//go:build unix

package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/growthtest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func BenchmarkGrowth(b *testing.B) {
	growthtest.Compare(b, "open incidents", 500, manyIncidents)
	growthtest.Compare(b, "Jobs of a CronJob", 500, keptJobs)
	growthtest.Compare(b, "Events on five pods", 10_000, floodOfEvents)
}

// follower returns a function that takes the story's new snapshots, and encodes what each changes. It counts the resolved incidents.
func follower(b *testing.B, s *story.Story) func() (resolved int) {
	e := engine.New(policy.Default(), engine.Options{})
	return func() (resolved int) {
		for _, snap := range s.Snapshots {
			for _, ev := range e.Step(snap) {
				if ev.Type == event.TypeResolved {
					resolved++
				}
			}
			must(e.Changes())(b)
		}
		s.Snapshots = nil
		return resolved
	}
}

// manyIncidents opens them one after another, leaves them open for a minute, and has them all recover.
func manyIncidents(b *testing.B, incidents int) func() {
	s := story.New()
	follow := follower(b, s)
	var pods []*story.Pod
	for i := range incidents {
		pods = append(pods, s.Workload("Deployment", fmt.Sprint("w", i), 1).Pod(fmt.Sprint("p", i)).Start())
	}
	follow()
	for _, p := range pods {
		p.Crash()
	}
	s.Wait(time.Minute)
	for _, p := range pods {
		p.Start()
	}
	s.Wait(15 * time.Minute)
	return func() {
		if resolved := follow(); resolved != incidents {
			b.Fatalf("%d of %d incidents were resolved", resolved, incidents)
		}
	}
}

// keptJobs fails every tenth run, and keeps every run's pod.
func keptJobs(b *testing.B, jobs int) func() {
	s := story.New()
	follow, w := follower(b, s), s.Workload("CronJob", "nightly", 1)
	for i := range jobs {
		if pod := w.Pod(fmt.Sprint("nightly-", i), story.RunOnce).Start(); i%10 == 0 {
			pod.Exit(1, "Error").Finish("Failed", "", "")
		} else {
			pod.Exit(0, "Completed").Finish("Succeeded", "", "")
			w.LastSuccess = s.Now
			w.Update()
		}
		s.Wait(10 * time.Second)
	}
	return func() { follow() }
}

// floodOfEvents is 1,000 a second, with more reasons than a pod remembers.
func floodOfEvents(b *testing.B, events int) func() {
	s := story.New()
	follow, w := follower(b, s), s.Workload("Deployment", "web", 5)
	var pods [5]*story.Pod
	for i := range pods {
		pods[i] = w.Pod(fmt.Sprint("web-", i)).Start()
	}
	return func() {
		for i := range events {
			if pods[i%len(pods)].Warn(fmt.Sprint("Reason", i%11), "The request timed out."); i%1000 == 0 {
				s.Wait(time.Second)
			}
			follow()
		}
	}
}
