package incident

import (
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// maxDiagnoses is how many different diagnoses of one part are news. A program may die of another bug each time.
const maxDiagnoses = 8

// diagnosed is the failure that last set or cleared a part's diagnosis.
type diagnosed struct {
	Cause    event.Cause `json:"cause,omitempty"`
	PodUID   string      `json:"podUID,omitempty"`
	Revision string      `json:"revision,omitempty"`
	At       time.Time   `json:"at,omitzero"`
	Crashed  bool        `json:"crashed,omitempty"`
	// Commands are the diagnosis's next step.
	Commands []string `json:"commands,omitempty"`
	// Announced holds the identity of each diagnosis that has been news, so that taking turns is none.
	Announced []uint64 `json:"announced,omitempty"`
}

// Answer is what the rules make of one failure.
type Answer struct {
	// Diagnosis is nil if they know no reason.
	Diagnosis *event.Diagnosis
	Commands  []string
	// Crashed is true for the end of a run. LogRead is true if it has a log or termination message, and LogPending if a log is to come.
	Crashed, LogRead, LogPending bool
	// Revised is true if a log has just come for a failure whose other facts are all still known.
	Revised bool
}

// identity is the same for two diagnoses that differ only in their words and numbers.
func identity(d *event.Diagnosis) uint64 {
	if d == nil {
		return 0
	}
	return xxhash.Sum64String(string(d.Reason) + "\x00" + d.Culprit.String() + "\x00" + d.Detail)
}

// Diagnose gives a part the answer for one of its failures. A diagnosis stays until a newer failure contradicts it.
func (inc *Incident) Diagnose(pt *Part, f *Failure, a *Answer) {
	from := &pt.Diagnosed
	same := f.Cause == from.Cause && f.PodUID == from.PodUID && f.At.Equal(from.At)
	newer := f.At.After(from.At) || from.Cause == "" || f.At.Equal(from.At) && causeRank(f.Cause) < causeRank(from.Cause)
	switch {
	case a.LogPending && (f.Cause == from.Cause || a.Diagnosis == nil):
		return // Its log will settle it, in one step.
	case a.Diagnosis == nil && (pt.Diagnosis == nil || (!same || !a.Revised) && (!newer || !from.contradictedBy(f, a))):
		return
	case a.Diagnosis != nil && !same && !newer && (pt.Diagnosis != nil || a.Crashed):
		return
	}
	if id := identity(a.Diagnosis); id != identity(pt.Diagnosis) && !slices.Contains(from.Announced, id) && len(from.Announced) < maxDiagnoses {
		from.Announced = append(from.Announced, id)
		inc.addNews(pt)
	}
	pt.Diagnosis = a.Diagnosis
	*from = diagnosed{Cause: f.Cause, PodUID: f.PodUID, Revision: f.Revision, At: f.At, Crashed: a.Crashed, Commands: a.Commands, Announced: from.Announced}
}

// contradictedBy reports whether a newer failure with no diagnosis shows that this one's no longer holds.
// One that lacks its evidence does not, nor one that may follow from this one, as being unready follows from crashing.
func (d *diagnosed) contradictedBy(f *Failure, a *Answer) bool {
	switch {
	case f.Cause == event.Restarted || f.Cause == event.StuckTerminating || f.Cause == event.WarningPersisted || !IsBuiltIn(f.Cause):
		return false
	case f.Cause == d.Cause:
		return a.Crashed && a.LogRead && f.Cause == event.AbnormalExit || d.otherRevision(f)
	}
	return a.Crashed || d.otherRevision(f) || !d.Crashed && f.Pod != "" && (f.PodUID == d.PodUID || d.Cause == event.CreateFailed)
}

func (d *diagnosed) otherRevision(f *Failure) bool {
	return f.Revision != "" && d.Revision != "" && f.Revision != d.Revision
}

// commands returns the diagnosis's next step, and then where to look.
func (pt *Part) commands() []string {
	if len(pt.Diagnosed.Commands) == 0 {
		return pt.Evidence.Commands
	}
	others := slices.DeleteFunc(slices.Clone(pt.Evidence.Commands), func(c string) bool { return slices.Contains(pt.Diagnosed.Commands, c) })
	return slices.Concat(pt.Diagnosed.Commands, others)
}

// recallDiagnosis completes a part that is known only from an event, where the next step stands before the commands that look at a pod.
func (pt *Part) recallDiagnosis() {
	if pt.Diagnosis == nil {
		return
	}
	all := pt.Evidence.Commands
	steps := slices.IndexFunc(all, func(c string) bool {
		return strings.HasPrefix(c, "crashfeed ") || strings.Contains(c, " logs ") || strings.Contains(c, " describe pod ")
	})
	if steps < 0 {
		steps = max(len(all)-1, 0)
	}
	crashed := slices.ContainsFunc(pt.Failures, func(f event.Failure) bool { return f.Cause == pt.Cause && f.Crashed })
	pt.Diagnosed = diagnosed{Cause: pt.Cause, Crashed: crashed, Announced: []uint64{identity(pt.Diagnosis)}}
	if steps > 0 {
		pt.Diagnosed.Commands, pt.Evidence.Commands = all[:steps], all[steps:]
	}
}

// diagnosedOtherwise reports whether a part has a diagnosis that an event does not give.
func (inc *Incident) diagnosedOtherwise(published *event.Incident) bool {
	return slices.ContainsFunc(PartsOf(published), func(told event.Part) bool {
		pt := inc.PartWith(told.Labels)
		return pt != nil && pt.Diagnosis != nil && identity(pt.Diagnosis) != identity(told.Diagnosis)
	})
}
