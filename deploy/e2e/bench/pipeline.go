package bench

import (
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// pipeline is a watcher and a classifier on a synthetic cluster, with a real NATS and Redis. The two take turns,
// so that each is measured on its own.
type pipeline struct {
	*harness.Install
	t                   testing.TB
	cluster             *synthetic
	watcher, classifier *harness.Program
	// classified is the last snapshot that the classifier has had.
	classified uint64
}

func startPipeline(t testing.TB, of shape) *pipeline {
	t.Helper()
	p := &pipeline{t: t, cluster: startSynthetic(t, of)}
	p.Install = harness.NewInstall(t, harness.Setup{Build: installed, NATSNodes: 1, RecoverAfter: time.Hour, Thresholds: "unreadyAfter: 1h"})
	p.StartServers()
	p.watcher, p.classifier = p.Service(harness.Watcher, "KUBECONFIG="+p.cluster.kubeconfig), p.Service(harness.Classifier)
	return p
}

func (p *pipeline) stream(name string) jetstream.StreamState {
	return p.NATS.Stream(name).CachedInfo().State
}

// list starts the watcher, and returns how long it took to have the whole cluster on the stream.
func (p *pipeline) list() time.Duration {
	p.t.Helper()
	began := time.Now()
	p.watcher.Start()
	poll(p.t, "the watcher's list", func() bool {
		if _, err := p.watcher.Get("/readyz"); err != nil {
			return false
		}
		sent, err := p.watcher.Metric("crashfeed_watcher_snapshots_total")
		return err == nil && int(sent) >= p.cluster.pods
	})
	took := time.Since(began)
	p.watcher.AwaitMetric("crashfeed_watcher_snapshots_buffered", 0)
	return took
}

// updates is the cost of a batch of them up to the stream.
type updates struct {
	count      int
	watcherCPU time.Duration
	bytesEach  float64
}

func (p *pipeline) update(rounds int) updates {
	p.t.Helper()
	count, stream, used := rounds*p.cluster.pods, p.stream(harness.Snapshots), usageOf(p.t, p.watcher.Process)
	// More at once could fill the watcher's buffer, and be merged into a list.
	const burst = 15_000
	for sent := 0; sent < count; {
		more := min(burst, count-sent)
		p.cluster.release(more)
		sent += more
		poll(p.t, "the watcher to publish the updates", func() bool { return int(p.stream(harness.Snapshots).LastSeq-stream.LastSeq) >= sent })
	}
	awaitRest(p.t, p.watcher.Process)
	return updates{count, usageOf(p.t, p.watcher.Process).cpu - used.cpu, bytesEach(stream, p.stream(harness.Snapshots))}
}

func bytesEach(before, after jetstream.StreamState) float64 {
	return float64(after.Bytes-before.Bytes) / float64(after.Msgs-before.Msgs)
}

// readBare returns how many of the waiting snapshots a second one ordered consumer reads, doing nothing with them.
func (p *pipeline) readBare() float64 {
	p.t.Helper()
	stream := p.NATS.Stream(harness.Snapshots)
	consumer, err := stream.OrderedConsumer(p.t.Context(), jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: p.classified + 1,
	})
	harness.Must(p.t, err)
	waiting, began := stream.CachedInfo().State.LastSeq-p.classified, time.Now()
	messages, err := consumer.Messages()
	harness.Must(p.t, err)
	defer messages.Stop()
	for range waiting {
		_, err := messages.Next()
		harness.Must(p.t, err)
	}
	return float64(waiting) / time.Since(began).Seconds()
}

// backlog is how a classifier did with the snapshots that waited for it.
type backlog struct {
	perSecond float64
	// Each is the CPU time for one snapshot, in microseconds.
	classifierEach, redisEach, natsEach float64
	usage
}

// classify runs the classifier until it has committed what waits. The time starts with its first batch.
func (p *pipeline) classify() backlog {
	p.t.Helper()
	last := p.stream(harness.Snapshots).LastSeq
	waiting, read := int(last-p.classified), 0
	awaitRead := func(least int) (at time.Time, classifier, redis, nats usage) {
		poll(p.t, "the classifier to read "+strconv.Itoa(least), func() bool {
			total, _ := p.classifier.Metric("crashfeed_classifier_snapshots_total") // It is 0 until the program listens.
			read = int(total)
			return read >= least
		})
		return time.Now(), usageOf(p.t, p.classifier.Process), usageOf(p.t, p.Redis.Process), usageOf(p.t, p.NATS.Nodes[0])
	}
	p.classifier.Start()
	began, classifier0, redis0, nats0 := awaitRead(1)
	early := read
	ended, classifier1, redis1, nats1 := awaitRead(waiting)
	timed := read - early
	result := backlog{
		perSecond: float64(timed) / ended.Sub(began).Seconds(), classifierEach: microsecondsEach(classifier1.cpu-classifier0.cpu, timed),
		redisEach: microsecondsEach(redis1.cpu-redis0.cpu, timed), natsEach: microsecondsEach(nats1.cpu-nats0.cpu, timed),
		usage: classifier1,
	}
	total, err := p.classifier.Metric("crashfeed_classifier_snapshots_total")
	harness.Must(p.t, err)
	p.classifier.Stop()
	p.classified += uint64(total)
	return result
}

func (p *pipeline) redisBytes() float64 {
	p.t.Helper()
	info := p.Redis.Client.InfoMap(p.t.Context(), "memory")
	harness.Must(p.t, info.Err())
	used, err := strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
	harness.Must(p.t, err)
	return used
}
