package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// The engine's scenarios start from snapshots. These start from Kubernetes' objects, and so also test what the watcher reads.
// All times are on one day, and a time of day in quotes stands for the whole timestamp.

var timeOfDay = regexp.MustCompile(`"(\d\d:\d\d:\d\d)"`)

func onThatDay(text string) string {
	return timeOfDay.ReplaceAllString(text, `"2026-01-15T${1}Z"`)
}

func object(kind, name, metadata, rest string) string {
	version := map[string]string{"Job": "batch/v1", "CronJob": "batch/v1", "Deployment": "apps/v1", "Pod": "v1", "Node": "v1"}[kind]
	return fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": {"name": %q, "uid": %[3]q, %s}, %s}`, version, kind, name, metadata, rest)
}

const (
	createdEarly = `"creationTimestamp": "01:00:00"`
	ofCronJob    = `"ownerReferences": [{"apiVersion": "batch/v1", "kind": "CronJob", "name": "c", "uid": "c", "controller": true}]`
	ofDaemonSet  = `, "ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": true}]`
	vanished     = `{"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}`
)

func agentPod(name, ready, containersReady, since, status string) string {
	return object("Pod", name, createdEarly+ofDaemonSet, fmt.Sprintf(`"spec": {"nodeName": "n1", "containers": [{"name": "app"}]}, "status": {"phase": "Running", `+
		`"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}, {"type": "ContainersReady", "status": %q}], `+
		`"containerStatuses": [{"name": "app", "ready": %t, %s}]}`, ready, since, containersReady, containersReady == "True", status))
}

func TestScanOfPlatformStates(t *testing.T) {
	cronJob := func(metadata, spec, status string) string {
		return object("CronJob", "c", createdEarly+metadata, `"spec": {"schedule": "0 * * * *"`+spec+`}, "status": {`+status+`}`)
	}
	run := func(metadata, at string) string {
		return object("Job", "c-1", `"creationTimestamp": "`+at+`", `+ofCronJob+metadata, `"status": {"active": 1, "startTime": "`+at+`"}`)
	}
	node := func(readySince string) string {
		return object("Node", "n1", createdEarly, `"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "`+readySince+`"}]}`)
	}
	exit2 := agentPod("a", "True", "True", "11:28:00", `"restartCount": 1, "state": {"running": {"startedAt": "11:28:00"}}, `+
		`"lastState": {"terminated": {"exitCode": 2, "startedAt": "01:00:00", "finishedAt": "11:26:00"}}`)
	deployment := func(spec, status string) string {
		return object("Deployment", "web", createdEarly, `"spec": {`+spec+`}, "status": {`+status+`}`)
	}
	const (
		ranAtEight, ranAtEleven = `"lastScheduleTime": "08:00:00"`, `"lastScheduleTime": "11:00:00"`
		forbid, replace         = `, "concurrencyPolicy": "Forbid"`, `, "concurrencyPolicy": "Replace"`
		edited, limited         = `, "generation": 2`, `, "annotations": {"crashfeed.io/max-runtime": "20m"}`
		pastDeadline            = `"replicas": 1, "conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]`
	)
	for name, c := range map[string]struct {
		objects string
		want    event.Cause
	}{
		"on schedule":                    {cronJob("", "", ranAtEleven), ""},
		"hours behind":                   {cronJob(edited, "", ranAtEight), event.ScheduleMissed},
		"never ran":                      {cronJob("", "", ""), event.ScheduleMissed},
		"suspended":                      {cronJob("", `, "suspend": true`, ranAtEight), ""},
		"perhaps just resumed":           {cronJob(edited, `, "startingDeadlineSeconds": 60`, ranAtEight), ""},
		"its Job is not in the dump":     {cronJob("", forbid, ranAtEight+`, "active": [{"name": "c-1"}]`), ""},
		"a run blocks":                   {cronJob("", forbid, ranAtEight) + run("", "08:00:00"), event.RunOverdue},
		"a run by hand blocks nothing":   {cronJob("", forbid, ranAtEleven) + run(`, "annotations": {"cronjob.kubernetes.io/instantiate": "manual"}`, "08:00:00"), ""},
		"a run is under way":             {cronJob("", forbid, ranAtEleven) + run("", "11:00:00"), ""},
		"past the CronJob's max-runtime": {cronJob(limited, "", ranAtEleven) + run("", "11:00:00"), event.RunOverdue},
		"past the Job's max-runtime":     {cronJob("", "", ranAtEleven) + run(limited, "11:00:00"), event.RunOverdue},
		"always replaced":                {cronJob("", replace, ranAtEleven+`, "lastSuccessfulTime": "08:10:00"`) + run("", "11:00:00"), event.RunOverdue},
		"replaced once":                  {cronJob("", replace, ranAtEleven+`, "lastSuccessfulTime": "09:10:00"`) + run("", "11:00:00"), ""},
		"past its progress deadline":     {deployment("", pastDeadline), event.RolloutStuck},
		"no pod was ever created":        {deployment("", ""), event.CreateFailed},
		"its pods are not in the dump":   {deployment("", `"replicas": 1`), ""},
		"created paused":                 {deployment(`"paused": true`, ""), ""},
		"exit 2 in a reboot":             {exit2 + node("11:27:50"), ""},
		"exit 2 with no reboot":          {exit2 + node("01:00:00"), event.AbnormalExit},
	} {
		findings := scanFindings(t, onThatDay(c.objects), "-f", "-", "--at", "2026-01-15T11:30:00Z")
		if c.want == "" && len(findings) > 0 || c.want != "" && (len(findings) != 1 || findings[0].Cause != c.want) {
			t.Errorf("%s: %+v, want %q", name, findings, c.want)
		}
	}
}

