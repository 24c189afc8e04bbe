package bench

import (
	"bytes"
	"encoding/json"
	"math"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// dump is what kubectl get pods,deployments,replicasets,nodes -A -o json prints: sorted keys, indented by four.
func (s shape) dump(t testing.TB) []byte {
	t.Helper()
	var items []object
	for w := range s.workloads() {
		deployment := s.deployment(w)
		set := s.replicaSet(deployment, w)
		items = append(items, deployment, set)
		for p := w * s.perWorkload; p < (w+1)*s.perWorkload; p++ {
			f := healthy
			if p%(crashedEvery*s.perWorkload) == 0 {
				f = backingOff
			}
			items = append(items, s.pod(set, p, f))
		}
	}
	for n := range s.nodes() {
		items = append(items, s.node(n))
	}
	typed, err := json.Marshal(items)
	harness.Must(t, err)
	var sorted []any
	harness.Must(t, json.Unmarshal(typed, &sorted))
	text, err := json.MarshalIndent(map[string]any{"apiVersion": "v1", "items": sorted, "kind": "List"}, "", "    ")
	harness.Must(t, err)
	return text
}

// commandCost is the least of several runs.
type commandCost struct{ took, cpu time.Duration }

func measureCommand(t testing.TB, wantStatus int, wantOutput, program string, args ...string) commandCost {
	t.Helper()
	least := commandCost{math.MaxInt64, math.MaxInt64}
	for range 3 {
		cmd, began := exec.CommandContext(t.Context(), program, args...), time.Now()
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != wantStatus || !bytes.Contains(out, []byte(wantOutput)) {
			t.Fatalf("%s: %v, want status %d and %q:\n%s", program, err, wantStatus, wantOutput, out)
		}
		least = commandCost{min(least.took, time.Since(began)), min(least.cpu, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())}
	}
	return least
}

// BenchmarkScan reads a dump in which one workload of a hundred has crashed.
func BenchmarkScan(b *testing.B) {
	version, err := exec.CommandContext(b.Context(), "jq", "--version").Output()
	if err != nil {
		b.Skipf("the baseline needs jq: %v", err)
	}
	programs, err := installed()
	harness.Must(b, err)
	dump := shape{pods: *realPods, perWorkload: 10, namespaces: 50}.dump(b)
	file := harness.WriteFile(b, "dump.json", string(dump))
	scan := measureCommand(b, 1, workloadName(0), filepath.Join(programs, "crashfeed"), "scan", file)
	jq := measureCommand(b, 0, "", "jq", "empty", file)
	results.section("crashfeed scan of a dump of %d pods, %d MiB. The baseline is jq empty (%s).", *realPods, len(dump)/mebibyte, bytes.TrimSpace(version))
	results.ratio("time", scan.took.Seconds(), jq.took.Seconds(), "s", atMost(1))
	results.ratio("CPU time", scan.cpu.Seconds(), jq.cpu.Seconds(), "s", target{})
}
