// Package diagnose says why something fails. It is pure: the same facts give the same diagnosis.
//
// No diagnosis is better than a wrong one, so a rule answers only on evidence that rules out the faults that look alike.
package diagnose

import (
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// A rule returns nil unless the evidence for its reason is there.
type rule func(*Input) *Result

// rules is in order: the first that answers is the diagnosis. A rule stands before those whose evidence its fault can cause.
var rules = []rule{
	// The node.
	nodeDown,
	nodePressure,

	// The pod is not created.
	notCreated,

	// The pod is not scheduled, or lacks a volume.
	schedulerSilent,
	claimMissing,
	claimUnbound,
	notScheduled,
	volumeAttachFailed,

	// A container is not started.
	imageNotPulled,
	configMissing,
	memoryTooLowToStart,
	notStarted,

	// A container fails.
	memoryLimit,
	onProbe(probeWrongPort),
	onProbe(probeWrongProtocol),
	onProbe(probeWrongPath),
	loggedProcessError,
	portDeclaredTwice,
	onProbe(probeTooStrict),

	// What it depends on fails.
	portNotOffered,
	serviceMisconfigured,
	dependencyDown,
	onProbe(serverOverloaded),
	workloadOverloaded,
	dependencyOverloaded,
	dependencyUnreachable,
	clusterDNSDown,
	nameNotResolved,

	// Nothing else explains it.
	configChanged,
	unhandledError,
}

// The most bytes of a diagnosis's texts. A name is at most as long as an image's can usefully be.
const (
	maxSummary = 600
	maxDetail  = 300
	maxName    = 512
)

// Diagnose returns nil when the reason is not known.
func Diagnose(in *Input) *Result {
	for _, rule := range rules {
		if r := rule(in); r != nil {
			return r.bounded()
		}
	}
	return nil
}

// Result is a diagnosis with its next step.
type Result struct {
	event.Diagnosis
	// Commands run as printed, the most useful first. They get their context when they are published.
	// They go where logs may not, so they never hold text from a log.
	Commands []string
}

// found starts a result. The summary says what was observed, and then what to do.
func found(reason event.Reason, culprit event.Culprit, detail, summary string, commands ...string) *Result {
	return &Result{Diagnosis: event.Diagnosis{Reason: reason, Culprit: culprit, Detail: detail, Summary: summary}, Commands: commands}
}

// fromLog marks a result for which a log was part of the evidence.
func (r *Result) fromLog() *Result {
	r.FromLog = true
	return r
}

// bounded cuts a result's texts to one line each, of limited length.
func (r *Result) bounded() *Result {
	r.Summary, r.Detail = text.Cut(text.Line(r.Summary), maxSummary), text.Cut(text.Line(r.Detail), maxDetail)
	r.Culprit.Name = text.Cut(text.Line(r.Culprit.Name), maxName)
	return r
}
