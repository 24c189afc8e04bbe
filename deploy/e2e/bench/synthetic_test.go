package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// footprint is what a cluster's first list costs.
type footprint struct {
	listed                  time.Duration
	watcher                 usage
	bare                    float64
	classifier              backlog
	redisBytes, streamBytes float64
	api, emitter, nats      usage
}

func measureFootprint(b *testing.B, pods int) (f footprint) {
	b.Run(fmt.Sprint(pods), func(b *testing.B) {
		p := startPipeline(b, shape{pods: pods, perWorkload: 10, namespaces: max(pods/300, 1)})
		empty := p.redisBytes()
		f.listed = p.list()
		f.watcher = awaitRest(b, p.watcher.Process)
		f.streamBytes = float64(p.stream(harness.Snapshots).Bytes)
		f.bare, f.classifier = p.readBare(), p.classify()
		f.redisBytes, f.nats = p.redisBytes()-empty, usageOf(b, p.NATS.Nodes[0])
		api, emitter := p.Service(harness.API), p.Service(harness.Emitter, "CRASHFEED_KUBERNETES_EVENTS=false")
		harness.StartReady(api, emitter)
		_, err := api.Get("/api/v1/pods?limit=1000")
		harness.Must(b, err)
		f.api, f.emitter = usageOf(b, api.Process), usageOf(b, emitter.Process)
	})
	return f
}

// BenchmarkFirstList compares two clusters, one ten times the other.
func BenchmarkFirstList(b *testing.B) {
	pods := *syntheticPods
	small, large := measureFootprint(b, pods/10), measureFootprint(b, pods)
	if b.Failed() {
		return
	}
	results.section("The first list of a synthetic cluster of %d pods. The baseline is one of %d.", pods, pods/10)
	results.ratio("watcher: time to publish it", large.listed.Seconds(), small.listed.Seconds(), "s", atMost(12))
	results.ratio("watcher: CPU time", large.watcher.cpu.Seconds(), small.watcher.cpu.Seconds(), "s", target{})
	results.ratio("watcher: RSS after it", large.watcher.rss, small.watcher.rss, "MiB", atMost(12))
	results.ratio("watcher: peak RSS", large.watcher.peak, small.watcher.peak, "MiB", atMost(12))
	results.figure("watcher: that peak", large.watcher.peak, "MiB", atMost(500))
	results.ratio("classifier: CPU time", large.classifier.cpu.Seconds(), small.classifier.cpu.Seconds(), "s", target{})
	results.ratio("classifier: peak RSS", large.classifier.peak, small.classifier.peak, "MiB", atMost(12))
	results.ratio("api: peak RSS", large.api.peak, small.api.peak, "MiB", target{})
	results.ratio("emitter: peak RSS", large.emitter.peak, small.emitter.peak, "MiB", target{})
	results.ratio("NATS: peak RSS", large.nats.peak, small.nats.peak, "MiB", target{})
	results.ratio("Redis: memory for each pod", large.redisBytes/float64(pods), small.redisBytes/float64(pods/10), "B", target{})
	results.ratio("SNAPSHOTS: the list, for each pod", large.streamBytes/float64(pods), small.streamBytes/float64(pods/10), "B", target{})
	results.section("One classifier on that list. The baseline is a bare consumer.")
	reportBacklog(large.classifier, large.bare)
}

func reportBacklog(b backlog, bare float64) {
	results.ratio("snapshots", b.perSecond, bare, "/s", atLeast(0.2))
	results.figure("CPU time for each: classifier", b.classifierEach, "µs", target{})
	results.figure("CPU time for each: Redis", b.redisEach, "µs", target{})
	results.figure("CPU time for each: NATS", b.natsEach, "µs", target{})
}

// BenchmarkUpdates measures a classifier that knows every pod already.
func BenchmarkUpdates(b *testing.B) {
	p := startPipeline(b, shape{pods: *syntheticPods / 10, perWorkload: 10, namespaces: 50})
	p.list()
	p.classify()
	sent := p.update(6)
	results.section("One classifier on %d changes of readiness among %d pods. The baseline is a bare consumer.", sent.count, p.cluster.pods)
	bare := p.readBare()
	reportBacklog(p.classify(), bare)
	results.figure("CPU time for each: watcher", microsecondsEach(sent.watcherCPU, sent.count), "µs", target{})
	results.figure("SNAPSHOTS: each update", sent.bytesEach, "B", target{})
}

// BenchmarkWorkloadSize keeps the number of pods, of namespaces and of updates the same.
func BenchmarkWorkloadSize(b *testing.B) {
	const small, large, workloads = 5, 5000, 3
	watcher, classifier := map[int]float64{}, map[int]float64{}
	for _, size := range []int{small, large} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			p := startPipeline(b, shape{pods: workloads * large, perWorkload: size, namespaces: workloads})
			p.list()
			p.classify()
			sent := p.update(2)
			cost := p.classify()
			watcher[size], classifier[size] = microsecondsEach(sent.watcherCPU, sent.count), cost.classifierEach+cost.redisEach
		})
	}
	results.section("CPU time for one update in a workload of %d pods. The baseline is one of %d.", large, small)
	results.ratio("watcher", watcher[large], watcher[small], "µs", atMost(1.1))
	results.ratio("classifier and Redis", classifier[large], classifier[small], "µs", atMost(1.1))
}

// BenchmarkQuietCluster lists a cluster with open incidents a second time, and weighs what the streams get.
func BenchmarkQuietCluster(b *testing.B) {
	const window, day = 10 * time.Second, 24 * time.Hour
	p := startPipeline(b, shape{pods: *syntheticPods / 10, perWorkload: 10, namespaces: 50})
	p.list()
	p.classify()
	first, incidents := p.stream(harness.Events), (p.cluster.workloads()+crashedEvery-1)/crashedEvery
	if int(first.Msgs) < incidents {
		b.Fatalf("the first list gave %d events for %d crashed workloads", first.Msgs, incidents)
	}
	p.watcher.Stop()
	p.list()
	listed := p.stream(harness.Snapshots)
	time.Sleep(window)
	quiet := p.stream(harness.Snapshots)
	p.classify()

	results.section("A cluster of %d pods and %d open incidents, in which nothing changes.", p.cluster.pods, incidents)
	results.figure("events from a resync", float64(p.stream(harness.Events).Msgs-first.Msgs), "events", atMost(0))
	results.figure("SNAPSHOTS: ticks", float64(quiet.Bytes-listed.Bytes)*float64(day/window)/mebibyte, "MiB a day", target{})
	results.figure("EVENTS: each event, without a log", float64(first.Bytes)/float64(first.Msgs), "B", target{})
}
