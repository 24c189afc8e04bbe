package engine

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Everything in this file states what was observed. Where a cause is not known, it says so.

const maxDetail = 400

// signals holds Linux's names, by number.
var signals = strings.Fields(`- HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT
	STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

func signalName(x *end) string {
	n := x.Signal
	if n == 0 && x.ExitCode > 128 && x.ExitCode <= 192 {
		n = x.ExitCode - 128
	}
	switch {
	case n <= 0:
		return ""
	case n < len(signals):
		return "SIG" + signals[n]
	}
	return fmt.Sprintf("SIG%d", n)
}

// sentence joins a statement and the message that backs it into one line.
func sentence(statement, detail string) string {
	detail = text.Cut(strings.TrimRight(strings.Join(strings.Fields(detail), " "), "."), maxDetail)
	if detail == "" {
		return statement + "."
	}
	return statement + ": " + detail + "."
}

func containerName(c *snapshot.Container) string {
	switch c.Role {
	case snapshot.Init:
		return "Init container " + c.Name
	case snapshot.Sidecar:
		return "Sidecar " + c.Name
	case snapshot.Regular:
	}
	return "Container " + c.Name
}

func describeEnd(x *end) string {
	if x.Unrecorded {
		return fmt.Sprintf("run %d ended with no record", x.Run)
	}
	return fmt.Sprintf("run %d ended with exit code %d (%s)", x.Run, x.ExitCode, cmp.Or(x.Reason, "no reason"))
}

func probeHint(p *pod, c *snapshot.Container, probe, target string) string {
	statement := "The " + strings.ToLower(probe) + " probe"
	if target != "" {
		statement += " (" + target + ")"
	}
	return sentence(statement+" failed", p.probeOutput(c.Name, probe))
}

func describeCrash(p *pod, f *snapshot.Pod, c *snapshot.Container, x *end, cause event.Cause) *failure {
	fail := &failure{Failure: event.Failure{Cause: cause, Container: c.Name, At: x.FinishedAt}, HasLog: !x.Unrecorded}
	var what string
	switch cause { //nolint:exhaustive // The others are no verdicts on an end.
	case event.NodeLost:
		what = "was ended by a restart or loss of node " + f.Node.Name
	case event.OOMKilled:
		what, fail.Hint = "was OOM-killed (no memory limit)", "It has no memory limit of its own, so the node or the pod ran out of memory."
		if c.MemoryLimit != "" {
			what = "was OOM-killed (limit " + c.MemoryLimit + ")"
			fail.Hint = "The kernel killed it for lack of memory. Its limit is " + c.MemoryLimit + ": raise that, or find what grows."
		}
	case event.LivenessProbeFailed:
		what, fail.Hint = "was killed for failing its liveness probe", probeHint(p, c, "Liveness", c.Liveness)
	case event.StartupProbeFailed:
		what, fail.Hint = "was killed for failing its startup probe", probeHint(p, c, "Startup", c.Startup)
	case event.StartFailed:
		what, fail.Hint, fail.HasLog = "could not be started", sentence("The process never ran", x.Message), false
	case event.HookFailed:
		detail := p.warningText(c.Name, "FailedPostStartHook")
		if c.Waiting != nil && waitingCause(c.Waiting.Reason) == event.HookFailed {
			detail = cmp.Or(c.Waiting.Message, detail)
		}
		what, fail.Hint = "was killed because its postStart hook failed", sentence("The hook failed", detail)
	case event.ExitLoop:
		what = "keeps exiting with code 0"
		fail.Hint = "Kubernetes restarts it after every exit. Its command must stay in the foreground, or it belongs in a Job."
	case event.Restarted:
		what, fail.Hint = "restarted, and Kubernetes kept no record of why", "The node's kubelet and runtime logs may still say."
	case event.AbnormalExit:
		what, fail.Hint = fmt.Sprintf("exited with code %d", x.ExitCode), exitHint(c, x)
		if signal := signalName(x); signal != "" {
			what += " (" + signal + ")"
		}
	default:
		d := p.doom(f)
		if d == nil {
			what, fail.Hint = "ended ("+string(cause)+")", sentence("Its "+describeEnd(x), "")
			break
		}
		ofPod := describeDoom(d)
		fail.Summary, fail.Hint, fail.HasLog = ofPod.Summary, ofPod.Hint, false
		return fail
	}
	fail.Summary = containerName(c) + " " + what + "."
	return fail
}

func exitHint(c *snapshot.Container, x *end) string {
	switch x.ExitCode {
	case 126:
		return "Exit code 126 is a shell's word for a command that cannot be executed: check its permissions and format."
	case 127:
		return "Exit code 127 is a shell's word for a command that was not found: check the command, PATH and shared libraries."
	case 132:
		return "SIGILL is an illegal instruction: the binary may be built for another processor."
	case 134:
		return "SIGABRT means that the process aborted itself, as on a failed assertion."
	case 137:
		hint := "It was killed by SIGKILL. The runtime did not report an OOM kill, which does not rule one out"
		if c.MemoryLimit != "" {
			hint += " (limit " + c.MemoryLimit + ")"
		}
		return hint + "."
	case 139:
		return "Exit code 139 is a segmentation fault: the process touched memory that is not its own."
	case 143:
		return "It was ended by SIGTERM, and we saw no request from Kubernetes to stop it."
	}
	return ""
}

func describeDoom(d *doom) *failure {
	fail := &failure{Failure: event.Failure{Cause: d.Cause}, Labels: d.Labels}
	switch d.Cause { //nolint:exhaustive // A doom has one of three causes.
	case event.Evicted:
		fail.Summary = "The kubelet evicted the pod."
	case event.DeadlineExceeded:
		fail.Summary = "The pod ran past its activeDeadlineSeconds."
	default:
		fail.Summary = "The node refused the pod (" + d.Reason + ")."
	}
	if d.Message != "" {
		fail.Hint = sentence("The kubelet says", d.Message)
	}
	return fail
}

func describeFailedRun(run *snapshot.FailedRun) *failure {
	fail := &failure{
		Failure: event.Failure{Cause: event.AbnormalExit, At: run.At, Summary: sentence("Job "+run.Name+" failed", cmp.Or(run.Message, run.Reason))},
		Trigger: run.UID,
	}
	if run.Reason == "DeadlineExceeded" {
		fail.Cause, fail.Summary = event.DeadlineExceeded, "Job "+run.Name+" ran past its activeDeadlineSeconds."
		fail.Hint = "The Job controller stopped its pods and will not retry."
	}
	return fail
}

func describeSuspicion(p *pod, f *snapshot.Pod, s *suspicion) *failure {
	fail := &failure{Failure: event.Failure{Cause: s.cause, Summary: "The pod is failing (" + string(s.cause) + ")."}}
	c, detail, says := s.container, s.detail, "The kubelet says"
	if c != nil {
		fail.Container = c.Name
	}
	switch s.cause { //nolint:exhaustive // The others are no lasting states.
	case event.ImagePullFailed:
		fail.Summary = containerName(c) + " cannot pull image " + c.Image + "."
		if pulled := p.warningText(c.Name, "Failed", "InspectFailed"); !vague(pulled) {
			detail = pulled
		}
	case event.ConfigInvalid:
		fail.Summary = containerName(c) + " cannot be created from its configuration."
	case event.StartFailed:
		fail.Summary = containerName(c) + " could not be started."
	case event.HookFailed:
		fail.Summary = containerName(c) + " was killed because its postStart hook failed."
	case event.Restarted:
		fail.Summary = containerName(c) + " keeps restarting, and Kubernetes kept no record of why."
	case event.NodeLost:
		fail.Summary, fail.Node = "The pod has not come back since node "+f.Node.Name+" restarted.", f.Node.Name
	case event.MountFailed:
		fail.Summary = "The pod cannot mount a volume."
	case event.SandboxFailed:
		fail.Summary = "The pod's sandbox or network cannot be set up."
	case event.Unschedulable:
		fail.Summary, says = "The pod cannot be scheduled.", "The scheduler says"
	case event.StuckTerminating:
		fail.Summary = "The pod was deleted but does not go."
		if detail == "" && len(f.Finalizers) > 0 {
			says, detail = "It waits for finalizers", strings.Join(f.Finalizers, ", ")
		}
	case event.WarningPersisted:
		fail.Summary, detail = sentence("The pod is not ready and keeps reporting a Warning", detail), ""
	case event.ReadinessProbeFailed:
		fail.Summary = "The pod runs but is not ready."
		if c != nil {
			fail.Summary, fail.Hint = containerName(c)+" runs but is not ready.", probeHint(p, c, "Readiness", c.Readiness)
		} else {
			says, detail = "These readiness gates are not true", strings.Join(f.ClosedGates, ", ")
		}
	}
	if detail != "" {
		fail.Hint = sentence(says, detail)
	}
	return fail
}
