package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// suspicion is a state that becomes a cause if it lasts.
type suspicion struct {
	cause     event.Cause
	container *snapshot.Container
	// episode restarts the timer when it changes.
	episode string
	after   time.Duration
	// since is the object's own word for when it began, which only a first sight relies on.
	since time.Time
	// detail is the message that explains it.
	detail string
	// usual is true for what every pod passes through as it starts or stops.
	usual bool
}

// timer is a suspicion that has lasted since Since.
type timer struct {
	Key   string    `json:"key"`
	Since time.Time `json:"since"`
	// Trigger tells this episode from the pod's others by the object's content.
	Trigger string `json:"trigger"`
}

// judgeState raises what is wrong with a present pod as it stands, and sets the rest of its standing.
func (e *Engine) judgeState(p *pod) {
	var failing, stuck bool
	suspect, open := p.hasPending(), p.workload.Open
	if f := p.Facts; f != nil {
		failing = e.judgeDown(p, f)
		var timers []timer
		for _, s := range e.suspicions(p, f) {
			t := e.timerFor(p, f, &s)
			timers = append(timers, t)
			if !podDue(p, t.Since.Add(s.after)) {
				// Even a usual state holds a recovery back when it is what the workload failed of.
				suspect = suspect || p.Ignored == "" && (!s.usual || open != nil && p.is(isLive) && slices.Contains(open.Causes, s.cause))
				continue
			}
			fail := describeSuspicion(p, f, &s)
			fail.At, fail.Trigger = t.Since, t.Trigger
			if e.raisePod(p, fail) {
				failing, stuck = true, stuck || s.cause == event.StuckTerminating
			}
		}
		p.Timers = timers
	}
	p.pruneWarnings(e.step.now)
	open = p.workload.Open
	p.set(isFailing, failing)
	p.set(isSuspect, suspect)
	p.set(isStuck, stuck)
	p.set(isAiling, open != nil && p.Incident == open.ID && p.is(isLive) && !p.is(isReady|isAway) && p.Ignored == "")
}

// judgeDown keeps a crash in force until its container is ready again.
func (e *Engine) judgeDown(p *pod, f *snapshot.Pod) (failing bool) {
	for i := range f.Containers {
		c := &f.Containers[i]
		h := p.container(c.Name).Past
		switch {
		case h == nil || h.Down == nil || !p.is(isLive):
		case c.Role == snapshot.Init && c.Ended != nil && c.Ended.ExitCode == 0:
			h.Down = nil
		case c.Running && c.Ready && c.Role != snapshot.Init:
			h.Down = nil
			if open := p.workload.Open; open != nil && open.ID == p.Incident {
				if pt := open.partWith(p.lastLabels()); pt != nil {
					pt.note(e.step.now, fmt.Sprintf("Container %s of %s is running again.", c.Name, p.Name))
				}
			}
		case e.raisePod(p, new(*h.Down)):
			failing = true
		}
	}
	return failing
}

func (e *Engine) timerFor(p *pod, f *snapshot.Pod, s *suspicion) timer {
	name := ""
	if s.container != nil {
		name = s.container.Name
	}
	key := string(s.cause) + "/" + name + "/" + s.episode
	if i := slices.IndexFunc(p.Timers, func(t timer) bool { return t.Key == key }); i >= 0 {
		return p.Timers[i]
	}
	if !s.usual {
		e.note(p.workload, p, name, describeSuspicion(p, f, s).Summary, fmt.Sprintf("%s if it lasts %s", s.cause, s.after), "")
	}
	w, since := p.workload, latest(s.since, p.Created)
	t := timer{Key: key, Since: e.began(p.FirstSight && !w.source.Rebuilt, since), Trigger: fmt.Sprint(p.UID, "/", key, "/", f.ResourceVersion, "/", s.since.Unix())}
	if i := slices.IndexFunc(w.Handover, func(t timer) bool { return t.Key == key }); i >= 0 && e.step.now.Sub(w.HandoverAt) < e.limits().StuckAfter {
		t.Since = w.Handover[i].Since
	}
	if since.IsZero() && e.options.Lookback != nil && !s.usual {
		t.Since = e.step.now.Add(-s.after) // A dump with no times gets no second look.
	}
	return t
}

