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
	// The ages of a watcher's watches go by its own clock.
	then := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		change func(*observation)
		health client.Health
		reason client.Reason
		says   string
	}{
		"well":                 {func(o *observation) { o.quiet, o.deadLetters = 5*time.Second, 3 }, client.Healthy, "", ""},
		"no NATS":              {func(o *observation) { *o = observation{busErr: errors.New("away")} }, client.Blind, client.NATSUnavailable, "NATS"},
		"no watcher yet":       {func(o *observation) { o.sources = nil }, client.Blind, client.NotSynced, "No watcher's report"},
		"slow classifier":      {func(o *observation) { o.partitions[1].LagSeconds = 40 }, client.Behind, client.Backlog, "classifier"},
		"very slow classifier": {func(o *observation) { o.partitions[1].LagSeconds = 130 }, client.Blind, client.Backlog, "the oldest for 2m10s"},
		"all stages dead":      {func(o *observation) { o.quiet = time.Hour }, client.Blind, client.NoProgress, "No watcher has sent"},
		"one watcher dead":     {func(o *observation) { o.sources[1].Blind = true }, client.Blind, client.NoProgress, "prod/all has stopped"},
		"silent watch":         {func(o *observation) { o.sources[0].Alive = then.Add(-time.Hour) }, client.Blind, client.KubernetesUnavailable, "from Kubernetes"},
		"listing":              {func(o *observation) { o.sources[1].Synced = false }, client.Behind, client.NotSynced, "listing"},
		"paced sink":           {func(o *observation) { o.sinks[0].LagSeconds = 60 }, client.Healthy, "", ""},
		"slow sink":            {func(o *observation) { o.sinks[0].LagSeconds = 600 }, client.Behind, client.Backlog, "Sink chat"},
		"failing sink":         {func(o *observation) { o.sinks[0].FailingSince, o.sinks[0].Error = then, "HTTP 403" }, client.Behind, client.SinkFailing, "Sink chat has been failing"},
		"never synced":         {func(o *observation) { o.sources[1].Blind, o.sources[1].Problem = true, "EOF" }, client.Blind, client.KubernetesUnavailable, "EOF"},
		"lost right":           {func(o *observation) { o.sources[1].Unseen = []string{"statefulsets"} }, client.Behind, client.Forbidden, "cannot list statefulsets"},
		"only a Role": {func(o *observation) {
			o.sources = []record.Source{{Name: "shop", Synced: true, Unseen: []string{"namespaces", "nodes"}}}
		}, client.Healthy, "", ""},
		"the worst first": {func(o *observation) { o.partitions[0].LagSeconds, o.sources[0].Blind = 40, true }, client.Blind, client.NoProgress, "has stopped reporting"},
	} {
		t.Run(name, func(t *testing.T) {
			source := record.Source{Cluster: "prod", Name: "all", Now: then, Alive: then, Synced: true}
			o := observation{sources: []record.Source{source, source}, partitions: make([]client.PartitionStatus, 2), sinks: []client.SinkStatus{{Name: "chat"}}}
			c.change(&o)
			status := judge(o, 2*time.Minute)
			first := append(status.Problems, client.Problem{})[0]
			if status.Health != c.health || first.Reason != c.reason || (first.Stage == "") != (c.reason == "") || !strings.Contains(first.Message, c.says) || len(status.Sources) > 1 {
				t.Errorf("got %+v, want %s and %q", status, c.health, c.says)
			}
		})
	}
}
