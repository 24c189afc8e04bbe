package soak

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

var length = flag.Duration("length", 30*time.Minute, "how long the cluster changes")

const (
	roundEvery = 4 * time.Second
	// warmUp outlasts the ten minutes for which the classifier remembers what was deleted or resolved.
	warmUp = 12 * time.Minute
	// A Go program collects its garbage at least every two minutes, and each third of leastJudged must see that.
	leastJudged = 8 * time.Minute
)

// BenchmarkSoak is a benchmark so that go test leaves it out. It is meant to run once.
func BenchmarkSoak(b *testing.B) {
	if *length < time.Minute {
		b.Fatalf("-length is %s, and must be at least 1m", *length)
	}
	s := startSite(b)
	c := startChurn(b, s.kube)
	var samples []sample
	turn := time.NewTicker(roundEvery)
	defer turn.Stop()
	for began := time.Now(); time.Since(began) < *length; <-turn.C {
		c.round()
		if time.Since(began) >= min(warmUp, *length*2/3) {
			samples = append(samples, s.sample())
		}
	}
	if len(samples) < 3 {
		b.Fatalf("the machine was too busy: %d rounds, and %d samples", c.rounds, len(samples))
	}
	all := trends(samples)
	fmt.Printf("\n%d rounds in %s: %d crashes, %d incidents opened and %d resolved.\n", c.rounds, *length, c.crashes, s.told(event.TypeOpened), s.told(event.TypeResolved))
	harness.Must(b, writeTrends(os.Stdout, all))
	// Services that had stopped working would level off too.
	harness.Await(b, "every crash to reach the webhook", func() error { return harness.Want(s.told(event.TypeCrash), c.crashes) })
	if *length < warmUp+leastJudged {
		fmt.Printf("Growth fails nothing in a run shorter than %s, since much is still filling up.\n", warmUp+leastJudged)
		return
	}
	for _, t := range all {
		if t.grows() {
			b.Errorf("%s does not level off", t.name)
		}
	}
}
