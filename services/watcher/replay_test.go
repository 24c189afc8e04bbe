package watcher

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func replayed(t *testing.T, recording []byte) []*snapshot.Snapshot {
	t.Helper()
	var all []*snapshot.Snapshot
	err := Replay(bytes.NewReader(recording), "test", "c", policy.Default(), func(s *snapshot.Snapshot) error {
		all = append(all, s)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func testdata(t *testing.T, pattern string) map[string][]byte {
	t.Helper()
	paths, err := filepath.Glob("../../testdata/" + pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no %s: %v", pattern, err)
	}
	files := map[string][]byte{}
	for _, path := range paths {
		if files[filepath.Base(path)], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func TestReplayOfRealRecordings(t *testing.T) {
	for name, recording := range testdata(t, "recordings/*.jsonl.gz") {
		t.Run(name, func(t *testing.T) {
			all := replayed(t, recording)
			synced, workloads := false, map[string]string{}
			for i, s := range all {
				data, err := snapshot.Encode(s)
				if err == nil {
					_, err = snapshot.Decode(data)
				}
				if err != nil || s.N != uint64(i+1) || i > 0 && s.At.Before(all[i-1].At) || s.Synced == nil && s.Listed == synced {
					t.Fatalf("out of place (%v): %s", err, data)
				}
				synced = synced || s.Synced != nil
				switch {
				case s.Pod != nil:
					workload := fmt.Sprint(s.Pod.Workload)
					if was, ok := workloads[s.Pod.UID]; ok && was != workload || s.Pod.Workload.UID == "" || s.Pod.Workload.Kind == "ReplicaSet" {
						t.Errorf("pod %s is under %s, and was under %s", s.Pod.Name, workload, was)
					}
					workloads[s.Pod.UID] = workload
				case s.Event != nil && s.Event.Object.Kind == "Pod" && workloads[s.Event.Object.UID] == "":
					t.Errorf("Event before its pod: %s", data)
				}
			}
			if len(workloads) == 0 || all[len(all)-1].Tick == nil {
				t.Errorf("%d pods, and the last snapshot is %+v", len(workloads), all[len(all)-1])
			}
		})
	}
}

func podLine(at, change, state string) string {
	return fmt.Sprintf(`{"at":%q,"type":%q,"object":{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p","namespace":"n"},`+
		`"status":{"containerStatuses":[{"name":"app","state":%s}]}}}`+"\n", at, change, state)
}

func TestReplayTicks(t *testing.T) {
	all := replayed(t, []byte(podLine("2026-01-01T00:00:00Z", "ADDED", `{"running":{}}`)+
		podLine("2026-01-01T00:00:06Z", "MODIFIED", `{"terminated":{"exitCode":1}}`)+
		podLine("2126-01-01T00:00:00Z", "DELETED", `{}`)))
	var ticks []string
	for _, s := range all {
		if s.Tick != nil {
			ticks = append(ticks, s.Tick.Alive.Format(time.TimeOnly))
		}
	}
	if got := strings.Join(ticks[:4], " "); got != "00:00:05 00:00:09 00:00:10 00:00:15" || len(ticks) > 3000 {
		t.Errorf("%d ticks, starting %s", len(ticks), got)
	}
}

func TestReplayStopsWhenEmitFails(t *testing.T) {
	full, calls := errors.New("disk full"), 0
	err := Replay(strings.NewReader(podLine("2026-01-01T00:00:00Z", "ADDED", `{}`)), "test", "c", policy.Default(),
		func(*snapshot.Snapshot) error { calls++; return full })
	if !errors.Is(err, full) || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

func TestScanPlacesEveryCase(t *testing.T) {
	for name, dump := range testdata(t, "cases/*-*.json") {
		scan, err := ScanFiles([]Input{{name, bytes.NewReader(dump)}}, "c", policy.Default())
		if err != nil {
			t.Fatal(err)
		}
		placed := 0
		err = scan.List(scan.Taken(), func(s *snapshot.Snapshot) error {
			if s.Pod != nil && s.Pod.Workload.Kind != "ReplicaSet" || s.Event != nil && s.Event.Workload.Kind == "Deployment" {
				placed++
			}
			return nil
		})
		if err != nil || placed == 0 || scan.Taken().IsZero() {
			t.Errorf("%s: %d placed at %v: %v", name, placed, scan.Taken(), err)
		}
	}
}