func (e *Engine) suspicions(p *pod, f *snapshot.Pod) []suspicion {
	limits := e.limits()
	switch {
	case p.is(isStranded | isAway), f.Node.Down:
		return nil // The node's incident covers it, and timers start afresh when the node returns.
	case !f.DeleteBy.IsZero():
		return []suspicion{{
			cause: event.StuckTerminating, after: f.DeleteGrace + limits.TerminatingAfter, since: f.DeleteBy.Add(-f.DeleteGrace),
			detail: p.warningText("", "FailedKillPod"), usual: true,
		}}
	case f.Terminal() || p.Doom != nil:
		return nil
	case f.Unscheduled != nil && f.Unscheduled.Reason == "SchedulingGated":
		return nil
	case f.Unscheduled != nil && f.Node.Name == "":
		return []suspicion{{cause: event.Unschedulable, after: limits.UnschedulableAfter, since: f.Unscheduled.Since, detail: f.Unscheduled.Message}}
	}
	found := e.cannotStart(p, f)
	if len(found) > 0 || p.is(isReady) {
		return found
	}
	if s, ok := e.unready(p, f); ok {
		found = append(found, s)
	}
	if warned := e.persistentWarning(p.Warnings, f.Ready.Since); warned != nil && p.lastCrash() == nil {
		found = append(found, suspicion{
			cause: event.WarningPersisted, episode: warned.Reason, since: warned.First, detail: warned.Reason + ": " + warned.Message,
		})
	}
	return found
}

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

func (e *Engine) cannotStart(p *pod, f *snapshot.Pod) (found []suspicion) {
	started := f.SandboxReady
	for i := range f.Containers {
		c := &f.Containers[i]
		started = started || c.Running || c.Previous != nil || c.Ended != nil
		if c.Waiting == nil {
			continue
		}
		s := suspicion{cause: waitingCause(c.Waiting.Reason), container: c, since: f.Ready.Since, detail: c.Waiting.Message}
		switch h := p.container(c.Name).Past; s.cause { //nolint:exhaustive // waitingCause gives no others.
		case event.ImagePullFailed, event.ConfigInvalid:
			s.after = e.limits().StuckAfter
			found = append(found, s)
		case event.StartFailed, event.HookFailed, event.Restarted:
			// With a record of the end, that end has its own verdict.
			if c.Previous == nil && (h == nil || len(h.Ends) == 0) {
				found = append(found, s)
			}
		}
	}
	since, cut := p.Progress, interruption(f)
	if cut != nil {
		// It starts from nothing again.
		started, since = false, latest(since, cut.FinishedAt)
	}
	if started {
		return found
	}
	for _, blocked := range []struct {
		cause   event.Cause
		reasons []string
	}{
		{event.MountFailed, []string{"FailedMount", "FailedAttachVolume", "FailedMapVolume"}},
		{event.SandboxFailed, []string{"FailedCreatePodSandBox", "NetworkNotReady", "FailedCreatePodContainer"}},
	} {
		if warned := findWarning(p.Warnings, "", blocked.reasons...); warned != nil && warned.At.After(since) && !e.passing(warned) {
			found = append(found, suspicion{cause: blocked.cause, after: e.limits().StuckAfter, since: warned.First, detail: warned.Message})
		}
	}
	if cut != nil && len(found) == 0 {
		found = append(found, suspicion{cause: event.NodeLost, after: e.limits().StrandedAfter, since: cut.FinishedAt, usual: true})
	}
	return found
}

// interruption returns the end that the node's restart left, if no container has run since.
func interruption(f *snapshot.Pod) (cut *snapshot.End) {
	for i := range f.Containers {
		switch c := &f.Containers[i]; {
		case c.Running:
			return nil
		case c.Ended.Interrupted():
			cut = c.Ended
		case c.Ended == nil && c.Previous.Interrupted():
			cut = c.Previous
		}
	}
	return cut
}

// unready suspects a pod whose containers all run while it is not ready.
func (e *Engine) unready(p *pod, f *snapshot.Pod) (suspicion, bool) {
	s := suspicion{cause: event.ReadinessProbeFailed, since: f.Ready.Since}
	wasReady, delay, runs := true, time.Duration(0), uint64(0)
	for i := range f.Containers {
		c := &f.Containers[i]
		if c.Role == snapshot.Init {
			continue
		}
		if !c.Running {
			return s, false
		}
		m := p.container(c.Name)
		runs, s.since = runs^hash(m.Run.ID), latest(s.since, c.StartedAt)
		if !c.Ready {
			wasReady, delay = wasReady && m.Run.WasReady, max(delay, c.ProbeDelay)
			if s.container == nil {
				s.container = c
			}
		}
	}
	if s.container == nil {
		wasReady = p.WasReady
	}
	s.episode, s.after = fmt.Sprintf("%x", runs), e.limits().UnreadyAfter
	if !wasReady {
		s.after, s.usual = delay+e.limits().NeverReadyAfter, true
	}
	return s, len(f.Containers) > 0
}
