package bench

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// BenchmarkRealAPIServer measures crashfeed run, and the watcher alone.
func BenchmarkRealAPIServer(b *testing.B) {
	c := seedCluster(b, shape{pods: *realPods, perWorkload: 10, namespaces: 50})
	results.section("A real API server with %d pods. The baseline is a bare watch.", c.pods)
	measureWatcherAlone(b, c)
	measureRestAndLatency(b, c)
	measureStorm(b, c)
	measureRestart(b, c)
	measureLatencyWithLogs(b, c)
}

func measureWatcherAlone(b *testing.B, c *cluster) {
	nats := harness.NewNATS(b, 1)
	nats.Start()
	defer nats.Nodes[0].Kill()
	watcher := harness.Release.Program(b, "crashfeed-watcher", nil, []string{"KUBECONFIG=" + c.kubeconfig, "CRASHFEED_NATS_URL=" + nats.URL})
	harness.StartReady(watcher)
	used := awaitRest(b, watcher.Process)
	watcher.Stop()
	results.figure("watcher alone: RSS after sync", used.rss, "MiB", atMost(70))
	results.figure("watcher alone: peak RSS", used.peak, "MiB", target{})
}

func measureRestAndLatency(b *testing.B, c *cluster) {
	run, reports := c.startRun()
	used := usageOf(b, run.Process)
	results.figure("run: RSS after sync", used.rss, "MiB", atMost(140))
	results.figure("run: peak RSS", used.peak, "MiB", target{})
	results.figure("run: CPU time to sync", used.cpu.Seconds(), "s", target{})
	results.figure("run: idle CPU", coreShare(b, run.Process, 20*time.Second), "% of a core", atMost(1))

	crashes := min(300, c.workloads())
	bare, stop := c.watchBare()
	sent := c.setInTurn(crashes, 50*time.Millisecond, terminated)
	compareDelays(b, "crash to webhook", sent, reports, bare, atMost(1.3))
	stop()
	run.Kill()
	c.setAtOnce(crashes, healthy)
}

func compareDelays(b *testing.B, name string, sent, reports, bare *sightings, want target) {
	delays, _ := reports.after(b, sent)
	baseline, _ := bare.after(b, sent)
	results.ratio(name+", p50", milliseconds(quantile(delays, 0.5)), milliseconds(quantile(baseline, 0.5)), "ms", want)
	results.ratio(name+", p99", milliseconds(quantile(delays, 0.99)), milliseconds(quantile(baseline, 0.99)), "ms", want)
}

func measureStorm(b *testing.B, c *cluster) {
	run, reports := c.startRun()
	crashes, before := c.workloads(), usageOf(b, run.Process)
	bare, stop := c.watchBare()
	sent := c.setAtOnce(crashes, terminated)
	_, span := reports.after(b, sent)
	_, baseline := bare.after(b, sent)
	used := usageOf(b, run.Process)
	stop()
	run.Kill()
	_, repeated := reports.count()
	results.ratio("every workload crashes at once: time to the last", span.Seconds(), baseline.Seconds(), "s", atMost(1.15))
	results.figure("  reported twice", float64(repeated), "workloads", atMost(0))
	results.figure("  CPU time for each", milliseconds(used.cpu-before.cpu)/float64(crashes), "ms", target{})
	results.figure("  RSS after it", used.rss, "MiB", target{})
	c.setAtOnce(crashes, healthy)
}

// measureRestart has a batch of crashes in each form reported before a kill, and another happen after it.
func measureRestart(b *testing.B, c *cluster) {
	forms := []form{terminated, backingOff, restarted}
	batch := len(forms) * min(50, c.workloads()/len(forms)/2)
	crash := func(first int) *sightings {
		sent := new(sightings)
		c.inParallel(batch, func(i int) error { return c.set(first+i, forms[i%len(forms)], sent) })
		return sent
	}
	run, reports := c.startRun()
	reports.after(b, crash(0))
	// A send whose answer is not yet recorded may repeat, as promised.
	time.Sleep(time.Second)
	run.Kill()
	crash(batch)
	harness.StartReady(run)
	awaitRest(b, run.Process)
	time.Sleep(5 * time.Second)
	run.Kill()
	named, repeated := reports.count()
	results.figure("kill -9 and restart: missed", float64(2*batch-named), "of "+number(float64(batch)), atMost(0))
	results.figure("kill -9 and restart: repeated", float64(repeated), "of "+number(float64(batch)), atMost(0))
	c.setAtOnce(2*batch, healthy)
}

// measureLatencyWithLogs keeps within the default budget of log requests, so that every incident waits for its log.
func measureLatencyWithLogs(b *testing.B, c *cluster) {
	c.serveLogs()
	run, reports := c.startRun()
	defer run.Kill()
	bare, stop := c.watchBare()
	defer stop()
	sent := c.setInTurn(min(50, c.workloads()), 200*time.Millisecond, terminated)
	compareDelays(b, "crash to webhook with the log tail", sent, reports, bare, target{})
}
