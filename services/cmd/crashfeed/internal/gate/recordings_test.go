package gate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/watcher"
)

// want is what a gate on one workload must say. An empty Diagnosis or LogLine is not checked.
type want struct {
	Verdict   Verdict
	Cause     event.Cause
	Diagnosis event.Reason
	// LogLine and Reason are parts of the result's.
	LogLine, Reason string
	Undo            bool
	// After and By bound the seconds that it takes.
	After, By float64
}

func (w want) check(t *testing.T, report *Report) {
	t.Helper()
	got := report.Workloads[0]
	var diagnosis event.Reason
	if got.Diagnosis != nil && w.Diagnosis != "" {
		diagnosis = got.Diagnosis.Reason
	}
	if got.Verdict != w.Verdict || report.Passed != (w.Verdict == Passed) || got.Cause != w.Cause || diagnosis != w.Diagnosis ||
		!strings.Contains(got.LogLine, w.LogLine) || !strings.Contains(got.Reason, w.Reason) || (got.Change != nil && got.Change.Undo != "") != w.Undo ||
		report.Seconds < w.After || report.Seconds > w.By {
		shown, _ := json.MarshalIndent(report, "", "  ")
		t.Errorf("want %+v, got %s", w, shown)
	}
}

func defaultOptions() Options {
	return Options{Selection: &Selection{Namespace: "shop"}, Soak: 30 * time.Second, Timeout: 10 * time.Minute, Policy: Policy(policy.Default())}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each testdata/NAME.json lists gates to start during NAME.jsonl.gz, a recording of a real kubelet that lies
// beside it or among the project's outages.
func TestRecordings(t *testing.T) {
	lists, err := filepath.Glob("testdata/*.json")
	if err != nil || len(lists) == 0 {
		t.Fatal("no recordings", err)
	}
	for _, list := range lists {
		var cases []struct {
			Name, Follow string
			Start        time.Time
			// Timeout is in seconds, and the default if 0.
			Timeout int
			want
		}
		data, err := os.ReadFile(list)
		must(t, err)
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		must(t, decoder.Decode(&cases))
		recording, err := os.ReadFile(list + "l.gz")
		if errors.Is(err, fs.ErrNotExist) {
			recording, err = os.ReadFile(filepath.Join("../../../../../testdata/outages", filepath.Base(list)+"l.gz"))
		}
		must(t, err)
		for _, c := range cases {
			t.Run(strings.TrimSuffix(filepath.Base(list), ".json")+"/"+c.Name, func(t *testing.T) {
				options := defaultOptions()
				options.Timeout = cmp.Or(time.Duration(c.Timeout)*time.Second, options.Timeout)
				must(t, options.Selection.AddName(c.Follow))
				report, err := Run(options, func(observer watcher.RolloutObserver) error {
					return watcher.ReplayRollouts(bytes.NewReader(recording), list, c.Start, options.Policy, observer)
				})
				must(t, err)
				c.check(t, report)
			})
		}
	}
}
