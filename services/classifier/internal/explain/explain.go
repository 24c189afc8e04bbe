// Package explain puts findings into words and commands. It states what was observed, and where the reason is not known it says so.
package explain

import (
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// wording gives the summary and the hint for a finding of one cause.
type wording func(f *detect.Finding) (summary, hint string)

// wordings has an entry for each built-in cause.
var wordings = map[event.Cause]wording{
	event.NodeLost:             nodeLost,
	event.Evicted:              evicted,
	event.Rejected:             rejected,
	event.DeadlineExceeded:     deadlineExceeded,
	event.OOMKilled:            oomKilled,
	event.LivenessProbeFailed:  probeKill("liveness"),
	event.StartupProbeFailed:   probeKill("startup"),
	event.StartFailed:          startFailed,
	event.HookFailed:           hookFailed,
	event.AbnormalExit:         abnormalExit,
	event.ExitLoop:             exitLoop,
	event.Restarted:            restarted,
	event.ImagePullFailed:      imagePullFailed,
	event.ConfigInvalid:        configInvalid,
	event.MountFailed:          mountFailed,
	event.SandboxFailed:        sandboxFailed,
	event.CreateFailed:         createFailed,
	event.Unschedulable:        unschedulable,
	event.StuckTerminating:     stuckTerminating,
	event.ReadinessProbeFailed: readinessProbeFailed,
	event.WarningPersisted:     warningPersisted,
	event.StartStuck:           startStuck,
	event.RolloutStuck:         rolloutStuck,
	event.RunOverdue:           runOverdue,
	event.ScheduleMissed:       scheduleMissed,
	event.MonitorBlind:         monitorBlind,
}

// Failure puts a finding into words.
func Failure(f *detect.Finding) *incident.Failure {
	words := wordings[f.Cause]
	if words == nil || f.Facts.Symptom == incident.RuleMatched {
		words = reported
	}
	fail := &incident.Failure{
		Failure: event.Failure{Cause: f.Cause, Container: f.Container, At: f.At},
		Facts:   f.Facts, Trigger: f.Trigger, HasLog: f.HasLog, Labels: f.Labels, Events: f.Events, Severity: f.Severity,
	}
	fail.Summary, fail.Hint = words(f)
	if f.Cause == event.NodeLost && (f.Facts.Symptom == incident.PodStuck || f.Facts.Symptom == incident.PodsStranded) {
		fail.CausedBy = new(state.NodeRef(f.Facts.Node, ""))
	}
	return fail
}

// reported words a cause of the user's own, of which only the Event is known.
func reported(f *detect.Finding) (summary, hint string) {
	return sentence(f.Facts.Kind+" "+f.Facts.Name+" reports "+f.Facts.Reason, f.Facts.Message), ""
}

// sentence joins a statement and the message that backs it into one line.
func sentence(statement, detail string) string {
	detail = text.Cut(strings.TrimRight(strings.Join(strings.Fields(detail), " "), "."), state.MaxMessage)
	if detail == "" {
		return statement + "."
	}
	return statement + ": " + detail + "."
}

// quote is sentence, or nothing if there is no message.
func quote(statement, message string) string {
	if message == "" {
		return ""
	}
	return sentence(statement, message)
}

func kubeletSays(f *detect.Finding) string { return quote("The kubelet says", f.Facts.Message) }

// ofContainer makes a sentence about the finding's container.
func ofContainer(f *detect.Finding, what string) string {
	noun := "Container "
	switch f.Facts.Role {
	case snapshot.Init:
		noun = "Init container "
	case snapshot.Sidecar:
		noun = "Sidecar "
	case snapshot.Regular:
	}
	return noun + f.Container + " " + what + "."
}
