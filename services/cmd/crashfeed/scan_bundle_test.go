package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/services/classifier"
)

// startedPod was created at 10:00.
func startedPod(name string, ready bool, status string) string {
	return fmt.Sprintf(`{"kind": "Pod", "metadata": {"namespace": "shop", "name": %q, "uid": %[1]q, "creationTimestamp": "2026-01-15T10:00:00Z"},
		"spec": {"containers": [{"name": "app", "env": [{"name": "DB_PASSWORD", "value": "hushed"}]}]},
		"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": "2026-01-15T10:00:00Z"}],
		"containerStatuses": [{"name": "app", "ready": %t, %s}]}}`, name, map[bool]string{true: "True", false: "False"}[ready], ready, status)
}

func runningSince(clock string) string {
	return `"state": {"running": {"startedAt": "2026-01-15T` + clock + `Z"}}`
}

func crashedAt(clock string, restarts int) string {
	return fmt.Sprintf(`, "restartCount": %d, "lastState": {"terminated": {"exitCode": 1, "startedAt": "2026-01-15T%[2]s:00Z", "finishedAt": "2026-01-15T%[2]s:20Z"}}`, restarts, clock)
}

// scanned returns each finding's pod with whether it is active, its cause and its log line.
func scanned(t *testing.T, stdin string, args ...string) map[string]string {
	t.Helper()
	out, err := execute(t, stdin, append([]string{"scan", "-o", "json"}, args...)...)
	var report struct{ Findings []classifier.Finding }
	if err != nil && !errors.Is(err, errActiveFinding) || json.Unmarshal([]byte(out), &report) != nil {
		t.Fatalf("%v: %s", err, out)
	}
	found := map[string]string{}
	for _, f := range report.Findings {
		found[f.Pod] = strings.TrimSpace(fmt.Sprint(f.Active, " ", f.Cause, " ", f.LogLine))
	}
	return found
}

func bundleOf(t *testing.T, name string, files map[string]string) string {
	t.Helper()
	root := filepath.Join(t.TempDir(), name)
	for path, content := range files {
		path = filepath.Join(root, "cluster-resources", path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestABundlesLogsGoToTheirRunsRedacted(t *testing.T) {
	const backingOff = `"state": {"waiting": {"reason": "CrashLoopBackOff"}}`
	dir := bundleOf(t, "support-bundle-2026-01-15T10_30_00", map[string]string{
		"pods/shop.json": startedPod("down", false, backingOff+crashedAt("10:20", 3)) + startedPod("unready", false, runningSince("10:00:00")) +
			startedPod("again", false, runningSince("10:21:00")+crashedAt("10:20", 1)) + startedPod("unlogged", true, runningSince("10:21:00")+crashedAt("10:20", 1)),
		"pods/logs/shop/down/app.log":           "FATAL login with hushed refused\n",
		"pods/logs/shop/unready/app.log":        "ERROR still no database\n",
		"pods/logs/shop/again/app.log":          "ERROR of the new run\n",
		"pods/logs/shop/again/app-previous.log": "FATAL of the old run\n",
		"pods/logs/shop/unlogged/app.log":       "ERROR of the new run\n",
	})
	want := map[string]string{
		"down": "true AbnormalExit FATAL login with [REDACTED] refused", "unready": "true ReadinessProbeFailed ERROR still no database",
		"again": "true AbnormalExit FATAL of the old run", "unlogged": "false AbnormalExit",
	}
	if diff := cmp.Diff(want, scanned(t, "", dir)); diff != "" {
		t.Error(diff)
	}
}

func TestABundlesNameIsItsTimeUnlessItsNodesSayOtherwise(t *testing.T) {
	files := map[string]string{"pods/shop.json": youngPod}
	if found := scanned(t, "", "-f", bundleOf(t, "support-bundle-2026-01-15T19_01_00", files)); len(found) != 1 {
		t.Errorf("nine hours later: %v", found)
	}
	files["nodes.json"] = `[{"metadata": {"name": "n"}, "status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-15T10:00:30Z"}]}}]`
	if found := scanned(t, "", "-f", bundleOf(t, "support-bundle-2026-01-15T19_01_00", files)); len(found) != 0 {
		t.Errorf("a minute later, in Tokyo: %v", found)
	}
}

func TestADamagedBundleIsNeverCalledWell(t *testing.T) {
	out, err := execute(t, "", "scan", bundleOf(t, "b", map[string]string{"pods/shop.json": wellPod, "pods/billing.json": wellPod[:50]}))
	if err != nil || !strings.Contains(out, "in the files that could be read") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestScanAllWaitsForNothingAndSeesALoopWhileItIsReady(t *testing.T) {
	dump := youngPod + startedPod("loop", true, runningSince("10:03:30")+crashedAt("10:03", 2)) +
		startedPod("once", true, runningSince("10:03:30")+crashedAt("10:03", 1)) + startedPod("settled", true, runningSince("10:00:30")+crashedAt("10:00", 2))
	want := map[string]string{"loop": "false AbnormalExit", "once": "false AbnormalExit", "settled": "false AbnormalExit"}
	if diff := cmp.Diff(want, scanned(t, dump, "-", "--at", "2026-01-15T10:04:00Z")); diff != "" {
		t.Error(diff)
	}
	want["a"], want["loop"] = "true Unschedulable", "true AbnormalExit"
	if diff := cmp.Diff(want, scanned(t, dump, "-", "--at", "2026-01-15T10:04:00Z", "--all")); diff != "" {
		t.Error(diff)
	}
}

func TestAReplayedLogThatComesLateFollowsItsIncident(t *testing.T) {
	line := func(second int, change, object string) string {
		return fmt.Sprintf(`{"at": "2026-01-15T10:01:%02dZ", "type": %q, "object": %s}`+"\n", second, change, object)
	}
	onNode := strings.NewReplacer(`"spec": {`, `"spec": {"nodeName": "n", `)
	recording := line(0, "ADDED", onNode.Replace(startedPod("a", true, runningSince("10:00:00")))) +
		line(10, "MODIFIED", onNode.Replace(startedPod("a", false, `"state": {"terminated": {"exitCode": 1, "containerID": "c://1"}}`))) +
		line(30, "LOG", `{"containerID": "c://1", "text": "FATAL at last"}`)
	out, err := execute(t, recording, "replay", "-", "-o", "json")
	opened, updated, _ := strings.Cut(out, "incident.updated")
	if err != nil || !strings.Contains(opened, "incident.opened") || strings.Contains(opened, "at last") || !strings.Contains(updated, "at last") {
		t.Errorf("%v:\n%s", err, out)
	}
}
