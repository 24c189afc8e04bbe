package bench

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// BenchmarkOpenIncidents has many workloads of one pod crash, and weighs crashfeed run once all is reported.
func BenchmarkOpenIncidents(b *testing.B) {
	// The budgets for logs and Kubernetes Events are raised to twice this, or the run would wait minutes for them.
	const perSecond = 250
	cluster := startSynthetic(b, shape{pods: *realPods / 2, perWorkload: 1, namespaces: 50})
	cluster.crashing = true
	run, reports := startRun(b, []string{
		"KUBECONFIG=" + cluster.kubeconfig, "CRASHFEED_KUBERNETES_EVENTS_PER_SECOND=" + number(2*perSecond),
		"CRASHFEED_CONFIG=" + harness.WriteFile(b, "policy.yaml", "logs: {perSecond: "+number(2*perSecond)+"}"),
	}, "loaded a page of the catalog")
	before, incidents := usageOf(b, run.Process), cluster.workloads()
	awaitReports := func(least int) {
		poll(b, "each crash to be reported with its log", func() bool {
			named, _ := reports.count()
			return named >= least
		})
	}
	for sent, step := 0, perSecond/10; sent < incidents; sent += step {
		// A slow machine sets the pace, so that no backlog is measured.
		awaitReports(sent - 4*step)
		cluster.release(min(step, incidents-sent))
		time.Sleep(time.Second / 10)
	}
	awaitReports(incidents)
	awaitRest(b, run.Process)
	run.AwaitMetric("crashfeed_api_open_incidents", float64(incidents))
	used := awaitRest(b, run.Process)

	results.section("crashfeed run on a synthetic cluster of %d Deployments, with one pod each.", incidents)
	results.memory("RSS after sync", before, target{})
	results.memory("RSS with an open incident in each, and its log tail", used, atMost(160))
	results.memory("RSS 15 s later", settled(b, run.Process), atMost(160))
	results.figure("peak RSS", used.peak, "MiB", target{})
	results.figure("CPU time for each incident", milliseconds(used.cpu-before.cpu)/float64(incidents), "ms", target{})
}
