package allinone

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher"
)

const outageRecordings = "../../../../../testdata/outages"

// diagnoses holds those that each workload has had, in order and without their words.
type diagnoses struct {
	mu         sync.Mutex
	byWorkload map[string][]event.Diagnosis
}

func (d *diagnoses) note(e event.Event) error {
	if e.Incident == nil || e.Incident.Diagnosis == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	name, next := e.Incident.Namespace+"/"+e.Incident.Workload.Name, *e.Incident.Diagnosis
	next.Summary = ""
	d.byWorkload[name] = slices.Compact(append(d.byWorkload[name], next))
	return nil
}

// labelled is the last diagnosis that a workload should have.
type labelled struct {
	Reasons         []event.Reason
	Culprit, Detail string
}

func (l labelled) check(had []event.Diagnosis) error {
	var last event.Diagnosis
	if len(had) > 0 {
		last = had[len(had)-1]
	}
	culprit := path.Join(last.Culprit.Kind, last.Culprit.Namespace, last.Culprit.Name)
	if !slices.Contains(l.Reasons, last.Reason) || l.Culprit != "" && l.Culprit != culprit || !strings.Contains(last.Detail, l.Detail) {
		return fmt.Errorf("got %+v, want %+v", last, l)
	}
	return nil
}

// A replay is one partition, so it would hide a rule that needs the state of another namespace.
func TestPartitionsDiagnoseAsAReplayDoes(t *testing.T) {
	if snapshot.PartitionOf("default", "shop", bus.DefaultPartitions) == snapshot.PartitionOf("default", "data", bus.DefaultPartitions) {
		t.Fatal("the database shares a partition with its clients")
	}
	var recordings map[string]struct{ Workloads map[string]labelled }
	data, err := os.ReadFile(path.Join(outageRecordings, "expected.json"))
	must(t, err)
	must(t, json.Unmarshal(data, &recordings))
	for _, name := range slices.Sorted(maps.Keys(recordings)) {
		t.Run(name, func(t *testing.T) {
			file, err := os.Open(path.Join(outageRecordings, name))
			must(t, err)
			defer file.Close()
			replayed := diagnoses{byWorkload: map[string][]event.Diagnosis{}}
			must(t, classifier.Replay(policy.Default(), func(step func(*snapshot.Snapshot) error) error {
				return watcher.Replay(file, name, "default", policy.Default(), step)
			}, replayed.note))
			for workload, label := range recordings[name].Workloads {
				if err := label.check(replayed.byWorkload[workload]); err != nil {
					t.Errorf("%s: %v", workload, err)
				}
			}

			live := diagnoses{byWorkload: map[string][]event.Diagnosis{}}
			config := playing(t, file.Name(), func(event.Event) int { return http.StatusOK })
			config.Embedded.DataDir, config.NATS.Partitions, config.OnEvent = t.TempDir(), bus.DefaultPartitions, live.note
			start(t, Run, config)
			servertest.Eventually(t, func() error {
				live.mu.Lock()
				defer live.mu.Unlock()
				if diff := cmp.Diff(replayed.byWorkload, live.byWorkload); diff != "" {
					return fmt.Errorf("(-replay +partitions):\n%s", diff)
				}
				return nil
			})
		})
	}
}
