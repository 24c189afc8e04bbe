package detect

import (
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// waitingCause reads a waiting reason. Some kubelets append free text to it.
func waitingCause(reason string) event.Cause {
	word, _, _ := strings.Cut(reason, ":")
	switch word {
	case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError",
		"RegistryUnavailable", "SignatureValidationFailed":
		return event.ImagePullFailed
	case "CreateContainerConfigError", "CreateContainerError":
		return event.ConfigInvalid
	case "RunContainerError", "PreCreateHookError", "PreStartHookError":
		return event.StartFailed
	case "PostStartHookError":
		return event.HookFailed
	case "CrashLoopBackOff":
		return event.Restarted
	}
	return ""
}

// waitingContainers suspects each container that waits for a reason that is a fault.
func waitingContainers(in Input, p *state.Pod) (found []PodState) {
	f := p.Snapshot
	for i := range f.Containers {
		c := &f.Containers[i]
		if c.Waiting == nil {
			continue
		}
		cause, message, after := waitingCause(c.Waiting.Reason), c.Waiting.Message, in.Limits.StuckAfter
		switch h := p.Container(c.Name).History; {
		case cause == event.ImagePullFailed:
			if pulled := p.WarningText(c.Name, "Failed", "InspectFailed"); !state.Vague(pulled) {
				message = pulled
			}
		case cause == event.ConfigInvalid:
		case cause == "", c.Previous != nil, h != nil && len(h.Ends) > 0:
			continue // Where there is a record of the end, that end is judged instead.
		default:
			after = 0
		}
		s := newPodState(cause, p, c, f.Ready.Since, after, message)
		s.Facts.Reason = c.Waiting.Reason
		found = append(found, s)
	}
	return found
}

// blockers are the Warnings that keep a pod from getting a sandbox.
var blockers = []struct {
	cause   event.Cause
	reasons []string
}{
	{event.MountFailed, []string{"FailedMount", "FailedAttachVolume", "FailedMapVolume"}},
	{event.SandboxFailed, []string{"FailedCreatePodSandBox", "NetworkNotReady", "FailedCreatePodContainer"}},
}

// blockedSandbox suspects a pod that has not started and has shown no progress since such a Warning.
func blockedSandbox(in Input, p *state.Pod) (found []PodState) {
	f, since := p.Snapshot, p.Progress
	if len(p.Warnings) == 0 {
		return nil
	}
	if cut := state.Interruption(f); cut != nil {
		since = state.Latest(since, cut.FinishedAt) // It starts from nothing again.
	} else if f.SandboxReady || slices.ContainsFunc(f.Containers, func(c snapshot.Container) bool { return c.Running || c.Previous != nil || c.Ended != nil }) {
		return nil
	}
	for _, blocker := range blockers {
		if warned := state.FindWarning(p.Warnings, "", blocker.reasons...); warned != nil && warned.At.After(since) && !transient(in, warned) {
			s := newPodState(blocker.cause, p, nil, warned.First, in.Limits.StuckAfter, warned.Message)
			s.Facts.Reason = warned.Reason
			found = append(found, s)
		}
	}
	return found
}

// notBackAfterRestart suspects a pod in which nothing has run since its node restarted.
func notBackAfterRestart(in Input, p *state.Pod) []PodState {
	cut := state.Interruption(p.Snapshot)
	if cut == nil {
		return nil
	}
	s := newPodState(event.NodeLost, p, nil, cut.FinishedAt, in.Limits.StrandedAfter, "")
	s.Usual = true
	return []PodState{s}
}
