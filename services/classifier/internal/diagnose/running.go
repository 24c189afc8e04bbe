package diagnose

import (
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// StillRunning explains a failure by the log of a run that goes on and is not ready, or returns nil. That is all there is of a
// process that keeps retrying, and of a crash loop in a bundle without previous logs.
func StillRunning(failure *Input, log *snapshot.Log) *Result {
	in := *failure
	root := crashlog.Read(log.Text)
	// Libraries that nobody has configured look for their server on the pod itself, and do no harm.
	ofServer := (root.Kind.Unreachable() || root.Kind == crashlog.NoSuchHost || root.Kind == crashlog.LoginRefused) && !crashlog.IsLoopback(root.Address.Host)
	if !ofServer && !crippling(root.Kind) || !in.heldUp(&root) {
		return nil
	}
	in.Log, in.logIsCurrent, in.End = root, true, &snapshot.End{Dependency: log.Dependency}
	r := Diagnose(&in)
	if r == nil || !r.FromLog {
		return nil
	}
	r.Summary += " This is from the log of its present run."
	return r.bounded()
}

// heldUp reports whether a process fails in a way that an error in its log can account for. One that serves may log errors all day.
func (in *Input) heldUp(root *crashlog.RootError) bool {
	starting := len(root.Listening) == 0
	if in.Cause != event.ReadinessProbeFailed {
		return starting && in.exitedByItself() && in.Log.Line == ""
	}
	w := in.warning("Unhealthy")
	return w != nil && (starting && strings.Contains(w.Message, "connection refused") || strings.Contains(w.Message, "statuscode: 503"))
}
