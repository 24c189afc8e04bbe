package explain

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func startStuck(f *detect.Finding) (summary, hint string) {
	switch seen := &f.Facts; {
	case seen.Symptom == incident.WorkloadStuck:
		return seen.Kind + " " + seen.Name + " stays without a ready pod.", "Its pods keep being replaced before they are ready, or soon after. Find what deletes them."
	case seen.Symptom == incident.StillInitializing:
		return ofContainer(f, "keeps the pod from starting"), "It runs and does not finish starting up. Its log may say what it waits for."
	case seen.Symptom == incident.NotRestarted:
		return ofContainer(f, "has ended and is not restarted"),
			"It exited with code " + strconv.Itoa(seen.ExitCode) + ", and the pod stays unready. Check its restartPolicy, and the kubelet of node " + seen.Node + "."
	case seen.Reason == "":
		return "The pod is scheduled but has not started.", "Node " + seen.Node + " has reported nothing of it."
	default:
		return ofContainer(f, "has not started"), cmp.Or(kubeletSays(f),
			"It waits in "+seen.Reason+" on node "+seen.Node+", with no error. The pod's Events show whether a pull of "+seen.Image+" is still under way.")
	}
}

func rolloutStuck(f *detect.Finding) (summary, hint string) {
	return f.Facts.Kind + " " + f.Facts.Name + " has not rolled out within its progress deadline.", quote("The controller says", f.Facts.Message)
}

func runOverdue(f *detect.Finding) (summary, hint string) {
	switch seen := &f.Facts; seen.Symptom {
	case incident.RunsReplaced:
		return "Its runs keep being replaced before they finish.",
			"Under concurrencyPolicy Replace, each start stops the last run. Make the runs shorter, or the schedule less frequent."
	case incident.RunBlocks:
		return "Job " + seen.Name + " still runs, and holds up the next.",
			"Under concurrencyPolicy Forbid, the schedule " + seen.Schedule + " starts no Job until this one ends. activeDeadlineSeconds would end a run that hangs."
	default:
		return "Job " + seen.Name + " has run for longer than " + plainDuration(seen.RunTime) + ".", "That limit is the annotation " + policy.MaxRuntimeAnnotation + "."
	}
}

// What "crashfeed why" says of a limit on a run that cannot be read.
const (
	UnreadableRuntime = "the annotation " + policy.MaxRuntimeAnnotation + " cannot be read"
	RuntimeForm       = "it sets no limit; write a positive duration in s, m or h, such as 90m or 48h"
)

func scheduleMissed(f *detect.Finding) (summary, hint string) {
	seen := &f.Facts
	return seen.Kind + " " + seen.Name + " started no Job when one was due at " + seen.Due.UTC().Format("2006-01-02 15:04 MST") + ".",
		cmp.Or(quote("The controller says", seen.Message), "Its schedule is "+seen.Schedule+". It is not suspended, and no run was under way.")
}

// plainDuration writes 1h30m, and not 1h30m0s.
func plainDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
