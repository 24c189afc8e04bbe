package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

const (
	// behindAfter is six missed ticks.
	behindAfter = 30 * time.Second
	// sinkBehindAfter leaves room for a chat service's pace and a few retries.
	sinkBehindAfter = 2 * time.Minute
)

type observation struct {
	busErr, storeErr, ledgerErr error
	// quiet is the time since any watcher's last snapshot.
	quiet time.Duration
	// sources holds each source once for each partition.
	sources     []record.Source
	partitions  []client.PartitionStatus
	sinks       []client.SinkStatus
	deadLetters int
}

var badness = map[client.Health]int{client.Healthy: 0, client.Behind: 1, client.Blind: 2}

func judge(o observation, blindAfter time.Duration) client.Status {
	status := client.Status{
		Health: client.Healthy, Problems: []client.Problem{}, Sources: []client.SourceStatus{}, DeadLetters: o.deadLetters,
		Partitions: append([]client.PartitionStatus{}, o.partitions...), Sinks: append([]client.SinkStatus{}, o.sinks...),
	}
	report := func(health client.Health, format string, args ...any) {
		if health != client.Healthy {
			status.Problems = append(status.Problems, client.Problem{Health: health, Message: fmt.Sprintf(format, args...)})
		}
	}
	byAge := func(age time.Duration) client.Health {
		switch {
		case age >= blindAfter:
			return client.Blind
		case age >= behindAfter:
			return client.Behind
		}
		return client.Healthy
	}

	var pending uint64
	var lag time.Duration
	for _, p := range o.partitions {
		pending, lag = pending+p.Pending, max(lag, seconds(p.LagSeconds))
	}
	switch {
	case o.busErr != nil:
		report(client.Blind, "NATS does not answer: %v.", o.busErr)
	case o.storeErr != nil:
		report(client.Blind, "The classifier's store cannot be read: %v.", o.storeErr)
	default:
		report(byAge(lag), "The classifier has stopped or is too slow: %d snapshots wait, the oldest for %s.", pending, words(lag))
		report(byAge(o.quiet), "No watcher has sent anything for %s.", words(o.quiet))
		if len(o.sources) == 0 {
			report(client.Blind, "No watcher's report has been classified yet.")
		}
	}
	for _, source := range merge(o.sources) {
		health, problem := client.Healthy, ""
		switch {
		case source.Blind:
			health, problem = client.Blind, "has stopped reporting"
		case !source.Synced:
			health, problem = client.Behind, "has yet to finish listing its pods"
		}
		if stale := source.Now.Sub(source.Alive); !source.Alive.IsZero() && stale >= blindAfter {
			health, problem = client.Blind, "has not heard from Kubernetes for "+words(stale)
		}
		report(health, "The watcher of %s/%s %s.", source.Cluster, source.Name, problem)
		status.Sources = append(status.Sources, client.SourceStatus{
			Cluster: source.Cluster, Name: source.Name, Health: worse(health, byAge(o.quiet)),
			AliveAt: source.Alive, Synced: source.Synced, Unseen: source.Unseen,
		})
	}
	if o.ledgerErr != nil {
		report(client.Behind, "The sinks' progress cannot be read: %v.", o.ledgerErr)
	}
	for _, sink := range o.sinks {
		if waited := seconds(sink.LagSeconds); waited >= sinkBehindAfter {
			report(client.Behind, "Sink %s has a backlog of %d, the oldest waiting for %s.", sink.Name, sink.Pending, words(waited))
		}
	}

	slices.SortStableFunc(status.Problems, func(a, b client.Problem) int { return badness[b.Health] - badness[a.Health] })
	if len(status.Problems) > 0 {
		status.Health = status.Problems[0].Health
	}
	return status
}

// merge returns each source once, at its worst, with the times of the partition that is furthest behind.
func merge(views []record.Source) []record.Source {
	slices.SortFunc(views, func(a, b record.Source) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Name, b.Name), a.Alive.Compare(b.Alive))
	})
	var merged []record.Source
	for _, view := range views {
		if n := len(merged); n == 0 || merged[n-1].Cluster != view.Cluster || merged[n-1].Name != view.Name {
			merged = append(merged, view)
		}
		source := &merged[len(merged)-1]
		source.Blind, source.Synced = source.Blind || view.Blind, source.Synced && view.Synced
		source.Unseen = slices.Compact(slices.Sorted(slices.Values(slices.Concat(source.Unseen, view.Unseen))))
	}
	return merged
}

func worse(a, b client.Health) client.Health {
	if badness[b] > badness[a] {
		return b
	}
	return a
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func words(d time.Duration) string { return d.Round(time.Second).String() }
