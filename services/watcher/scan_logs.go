package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/logtail"
)

const (
	// maxHeldLogs bounds the tails that a scan keeps. A bundle's logs may come before their pods, and all of those must be kept.
	maxHeldLogs = 128 << 20
	// A scan of a cluster reads no more logs than this, so many at a time, for no longer than that.
	maxScanLogs     = 200
	scanLogsAtOnce  = 16
	scanLogsTimeout = 10 * time.Second
)

// scanLogs holds the tails that a scan has read, not yet redacted: that takes their pods' own credentials.
type scanLogs struct {
	// client is nil in a scan of files.
	client *rest.RESTClient
	byPod  map[types.NamespacedName][]logtail.Log
	bytes  int
}

func (s *Scan) keepLog(log logtail.Log) {
	if log.Text = strings.Clone(text.Tail(log.Text, s.policy.Logs.Lines, math.MaxInt)); log.Text == "" || s.logs.bytes > maxHeldLogs {
		return
	}
	if s.logs.bytes += len(log.Text); s.logs.bytes > maxHeldLogs {
		s.warnings = append(s.warnings, errors.New("the ends of the logs come to more than 128 MiB; the rest are left out"))
	}
	if s.logs.byPod == nil {
		s.logs.byPod = map[types.NamespacedName][]logtail.Log{}
	}
	pod := types.NamespacedName{Namespace: log.Namespace, Name: log.Pod}
	s.logs.byPod[pod] = append(s.logs.byPod[pod], log)
}

// sendLogs sends the logs of the runs that have ended, or of those that go on.
func (s *Scan) sendLogs(at time.Time, running bool) {
	byName := func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }
	for _, pod := range slices.SortedFunc(maps.Keys(s.logs.byPod), byName) {
		runs, _ := s.builder.TellingRuns(pod.Namespace, pod.Name)
		for _, run := range runs {
			logs := s.logs.byPod[pod]
			if i := slices.IndexFunc(logs, func(l logtail.Log) bool { return l.IsOf(run) }); i >= 0 && run.Running == running {
				s.builder.Log(at, run.LogRequest, logtail.Redacted(s.policy, run.LogRequest, logs[i].Text))
			}
		}
	}
}

// Container names one of a pod's. With no Name it stands for all of them.
type Container struct{ Namespace, Pod, Name string }

// FetchLogs reads the logs of failing containers from the cluster, the first ones first, and reports whether
// the next List has any to add. It does nothing in a scan of files.
func (s *Scan) FetchLogs(ctx context.Context, failing []Container) bool {
	if s.logs.client == nil {
		return false
	}
	runs := s.runsOf(failing)
	if len(runs) > maxScanLogs {
		s.warnings = append(s.warnings, fmt.Errorf("read %d of %d logs; narrow the scan with -n for the rest", maxScanLogs, len(runs)))
		runs = runs[:maxScanLogs]
	}
	ctx, cancel := context.WithTimeout(ctx, scanLogsTimeout)
	defer cancel()
	logs, errs := make([]logtail.Log, len(runs)), make([]error, len(runs))
	var group errgroup.Group
	group.SetLimit(scanLogsAtOnce)
	for i, run := range runs {
		group.Go(func() error {
			logs[i], errs[i] = logtail.ReadRun(ctx, s.logs.client, run, s.policy.Logs.Lines)
			return nil
		})
	}
	_ = group.Wait() // each has kept its own error
	for _, log := range logs {
		s.keepLog(log)
	}
	if i := slices.IndexFunc(errs, apierrors.IsForbidden); i >= 0 {
		s.warnings = append(s.warnings, kube.Explain(errs[i], "get", "pods/log", runs[i].Namespace))
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !apierrors.IsForbidden(err) }); i >= 0 {
		s.warnings = append(s.warnings, fmt.Errorf("not every log could be read: %s/%s: %w", runs[i].Namespace, runs[i].Pod, errs[i]))
	}
	return len(s.logs.byPod) > 0
}

func (s *Scan) runsOf(failing []Container) (wanted []kubecache.Run) {
	for _, c := range failing {
		runs, _ := s.builder.TellingRuns(c.Namespace, c.Pod)
		for _, run := range runs {
			if run.Reachable && s.policy.Logs.Allowed(c.Namespace) && cmp.Or(c.Name, run.Container) == run.Container {
				wanted = append(wanted, run)
			}
		}
	}
	return wanted
}
