package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

const (
	// behindAfter is six missed ticks.
	behindAfter = 30 * time.Second
	// stuckAfter is how long a partition that is behind must be seen to stand still.
	stuckAfter = 20 * time.Second
	// sinkBehindAfter leaves room for a chat service's pace and a few retries.
	sinkBehindAfter = 2 * time.Minute
	// sinkStuckAfter is longer than any sink's pace.
	sinkStuckAfter = 90 * time.Second
	maxSkew        = time.Minute
	// wholeCluster names the source that watches every namespace.
	wholeCluster = "all"
)

type observation struct {
	busErr, storeErr, ledgerErr error
	// now is NATS's time, and quiet the time since any watcher's last snapshot.
	now   time.Time
	quiet time.Duration
	// sources holds each source once for each partition.
	sources     []record.Source
	partitions  []client.PartitionStatus
	sinks       []client.SinkStatus
	deadLetters int
	stalls      []bus.Stall
	// partitionStill and sinkStill say for how long each has been seen to make no progress.
	partitionStill map[int]time.Duration
	sinkStill      map[string]time.Duration
	// skew is how far each source's time is ahead of NATS's, where that is known.
	skew map[sourceName]time.Duration
}

var badness = map[client.Health]int{client.Healthy: 0, client.Behind: 1, client.Blind: 2}

// judgement gathers the problems of one observation.
type judgement struct {
	observation
	blindAfter time.Duration
	problems   []client.Problem
}

func judge(o observation, blindAfter time.Duration) client.Status {
	j := judgement{observation: o, blindAfter: blindAfter, problems: []client.Problem{}}
	status := client.Status{
		Health: client.Healthy, Sources: []client.SourceStatus{}, DeadLetters: o.deadLetters,
		Partitions: append([]client.PartitionStatus{}, o.partitions...), Sinks: append([]client.SinkStatus{}, o.sinks...),
	}
	j.judgeStalls()
	switch {
	case o.busErr != nil:
		j.report(client.Blind, client.API, client.NATSUnavailable, "NATS does not answer: %v.", o.busErr)
	case o.storeErr != nil:
		j.report(client.Blind, client.Classifier, client.StoreUnavailable, "The classifier's store cannot be read: %v.", o.storeErr)
	default:
		j.judgeClassifier()
		j.report(j.byAge(o.quiet), client.Watcher, client.NoProgress, "No watcher has sent anything for %s.", words(o.quiet))
		if len(o.sources) == 0 {
			j.report(client.Blind, client.Watcher, client.NotSynced, "No watcher's report has been classified yet.")
		}
	}
	for _, source := range merge(o.sources) {
		status.Sources = append(status.Sources, client.SourceStatus{
			Cluster: source.Cluster, Name: source.Name, Health: worse(j.judgeSource(source), j.byAge(o.quiet)),
			AliveAt: source.Alive, Synced: source.Synced, Unseen: source.Unseen,
		})
	}
	j.judgeSinks()

	slices.SortStableFunc(j.problems, func(a, b client.Problem) int { return badness[b.Health] - badness[a.Health] })
	if status.Problems = j.problems; len(j.problems) > 0 {
		status.Health = j.problems[0].Health
	}
	return status
}

