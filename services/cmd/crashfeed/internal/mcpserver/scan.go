package mcpserver

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
)

type scanQuery struct {
	Namespace string `json:"namespace,omitempty" jsonschema:"one name, or several with commas between them; all by default"`
	All       bool   `json:"all,omitempty" jsonschema:"for when something is known to be wrong: wait for no threshold, and check Services too"`
	Since     string `json:"since,omitempty" jsonschema:"how long ago a crash may be and still count, such as 30m; 1h by default"`
	Limit     int    `json:"limit,omitempty" jsonschema:"1 to 100; 20 by default"`
}

type finding struct {
	Failing
	Active    bool          `json:"active" jsonschema:"false for a workload that failed lately and is well now"`
	Pod       string        `json:"pod,omitempty"`
	Container string        `json:"container,omitempty"`
	Hint      string        `json:"hint,omitempty"`
	Change    *event.Change `json:"change,omitempty" jsonschema:"what the latest rollout changed"`
}

type scanAnswer struct {
	Findings []finding `json:"findings"`
	Total    int       `json:"total" jsonschema:"how many were found"`
	Answer
}

func (t *tools) scan(ctx context.Context, q scanQuery) (scanAnswer, error) {
	limit, err := checkedLimit(q.Limit)
	if err != nil {
		return scanAnswer{}, err
	}
	since, err := time.ParseDuration(cmp.Or(q.Since, "1h"))
	if err != nil || since < 0 {
		return scanAnswer{}, fmt.Errorf("since: %.64q is not an age such as 30m or 24h", q.Since)
	}
	select {
	case t.scanning <- struct{}{}:
		defer func() { <-t.scanning }()
	case <-ctx.Done():
		return scanAnswer{}, ctx.Err()
	}
	namespaces := strings.Fields(strings.ReplaceAll(q.Namespace, ",", " "))
	found, remarks, err := t.Scan(ctx, namespaces, classifier.SurveyOptions{All: q.All, Since: since})
	if err != nil {
		return scanAnswer{}, err
	}
	return bounded(func(c *cutter) scanAnswer {
		findings := first(c, "findings", found, limit, func(f classifier.Finding) finding {
			failing := Failing{
				Namespace: f.Namespace, Workload: f.Workload, Severity: f.Severity, Cause: f.Cause, Summary: f.Summary, Diagnosis: f.Diagnosis,
				FromPod: fromPod{LogLine: f.LogLine}, Commands: f.Commands, Outage: f.Outage,
			}
			if t.Logs {
				failing.FromPod.Log = f.Log
			}
			return finding{Failing: c.failing(failing), Active: f.Active, Pod: f.Pod, Container: f.Container, Hint: c.text(f.Hint), Change: c.change(f.Change)}
		})
		return scanAnswer{Findings: findings, Total: len(found), Answer: c.answer(remarks)}
	})
}
