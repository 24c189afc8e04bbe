package state

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// rememberedRuns is how many runs' lengths a diagnosis can name.
const rememberedRuns = 5

// CrashedRun is a container's last run that crashed.
type CrashedRun struct {
	// Trigger and Cause are those of its failure.
	Trigger string      `json:"trigger"`
	Cause   event.Cause `json:"cause"`
	// End has no message. Its LogPending is true until the log has come.
	End snapshot.End `json:"end"`
	// Log is what its log says, or its termination message if that says more.
	Log crashlog.RootError `json:"log,omitzero"`
	// Lengths holds how long the last runs lasted that ended for this cause, oldest first.
	Lengths []time.Duration `json:"lengths,omitempty"`
}

// NoteCrash remembers an end that has been judged a crash.
func (h *History) NoteCrash(x *End, f *incident.Failure) {
	run := &CrashedRun{Trigger: f.Trigger, Cause: f.Cause, End: x.End}
	if h.Crashed != nil && h.Crashed.Cause == f.Cause {
		run.Lengths = h.Crashed.Lengths
	}
	if !x.StartedAt.IsZero() && !x.FinishedAt.Before(x.StartedAt) {
		run.Lengths = incident.KeepLast(run.Lengths, x.FinishedAt.Sub(x.StartedAt), rememberedRuns)
	}
	if run.End.Message = ""; !x.NeverRan() {
		run.Read(x.Message)
		run.Read(x.Log)
	}
	h.Crashed = run
}

// Read takes in a termination message, and then the log.
func (r *CrashedRun) Read(text string) { r.Log = moreTelling(r.Log, text) }

// moreTelling returns what the text says, unless what is known says more.
func moreTelling(known crashlog.RootError, text string) crashlog.RootError {
	if text == "" {
		return known
	}
	if root := crashlog.Read(text); root.Kind != "" || known.Kind == "" && (root.Unhandled || !known.Unhandled) {
		return root
	}
	return known
}

// CrashedRun returns a container's last run that crashed, or nil.
func (p *Pod) CrashedRun(container string) *CrashedRun {
	for i := range p.Containers {
		if m := &p.Containers[i]; m.Name == container && m.History != nil {
			return m.History.Crashed
		}
	}
	return nil
}