// report adds a problem unless health is ok, and returns health.
func (j *judgement) report(health client.Health, stage client.Stage, reason client.Reason, format string, args ...any) client.Health {
	if health != client.Healthy {
		j.problems = append(j.problems, client.Problem{Health: health, Stage: stage, Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
	return health
}

func (j *judgement) byAge(age time.Duration) client.Health {
	switch {
	case age >= j.blindAfter:
		return client.Blind
	case age >= behindAfter:
		return client.Behind
	}
	return client.Healthy
}

// judgeStalls makes one problem of a stage's tasks that are stuck for one reason.
func (j *judgement) judgeStalls() {
	for rest := j.stalls; len(rest) > 0; {
		longest, count := rest[0], 1
		for count < len(rest) && rest[count].Stage == longest.Stage && rest[count].Reason == longest.Reason {
			count++
		}
		rest = rest[count:]
		others := ""
		if count > 1 {
			others = fmt.Sprintf(" %d of its tasks are stuck in this way.", count)
		}
		// A stuck task only makes crashfeed behind. Whether it is blind too is judged from the snapshots.
		j.report(client.Behind, longest.Stage, longest.Reason, "The %s.%s", strings.TrimSuffix(strings.TrimPrefix(longest.String(), "the "), "."), others)
	}
}

func (j *judgement) judgeClassifier() {
	var pending uint64
	var lag time.Duration
	stuck := 0
	for _, p := range j.partitions {
		pending, lag = pending+p.Pending, max(lag, seconds(p.LagSeconds))
		if seconds(p.LagSeconds) >= behindAfter && j.partitionStill[p.Partition] >= stuckAfter {
			stuck++
		}
	}
	backlog := fmt.Sprintf("%d snapshots wait, the oldest for %s", pending, words(lag))
	if stuck == 0 {
		j.report(j.byAge(lag), client.Classifier, client.Backlog, "The classifier is behind: %s.", backlog)
		return
	}
	j.report(j.byAge(lag), client.Classifier, j.whyStuck(client.Classifier),
		"The classifier makes no progress in %d of %d partitions: %s.", stuck, len(j.partitions), backlog)
}

// whyStuck takes a stage's own word if it has given one.
func (j *judgement) whyStuck(stage client.Stage) client.Reason {
	if i := slices.IndexFunc(j.stalls, func(s bus.Stall) bool { return s.Stage == stage && s.Reason != client.NoProgress }); i >= 0 {
		return j.stalls[i].Reason
	}
	return client.NoProgress
}

func (j *judgement) judgeSource(source record.Source) client.Health {
	health := client.Healthy
	report := func(found client.Health, reason client.Reason, format string, args ...any) {
		what := strings.TrimSuffix(fmt.Sprintf(format, args...), ".")
		health = worse(health, j.report(found, client.Watcher, reason, "The watcher of %s/%s %s.", source.Cluster, source.Name, what))
	}
	switch stale := source.Now.Sub(source.Alive); {
	case source.Blind && source.Problem != "":
		report(client.Blind, client.KubernetesUnavailable, "cannot watch Kubernetes: %s", source.Problem)
	case !source.Alive.IsZero() && stale >= j.blindAfter:
		report(client.Blind, client.KubernetesUnavailable, "has not heard from Kubernetes for %s", words(stale))
	case source.Blind:
		report(client.Blind, client.NoProgress, "has stopped reporting")
	case !source.Synced && source.Problem != "":
		report(client.Behind, client.NotSynced, "has yet to finish listing its pods: %s", source.Problem)
	case !source.Synced:
		report(client.Behind, client.NotSynced, "has yet to finish listing its pods")
	}
	if lost := lostKinds(source); len(lost) > 0 {
		report(client.Behind, client.Forbidden, "cannot list %s, so it may miss failures of those; crashfeed doctor checks its rights", strings.Join(lost, ", "))
	}
	// A backlog makes a source's time old too, and is reported as that.
	backlog := slices.ContainsFunc(j.partitions, func(p client.PartitionStatus) bool { return seconds(p.LagSeconds) >= behindAfter })
	if skew := j.skew[nameOf(source)]; skew >= maxSkew {
		report(client.Behind, client.ClockSkew, "dates events %s ahead of NATS's clock", words(skew))
	} else if -skew >= maxSkew && !backlog {
		report(client.Behind, client.ClockSkew, "dates events %s behind NATS's clock", words(-skew))
	}
	return health
}

// lostKinds is what a source cannot see and is meant to. A Role in each of its namespaces cannot grant the cluster's own kinds.
func lostKinds(source record.Source) []string {
	return slices.DeleteFunc(slices.Clone(source.Unseen), func(kind string) bool {
		return source.Name != wholeCluster && (kind == "nodes" || kind == "namespaces")
	})
}

func (j *judgement) judgeSinks() {
	if j.ledgerErr != nil {
		j.report(client.Behind, client.Emitter, client.NATSUnavailable, "The sinks' progress cannot be read: %v.", j.ledgerErr)
	}
	for _, sink := range j.sinks {
		waited := seconds(sink.LagSeconds)
		switch {
		case !sink.FailingSince.IsZero():
			j.report(client.Behind, client.Emitter, client.SinkFailing, "Sink %s has been failing for %s: %s.",
				sink.Name, words(max(j.now.Sub(sink.FailingSince), 0)), strings.TrimSuffix(sink.Error, "."))
		case waited < sinkBehindAfter:
		case j.sinkStill[sink.Name] >= sinkStuckAfter:
			j.report(client.Behind, client.Emitter, j.whyStuck(client.Emitter),
				"The emitter makes no progress with sink %s: %d events wait, the oldest for %s.", sink.Name, sink.Pending, words(waited))
		default:
			j.report(client.Behind, client.Emitter, client.Backlog,
				"Sink %s has a backlog of %d, the oldest waiting for %s.", sink.Name, sink.Pending, words(waited))
		}
	}
}

// merge returns each source once, at its worst, with the times of the partition that is furthest behind.
func merge(views []record.Source) []record.Source {
	views = slices.SortedFunc(slices.Values(views), func(a, b record.Source) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Name, b.Name), a.Alive.Compare(b.Alive))
	})
	var merged []record.Source
	for _, view := range views {
		if n := len(merged); n == 0 || nameOf(merged[n-1]) != nameOf(view) {
			merged = append(merged, view)
		}
		source := &merged[len(merged)-1]
		source.Blind, source.Synced, source.Problem = source.Blind || view.Blind, source.Synced && view.Synced, cmp.Or(source.Problem, view.Problem)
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
