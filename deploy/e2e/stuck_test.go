package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// The chart's probes, alerts and KEDA triggers go by what this test asks for.
func TestAPausedRedisShowsInProbeStatusAndMetrics(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	classifier, api := s.startSeparate()[1], s.Service(harness.API)
	harness.StartReady(api)
	pod := s.ns.Deploy(harness.Spec{Name: "checkout"}).Pods[0]
	harness.AwaitSynced(t, api, 1)

	s.Redis.Signal(syscall.SIGSTOP)
	pod.Crash(harness.OOM)
	awaitSeries(t, classifier, `crashfeed_stuck_tasks\{reason="\w+",stage="classifier"\} [1-9]`)
	if _, err := classifier.Get("/healthz"); err == nil {
		t.Error("the stuck classifier passes /healthz")
	}
	awaitSeries(t, api, `crashfeed_api_classifier_lag_snapshots [1-9]`)
	awaitSeries(t, api, `crashfeed_api_problems\{reason="StoreUnavailable",stage="classifier"\} [1-9]`)
	status, err := api.Client().Status(t.Context())
	harness.Must(t, err)
	if !slices.ContainsFunc(status.Problems, func(p client.Problem) bool {
		return p.Stage == client.Classifier && p.Reason == client.StoreUnavailable
	}) {
		t.Errorf("the status has the problems %+v", status.Problems)
	}

	s.Redis.Signal(syscall.SIGCONT)
	s.await("checkout", event.TypeOpened, 1)
	classifier.AwaitOK("/healthz")
	api.AwaitMetric("crashfeed_api_classifier_lag_snapshots", 0)
	s.wantStory("checkout", "crash OOMKilled", "opened OOMKilled")
}

func awaitSeries(t *testing.T, p *harness.Program, pattern string) {
	t.Helper()
	p.Await("to report "+pattern, func() error {
		metrics, err := p.Get("/metrics")
		if err != nil {
			return fmt.Errorf("scrape: %w", err)
		}
		if !regexp.MustCompile("(?m)^" + pattern).Match(metrics) {
			return errors.New("no such series")
		}
		return nil
	})
}
