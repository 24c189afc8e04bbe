package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const (
	wellPod = `{"kind": "Pod", "metadata": {"namespace": "shop", "name": "a"},
		"status": {"phase": "Running", "containerStatuses": [{"name": "app", "ready": true, "state": {"running": {}}}]}}`
	youngPod = `{"kind": "Pod", "metadata": {"namespace": "shop", "name": "a", "creationTimestamp": "2026-01-15T10:00:00Z"}, "status": {"phase": "Pending",
		"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": "2026-01-15T10:00:00Z"}]}}`
	emptyNamespace = `{"kind": "Namespace", "metadata": {"name": "billing"}}`
)

func TestScanSaysNothingIsFailingOnlyOfPodsThatItSawWell(t *testing.T) {
	for _, c := range []struct{ dump, namespace, want string }{
		{wellPod, "shop", "Nothing is failing"},
		{wellPod + emptyNamespace, "billing", "Found no pods to check in billing.\n"},
		{emptyNamespace + strings.Repeat(`{"kind": "Pdo"}`, 2) + `{"apiVersion": "example.com/v1", "kind": "Pod"}`, "",
			"Found no pods to check. The input holds only these kinds: Namespace (1), Pdo (2), Pod.example.com (1).\n"},
		{`{"kind": "List", "items": []}`, "", "Found no pods to check.\n"},
		{startedPod("a", false, runningSince("10:00:00")), "", "Some trouble is too young"},
		{youngPod, "", "Some trouble is too young"},
	} {
		if out, err := execute(t, c.dump, "scan", "-f", "-", "-n", c.namespace); err != nil || !strings.HasPrefix(out, c.want) {
			t.Errorf("got %q and %v, want %q", out, err, c.want)
		}
	}
	_, err := execute(t, wellPod+emptyNamespace, "scan", "-f", "-", "-n", "shpo")
	if err == nil || errors.Is(err, errActiveFinding) || !strings.Contains(err.Error(), `namespace "shpo" (did you mean "shop"?)`) {
		t.Errorf("a misspelt namespace: %v", err)
	}
}

func TestNoEventOfARolloutHoldsAPassword(t *testing.T) {
	line := func(second int, change, object string) string {
		return fmt.Sprintf(`{"at": "2026-01-15T10:00:%02dZ", "type": %q, "object": %s}`+"\n", second, change, object)
	}
	spec := func(password string) string {
		return fmt.Sprintf(`{"containers": [{"name": "app", "image": "app:1", "args": ["--auth", "hushflag%s"], "env": [{"name": "DB_PASSWORD", "value": "hushenv"}],
			"livenessProbe": {"exec": {"command": ["redis-cli", "-a", "hushprobe%[1]s", "ping"]}}}]}`, password)
	}
	metadata := func(name, hash, ownerKind, owner string) string {
		return fmt.Sprintf(`"name": %q, "uid": %[1]q, "creationTimestamp": "2026-01-15T10:00:00Z", "labels": {"pod-template-hash": %q},
			"ownerReferences": [{"apiVersion": "apps/v1", "kind": %q, "name": %q, "uid": %[4]q}]`, name, hash, ownerKind, owner)
	}
	set := func(revision string) string {
		return fmt.Sprintf(`{"kind": "ReplicaSet", "metadata": {%s, "annotations": {"deployment.kubernetes.io/revision": %q}}, "spec": {"template": {"spec": %s}}}`,
			metadata("web-"+revision, revision, "Deployment", "web"), revision, spec(revision))
	}
	pod := func(revision, container string) string {
		return fmt.Sprintf(`{"kind": "Pod", "metadata": {%s}, "spec": %s, "status": {"phase": "Running", "containerStatuses": [{"name": "app", %s}]}}`,
			metadata("pod-"+revision, revision, "ReplicaSet", "web-"+revision), spec(revision), container)
	}
	recording := line(0, "ADDED", `{"kind": "Deployment", "metadata": {"name": "web", "uid": "web"}}`) + line(0, "ADDED", set("1")) + line(0, "ADDED", set("2")) +
		line(0, "ADDED", pod("1", `"ready": true, "state": {"running": {}}`)) +
		line(5, "MODIFIED", pod("2", `"state": {"terminated": {"exitCode": 1, "message": "db:5432 refused hushenv, then hushflag2 and hushprobe2"}}`)) +
		line(30, "BOOKMARK", `{}`)
	out, err := execute(t, recording, "replay", "-", "-o", "json")
	if err != nil || strings.Contains(out, "hush") || !strings.Contains(out, `"args --auth"`) || !strings.Contains(out, "db:5432 refused [REDACTED]") {
		t.Errorf("%v:\n%s", err, out)
	}
}
