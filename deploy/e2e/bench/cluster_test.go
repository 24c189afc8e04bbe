package bench

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// BenchmarkRealAPIServer measures crashfeed run, and the four services.
func BenchmarkRealAPIServer(b *testing.B) {
	c := seedCluster(b, shape{pods: *realPods, perWorkload: 10, namespaces: 50})
	results.section("A real API server with %d pods. The baseline is a bare watch.", c.pods)
	measureServices(b, c.kubeconfig)
	measureRestAndLatency(b, c)
	measureStorm(b, c)
	measureRestart(b, c)
	measureDiagnosis(b, c)
}

// measureServices adds up the processes of a whole installation, once it has taken in the cluster.
func measureServices(b *testing.B, kubeconfig string) {
	in := harness.NewInstall(b, harness.Setup{Build: installed, NATSNodes: 1, RecoverAfter: time.Hour})
	in.StartServers()
	in.Env = append(in.Env, "KUBECONFIG="+kubeconfig)
	watcher, classifier, emitter, api := in.Service(harness.Watcher), in.Service(harness.Classifier), in.Service(harness.Emitter), in.Service(harness.API)
	harness.StartReady(watcher, classifier, emitter, api)
	harness.AwaitSynced(b, api, 1)
	awaitRest(b, watcher.Process)
	awaitRest(b, classifier.Process)
	names := []string{"watcher", "classifier", "emitter", "api", "NATS", "Redis"}
	used, total := make([]usage, len(names)), 0.0
	for i, p := range []*harness.Process{watcher.Process, classifier.Process, emitter.Process, api.Process, in.NATS.Nodes[0], in.Redis.Process} {
		used[i] = usageOf(b, p)
		total += used[i].rss
		defer p.Kill()
	}
	results.figure("four services, NATS and Redis: RSS after sync", total, "MiB", atMost(200))
	for i, name := range names {
		results.memory("  "+name, used[i], target{})
	}
	results.figure("  the watcher's peak", used[0].peak, "MiB", target{})
}

func measureRestAndLatency(b *testing.B, c *cluster) {
	run, reports := c.startRun()
	used := usageOf(b, run.Process)
	results.memory("run: RSS after sync", used, atMost(100))
	results.memory("run: RSS 15 s later", settled(b, run.Process), target{})
	results.figure("run: peak RSS during it", used.peak, "MiB", atMost(140))
	results.figure("run: CPU time to sync", used.cpu.Seconds(), "s", target{})
	results.figure("run: idle CPU", coreShare(b, run.Process, 20*time.Second), "% of a core", atMost(1))

	crashes := min(300, c.workloads())
	bare, stop := c.watchBare()
	sent := c.setInTurn(crashes, 50*time.Millisecond, terminated)
	compareDelays(b, "crash to webhook", sent, reports, bare, atMost(1.25))
	stop()
	run.Kill()
	c.setAtOnce(crashes, healthy)
}

func compareDelays(b *testing.B, name string, sent, reports, bare *sightings, want target) {
	delays, _ := reports.after(b, sent)
	baseline, _ := bare.after(b, sent)
	results.ratio(name+", p50", milliseconds(quantile(delays, 0.5)), milliseconds(quantile(baseline, 0.5)), "ms", want)
	results.ratio(name+", p99", milliseconds(quantile(delays, 0.99)), milliseconds(quantile(baseline, 0.99)), "ms", target{})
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
	results.ratio("every workload crashes at once: time to the last", span.Seconds(), baseline.Seconds(), "s", atMost(1.05))
	results.figure("  reported twice", float64(repeated), "workloads", atMost(0))
	results.figure("  CPU time for each", milliseconds(used.cpu-before.cpu)/float64(crashes), "ms", target{})
	results.figure("  peak RSS", used.peak, "MiB", atMost(140))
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

// measureDiagnosis has workloads crash because the last one is down. It keeps within the default budget of log requests,
// so that every incident waits for its log, and it counts only a report that has the log and blames that workload.
func measureDiagnosis(b *testing.B, c *cluster) {
	down := c.workloads() - 1
	c.inParallel(c.perWorkload, func(i int) error { return c.setPod(down*c.perWorkload+i, backingOff, new(sightings)) })
	c.serveLogs(logEndingIn("fatal: dial tcp " + serviceIP(down) + ":80: connect: connection refused"))
	run, reports := c.startRun("loaded a page of the catalog", `"`+string(event.DependencyDown)+`"`, `"`+workloadName(down)+`"`)
	defer run.Kill()
	bare, stop := c.watchBare()
	defer stop()
	sent := c.setInTurn(min(100, down), 100*time.Millisecond, failed)
	compareDelays(b, "the same with its log tail and a diagnosis", sent, reports, bare, atMost(1.6))
}
