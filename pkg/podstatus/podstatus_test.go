package podstatus

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// lastPods returns the pods as a recording leaves them, by namespace and name.
func lastPods(t *testing.T, path string) map[[2]string]*corev1.Pod {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	plain, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	pods := map[[2]string]*corev1.Pod{}
	for lines := json.NewDecoder(plain); lines.More(); {
		var line struct{ Object json.RawMessage }
		if err := lines.Decode(&line); err != nil {
			t.Fatal(err)
		}
		if pod := new(corev1.Pod); json.Unmarshal(line.Object, pod) == nil && pod.Kind == "Pod" {
			pods[[2]string{pod.Namespace, pod.Name}] = pod
		}
	}
	return pods
}

// The property test against a real API server is in deploy/e2e.
func TestColumnsAreWhatKubectlPrintedAfterEachRecording(t *testing.T) {
	tables, err := filepath.Glob("../../testdata/recordings/*.kubectl.txt")
	if err != nil || len(tables) == 0 {
		t.Fatalf("no kubectl output found: %v", err)
	}
	for _, path := range tables {
		table, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pods := lastPods(t, strings.TrimSuffix(path, ".kubectl.txt")+".jsonl.gz")
		for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
			cells := strings.Fields(row)
			pod := pods[[2]string(cells)]
			if pod == nil {
				t.Fatalf("%s: the recording lacks the pod of %q", path, row)
			}
			got := Of(pod)
			if [3]string{got.Ready(), got.Status, strconv.Itoa(got.Restarts)} != [3]string(cells[2:]) ||
				strings.Contains(row, "ago)") != (got.Restarts > 0 && !got.LastRestart.IsZero()) {
				t.Errorf("%s: got %+v for %q", path, got, row)
			}
		}
	}
}
