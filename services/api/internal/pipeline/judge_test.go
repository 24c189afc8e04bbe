package pipeline

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

func TestJudge(t *testing.T) {
	// The watcher's clock is years off, which must not matter.
	then := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		change func(*observation)
		health client.Health
		says   string
	}{
		"well":             {func(o *observation) { o.quiet, o.deadLetters = 5*time.Second, 3 }, client.Healthy, ""},
		"no NATS":          {func(o *observation) { *o = observation{busErr: errors.New("away")} }, client.Blind, "NATS"},
		"no watcher yet":   {func(o *observation) { o.sources = nil }, client.Blind, "No watcher's report"},
		"slow classifier":  {func(o *observation) { o.partitions[1].LagSeconds = 40 }, client.Behind, "classifier"},
		"dead classifier":  {func(o *observation) { o.partitions[1].LagSeconds = 130 }, client.Blind, "the oldest for 2m10s"},
		"all stages dead":  {func(o *observation) { o.quiet = time.Hour }, client.Blind, "No watcher has sent"},
		"one watcher dead": {func(o *observation) { o.sources[1].Blind = true }, client.Blind, "prod/all has stopped"},
		"silent watch":     {func(o *observation) { o.sources[0].Alive = then.Add(-time.Hour) }, client.Blind, "from Kubernetes"},
		"listing":          {func(o *observation) { o.sources[1].Synced = false }, client.Behind, "listing"},
		"paced sink":       {func(o *observation) { o.sinks[0].LagSeconds = 60 }, client.Healthy, ""},
		"stuck sink":       {func(o *observation) { o.sinks[0].LagSeconds = 600 }, client.Behind, "Sink chat"},
		"the worst first":  {func(o *observation) { o.partitions[0].LagSeconds, o.sources[0].Blind = 40, true }, client.Blind, "has stopped reporting"},
	} {
		t.Run(name, func(t *testing.T) {
			source := record.Source{Cluster: "prod", Name: "all", Now: then, Alive: then, Synced: true}
			o := observation{sources: []record.Source{source, source}, partitions: make([]client.PartitionStatus, 2), sinks: []client.SinkStatus{{Name: "chat"}}}
			c.change(&o)
			status := judge(o, 2*time.Minute)
			first := append(status.Problems, client.Problem{})[0].Message
			if status.Health != c.health || !strings.Contains(first, c.says) || len(status.Sources) > 1 {
				t.Errorf("got %+v, want %s and %q", status, c.health, c.says)
			}
		})
	}
}
