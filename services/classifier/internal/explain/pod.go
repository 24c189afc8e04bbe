package explain

import (
	"cmp"
	"strings"

	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
)

func evicted(f *detect.Finding) (summary, hint string) {
	return "The kubelet evicted the pod.", kubeletSays(f)
}

func rejected(f *detect.Finding) (summary, hint string) {
	return "The node refused the pod (" + f.Facts.Reason + ").", kubeletSays(f)
}

func deadlineExceeded(f *detect.Finding) (summary, hint string) {
	if f.Facts.Symptom == incident.JobFailed {
		return "Job " + f.Facts.Name + " ran past its activeDeadlineSeconds.", "The Job controller stopped its pods and will not retry."
	}
	return "The pod ran past its activeDeadlineSeconds.", kubeletSays(f)
}

func imagePullFailed(f *detect.Finding) (summary, hint string) {
	return ofContainer(f, "cannot pull image "+f.Facts.Image), kubeletSays(f)
}

func configInvalid(f *detect.Finding) (summary, hint string) {
	return ofContainer(f, "cannot be created from its configuration"), kubeletSays(f)
}

func mountFailed(f *detect.Finding) (summary, hint string) {
	return "The pod cannot mount a volume.", kubeletSays(f)
}

func sandboxFailed(f *detect.Finding) (summary, hint string) {
	return "The pod's sandbox or network cannot be set up.", kubeletSays(f)
}

func unschedulable(f *detect.Finding) (summary, hint string) {
	if f.Facts.Symptom == incident.SchedulerSilent {
		return "No scheduler has answered for the pod.", "That happens when its schedulerName is wrong, that scheduler is down, or a ResourceClaim that it needs is missing."
	}
	return "The pod cannot be scheduled.", quote("The scheduler says", f.Facts.Message)
}

func stuckTerminating(f *detect.Finding) (summary, hint string) {
	return "The pod was deleted but does not go.", cmp.Or(kubeletSays(f), quote("It waits for finalizers", strings.Join(f.Facts.WaitsFor, ", ")))
}

func readinessProbeFailed(f *detect.Finding) (summary, hint string) {
	what := "runs but is not ready"
	if f.Facts.Symptom == incident.Flapping {
		what = "keeps turning unready"
	}
	if f.Container == "" {
		return "The pod " + what + ".", quote("These readiness gates are not true", strings.Join(f.Facts.WaitsFor, ", "))
	}
	return ofContainer(f, what), probeHint(f, "readiness")
}
