package detect

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/platform"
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
		case c.Waiting.Reason == "CreateContainerError" && platform.CannotExecute.In(message):
			cause, after = event.StartFailed, 0
		case cause == event.ConfigInvalid:
		case cause == "", c.Previous != nil, h != nil && len(h.Ends) > 0:
			continue // Where there is a record of the end, that end is judged instead.
		default:
			after = 0
		}
		s := newPodState(cause, p, c, f.Ready.Since, after, message)
		if s.Facts.Reason = c.Waiting.Reason; cause == event.ImagePullFailed {
			s.Facts.Image = f.PulledImage(c, c.Waiting.Message+" "+message)
		}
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
		since = instant.Latest(since, cut.FinishedAt) // It starts from nothing again.
	} else if f.SandboxReady || slices.ContainsFunc(f.Containers, func(c snapshot.Container) bool { return c.Running || c.Previous != nil || c.Ended != nil }) {
		return nil
	}
	for _, blocker := range blockers {
		if warned := state.FindWarning(p.Warnings, "", blocker.reasons...); warned != nil && warned.At.After(since) && !transient(in, warned) {
			s := newPodState(blocker.cause, p, nil, warned.First, in.Limits.StuckAfter, warned.Message)
			s.Facts.Reason = warned.Reason
			if blocker.cause == event.MountFailed && awaitsDetach(p, since) || platform.AgentStarting.In(warned.Message) {
				s.After *= patience
			}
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

// patience is how many times longer a pod may wait for what routinely takes over a minute: a volume that is still on its
// predecessor's node, or the network or storage agent of a node that has just joined.
const patience = 3

func awaitsDetach(p *state.Pod, since time.Time) bool {
	warned := state.FindWarning(p.Warnings, "", "FailedAttachVolume")
	return warned != nil && warned.At.After(since) && platform.StillAttached.In(warned.Message)
}

// unanswered suspects a pod that has no node, and of which no scheduler has said anything.
func unanswered(in Input, p *state.Pod) []PodState {
	s := newPodState(event.Unschedulable, p, nil, time.Time{}, in.Limits.UnschedulableAfter, "")
	s.Usual, s.episode, s.Facts.Symptom = true, "silent", incident.SchedulerSilent
	return []PodState{s}
}

func hasStatus(c snapshot.Container) bool { return c.Running || c.Waiting != nil || c.Ended != nil }

// notStarted suspects a pod that has a node, and a container that has not started. Each that does start gives the rest new time.
func notStarted(in Input, p *state.Pod) []PodState {
	f := p.Snapshot
	var waiting, holding *snapshot.Container
	since, started := instant.Latest(f.Scheduled, f.Ready.Since), 0
	for i := range f.Containers {
		switch c := &f.Containers[i]; {
		case c.Running:
			since, started = instant.Latest(since, c.StartedAt), started+1
			if waiting == nil && (c.Role == snapshot.Init || c.Role == snapshot.Sidecar && c.Startup != "" && !c.Ready) {
				holding = c
			}
		case c.Ended != nil:
			since, started = instant.Latest(since, c.Ended.FinishedAt), started+2
		case c.Waiting != nil && waitingCause(c.Waiting.Reason) != "":
			return nil
		case waiting == nil && (c.Waiting != nil || f.Phase == "Pending"):
			waiting = c
		}
	}
	// The init container of a pod that runs once may be doing most of its work.
	if waiting == nil || p.LastCrash() != nil || holding != nil && holding.Role == snapshot.Init && f.RestartPolicy != "Always" {
		return nil
	}
	s := newPodState(event.StartStuck, p, cmp.Or(holding, waiting), since, in.Limits.StartStuckAfter, "")
	if holding != nil {
		s.Facts.Symptom, s.After = incident.StillInitializing, s.After+holding.ProbeDelay
	} else if waiting.Waiting != nil {
		s.Facts.Reason, s.Facts.Message = waiting.Waiting.Reason, waiting.Waiting.Message
	}
	s.Usual, s.episode = true, strconv.Itoa(started)
	return []PodState{s}
}

// notRestarted suspects a pod that should keep running, in which a container has ended without a crash and stays so.
func notRestarted(in Input, p *state.Pod) []PodState {
	f := p.Snapshot
	i := slices.IndexFunc(f.Containers, func(c snapshot.Container) bool { return c.Role == snapshot.Regular && c.Ended != nil })
	if i < 0 || f.RestartPolicy != "Always" || p.LastCrash() != nil || p.HasPending() {
		return nil
	}
	c := &f.Containers[i]
	s := newPodState(event.StartStuck, p, c, instant.Latest(c.Ended.FinishedAt, f.NodeReadySince), in.Limits.StartStuckAfter, "")
	s.Usual, s.episode, s.Facts.Symptom, s.Facts.ExitCode = true, "after-"+c.Ended.ID, incident.NotRestarted, c.Ended.ExitCode
	return []PodState{s}
}
