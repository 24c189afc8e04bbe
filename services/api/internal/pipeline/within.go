package pipeline

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

const (
	// recountAfter bounds how long one dead letter that takes the place of another is counted for the wrong team.
	recountAfter = 30 * time.Second
	// withheld takes the place of a sink's error, which may quote what the sink was sent.
	withheld = "the error is shown to those who see every namespace"
)

// StatusWithin judges the latest reading as if there were only the scope's clusters, and the sinks whose routes can reach it.
func (m *Monitor) StatusWithin(ctx context.Context, within scope.Scope) (client.Status, error) {
	whole, err := m.Status(ctx)
	if err != nil || within.IsEverything() {
		return whole, err
	}
	o := *m.observed.Load()
	o.sources = slices.DeleteFunc(slices.Clone(o.sources), func(s record.Source) bool { return !within.Sees(s.Cluster, "") })
	o.stalls = slices.Clone(o.stalls)
	for i, stall := range o.stalls {
		// A task may be named after a sink or a source.
		o.stalls[i] = bus.Stall{Stage: stall.Stage, Task: "one task", Reason: stall.Reason, For: stall.For}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var sinksErr, lettersErr error
	o.sinks, sinksErr = m.sinksWithin(ctx, o.sinks, within)
	o.deadLetters, lettersErr = m.deadLettersWithin(ctx, o.deadLetters, within)
	o.ledgerErr = errors.Join(o.ledgerErr, sinksErr, lettersErr)
	status := judge(o, m.Policy.Current().Thresholds.BlindAfter)
	status.At = whole.At
	return status, nil
}

func (m *Monitor) sinksWithin(ctx context.Context, all []client.SinkStatus, within scope.Scope) (sinks []client.SinkStatus, err error) {
	if len(all) == 0 {
		return nil, nil
	}
	routes, err := m.Ledger.Routes(ctx)
	if err != nil {
		return nil, err
	}
	for _, sink := range all {
		if match := routes[sink.Name].Match; within.Overlaps(match.Clusters, match.Namespaces) {
			if sink.Error != "" {
				sink.Error = withheld
			}
			sinks = append(sinks, sink)
		}
	}
	return sinks, nil
}

type place struct{ cluster, namespace string }

// letterCounts spares each team's open page a reading of all dead letters every few seconds.
type letterCounts struct {
	mu      sync.Mutex
	at      time.Time
	total   int
	byPlace map[place]int
}

func (m *Monitor) deadLettersWithin(ctx context.Context, total int, within scope.Scope) (count int, err error) {
	if total == 0 {
		return 0, nil
	}
	known := &m.letters
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.total != total || time.Since(known.at) > recountAfter {
		letters, err := m.Ledger.DeadLetters(ctx)
		if err != nil {
			return 0, err
		}
		known.at, known.total, known.byPlace = time.Now(), total, map[place]int{}
		for _, letter := range letters {
			known.byPlace[place{letter.Event.About().Cluster, letter.Event.About().Namespace}]++
		}
	}
	for p, n := range known.byPlace {
		if within.Owns(p.cluster, p.namespace) {
			count += n
		}
	}
	return count, nil
}