func TestReplayOfPlatformStates(t *testing.T) {
	at := func(time, change string, objects ...string) (lines string) {
		for _, o := range objects {
			lines += fmt.Sprintf(`{"at": %q, "type": %q, "object": %s}`+"\n", time, change, o)
		}
		return lines
	}
	both := func(pod func(name string) string) []string { return []string{pod("a"), pod("b")} }
	const firstRun = `"containerID": "cri-o://1", "state": {"running": {"startedAt": "01:00:00"}}`
	running := func(name string) string { return agentPod(name, "True", "True", "01:00:00", firstRun) }
	stranded := func(name string) string { return agentPod(name, "False", "True", "10:02:00", firstRun) }
	back := func(lastState string) func(string) string {
		return func(name string) string {
			return agentPod(name, "True", "True", "10:03:00", `"containerID": "cri-o://2", "restartCount": 1, "state": {"running": {"startedAt": "10:03:00"}}, "lastState": `+lastState)
		}
	}
	node := func(status, since, more string) string {
		return object("Node", "n1", createdEarly, `"status": {"conditions": [{"type": "Ready", "status": "`+status+`", "lastTransitionTime": "`+since+`"}`+more+`]}`)
	}
	resized := func(status, state string) string {
		pod := strings.Replace(agentPod("a", "True", "True", "01:00:00", `"resources": {"limits": {"memory": "1Gi"}}, "containerID": "cri-o://1", "state": `+state),
			`"conditions": [`, `"conditions": [`+status, 1)
		return strings.Replace(pod, `{"name": "app"}`, `{"name": "app", "resources": {"limits": {"memory": "4Gi"}}, `+
			`"resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]}`, 1)
	}
	const runs, killed = `{"running": {"startedAt": "01:00:00"}}`, `{"terminated": {"exitCode": 137, "containerID": "cri-o://1", "finishedAt": "10:03:00"}}`
	start := at("10:00:00", "ADDED", both(running)...)
	nodeLost := map[string]outcome{"_": {Causes: []event.Cause{event.NodeLost}, Resolution: event.Recovered}}
	schema := eventSchema(t)
	for name, c := range map[string]struct {
		recording string
		wants     map[string]outcome
	}{
		"a reboot too quick to strand a pod": {start + at("10:03:00", "MODIFIED", both(back(vanished))...), nodeLost},
		"a reboot that leaves no record":     {start + at("10:02:00", "MODIFIED", both(stranded)...) + at("10:03:00", "MODIFIED", both(back("{}"))...), nodeLost},
		"one container vanishes": {
			start + at("10:03:00", "MODIFIED", back(vanished)("a")),
			map[string]outcome{"default": {Causes: []event.Cause{event.Restarted}, Resolution: event.Recovered}},
		},
		"a node is briefly cut off": {start + at("10:02:00", "MODIFIED", both(stranded)...) + at("10:03:00", "MODIFIED", both(running)...), nil},
		"a drained node is taken away": {
			start + at("10:02:00", "MODIFIED", both(stranded)...) +
				at("10:04:00", "DELETED", both(func(name string) string {
					return strings.NewReplacer(`"phase": "Running"`, `"phase": "Failed"`,
						`"conditions": [`, `"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC", "lastTransitionTime": "10:02:00"}, `).Replace(stranded(name))
				})...), nil,
		},
		"a condition announces maintenance": {
			at("10:00:00", "ADDED", node("True", "01:00:00", `, {"type": "MaintenanceInProgress", "status": "True"}`)) + start +
				at("10:02:00", "MODIFIED", node("Unknown", "10:02:00", `, {"type": "MaintenanceInProgress", "status": "True"}`)), nil,
		},
		"maintenance is over": {
			at("10:00:00", "ADDED", node("True", "01:00:00", `, {"type": "MaintenanceInProgress", "status": "False"}`)) + start +
				at("10:02:00", "MODIFIED", node("Unknown", "10:02:00", "")) + at("10:04:00", "MODIFIED", node("True", "10:04:00", "")), nodeLost,
		},
		"a resize is carried out": {
			at("10:00:00", "ADDED", resized("", runs)) + at("10:03:00", "MODIFIED", resized(`{"type": "PodResizeInProgress", "status": "True"}, `, killed)), nil,
		},
		"a resize is only requested": {
			at("10:00:00", "ADDED", resized("", runs)) + at("10:03:00", "MODIFIED", resized("", killed)),
			map[string]outcome{"default": {Causes: []event.Cause{event.AbnormalExit}, wording: wording{Says: "limit 1Gi", Never: "4Gi"}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			end := at("10:20:00", "BOOKMARK", `{"apiVersion": "v1", "kind": "Pod", "metadata": {}}`)
			checkReplay(t, schema, c.wants, onThatDay(c.recording+end), "-")
		})
	}
}
