package detect

import (
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

// cannotCreate finds a controller that says that it cannot create its pods.
func cannotCreate(in Input, w *state.Workload) (r Result) {
	var holds bool
	var since time.Time
	var message string
	warned := state.FindWarning(w.Warnings, "", "FailedCreate")
	switch {
	case w.Spec != nil && w.Spec.CreateFailure != nil:
		holds, since, message = true, w.Spec.CreateFailure.Since, w.Spec.CreateFailure.Message
	case warned != nil:
		// A pod created since shows that the obstacle has gone.
		holds, since, message = w.MayLackPods() && w.NewestPod.Before(warned.At), warned.First, warned.Message
	}
	if !in.lasting(&w.Since.Uncreated, holds, since) || !r.passed(w, w.Since.Uncreated.Add(in.Limits.StuckAfter)) {
		return r
	}
	found := Finding{
		Cause: event.CreateFailed, At: w.Since.Uncreated, Facts: workloadFacts(w, "FailedCreate", message),
		Trigger: fmt.Sprint("create/", since.Unix()),
	}
	if warned != nil {
		found.Events, found.Trigger = []event.KubeEvent{warned.KubeEvent()}, fmt.Sprint("create/", warned.UID, "/", warned.Count)
	}
	return r.with(found)
}
