package explain

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
)

func oomKilled(f *detect.Finding) (summary, hint string) {
	limit := f.Facts.MemoryLimit
	if limit == "" {
		return ofContainer(f, "was OOM-killed (no memory limit)"), "It has no memory limit of its own, so the node or the pod ran out of memory."
	}
	if f.Facts.PodLimit {
		return ofContainer(f, "was OOM-killed (the pod's limit "+limit+")"),
			"The kernel killed it for lack of memory. The pod's containers share a limit of " + limit + ": raise that, or find what grows."
	}
	return ofContainer(f, "was OOM-killed (limit "+limit+")"), "The kernel killed it for lack of memory. Its limit is " + limit + ": raise that, or find what grows."
}

func probeKill(probe string) wording {
	return func(f *detect.Finding) (summary, hint string) {
		return ofContainer(f, "was killed for failing its "+probe+" probe"), probeHint(f, probe)
	}
}

func probeHint(f *detect.Finding, probe string) string {
	statement := "The " + probe + " probe"
	if f.Facts.Probe != "" {
		statement += " (" + f.Facts.Probe + ")"
	}
	return sentence(statement+" failed", f.Facts.Message)
}

func startFailed(f *detect.Finding) (summary, hint string) {
	if hint = kubeletSays(f); f.Facts.Symptom == incident.ContainerEnded {
		hint = sentence("The process never ran", f.Facts.Message)
	}
	return ofContainer(f, "could not be started"), hint
}

func hookFailed(f *detect.Finding) (summary, hint string) {
	if hint = kubeletSays(f); f.Facts.Symptom == incident.ContainerEnded {
		hint = sentence("The hook failed", f.Facts.Message)
	}
	return ofContainer(f, "was killed because its postStart hook failed"), hint
}

func exitLoop(f *detect.Finding) (summary, hint string) {
	return ofContainer(f, "keeps exiting with code 0"), "Kubernetes restarts it after every exit. Its command must stay in the foreground, or it belongs in a Job."
}

func restarted(f *detect.Finding) (summary, hint string) {
	if f.Facts.Symptom == incident.PodStuck {
		return ofContainer(f, "keeps restarting, and Kubernetes kept no record of why"), kubeletSays(f)
	}
	if f.Facts.Reason == "RestartingAllContainers" {
		return ofContainer(f, "restarted with the whole pod"), "An exit matched a RestartAllContainers rule, and the kubelet overwrote its exit code."
	}
	return ofContainer(f, "restarted, and Kubernetes kept no record of why"), "The node's kubelet and runtime logs may still say."
}

func abnormalExit(f *detect.Finding) (summary, hint string) {
	if f.Facts.Symptom == incident.JobFailed {
		return sentence("Job "+f.Facts.Name+" failed", cmp.Or(f.Facts.Message, f.Facts.Reason)), ""
	}
	what := "exited with code " + strconv.Itoa(f.Facts.ExitCode)
	if signal := SignalName(&f.Facts); signal != "" {
		what += " (" + signal + ")"
	}
	return ofContainer(f, what), exitHint(&f.Facts)
}

func exitHint(x *incident.Facts) string {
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
		if x.MemoryLimit != "" {
			hint += " (limit " + x.MemoryLimit + ")"
		}
		return hint + "."
	case 139:
		return "Exit code 139 is a segmentation fault: the process touched memory that is not its own."
	case 143:
		return "It was ended by SIGTERM, and we saw no request from Kubernetes to stop it."
	}
	return ""
}

// signals holds Linux's names, by number.
var signals = strings.Fields(`- HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT
	STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

// SignalName names the signal that ended a run, if one did.
func SignalName(x *incident.Facts) string {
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
