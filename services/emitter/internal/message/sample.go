package message

import (
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Sample returns an incident that says it is a test, as opened at now and as resolved.
func Sample(cluster string, now time.Time) (opened, resolved event.Event) {
	const pod = "sample-7d9f-x2k"
	now = now.UTC()
	open := event.Incident{
		About: event.About{
			Cluster: cluster, Namespace: "crashfeed-test", Cause: event.OOMKilled,
			Workload: event.Ref{APIVersion: "apps/v1", Kind: "Deployment", Name: "sample"},
			Summary:  "This is a test from crashfeed sink test; nothing is failing",
		},
		ID: fmt.Sprintf("test-%x", now.UnixNano()), Version: 1, State: event.Open, Severity: event.Warning,
		Causes: []event.Cause{event.OOMKilled}, OpenedAt: now, CrashCount: 1,
		Pods:     event.Pods{Failing: 1, Ready: 2, Total: 3, Examples: []string{pod}},
		Failures: []event.Failure{{Cause: event.OOMKilled, Pod: pod, Container: "app", Summary: "Container app was OOM-killed", At: now}},
		Diagnosis: &event.Diagnosis{
			Reason: event.MemoryLimitTooLow, Detail: "256Mi", Culprit: event.Culprit{Kind: "Deployment", Namespace: "crashfeed-test", Name: "sample"},
			Summary: "In this test, container app is OOM-killed as it starts.",
		},
		Evidence: event.Evidence{
			Log: "starting\nloading catalog cache (412000 items)", LogLine: "loading catalog cache (412000 items)",
			Hint: "The memory limit is 256Mi.",
			Change: &event.Change{
				Revision: "42", PreviousRevision: "41", At: now.Add(-2 * time.Minute), OnlyNewRevisionFailing: true,
				Fields: []event.FieldChange{{Container: "app", Field: "memory limit", From: "512Mi", To: "256Mi"}},
				Undo:   "kubectl -n crashfeed-test rollout undo deploy/sample",
			},
			Commands: []string{"kubectl -n crashfeed-test logs " + pod + " -c app --previous"},
		},
	}
	closed := open
	closed.Version, closed.State, closed.Resolution, closed.ResolvedAt = 2, event.Resolved, event.Recovered, now
	closed.Pods = event.Pods{Ready: 3, Total: 3}
	return event.Event{ID: open.ID + "-1", Type: event.TypeOpened, Time: now, Incident: &open},
		event.Event{ID: open.ID + "-2", Type: event.TypeResolved, Time: now, Incident: &closed}
}
