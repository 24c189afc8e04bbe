package incident

import (
	"cmp"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	// recurringAfter is how many times trouble must come back before it is taken to go on doing so.
	recurringAfter = 3
	// returnWindows is how many flap windows may lie between an end and the next incident for that to be a return.
	returnWindows = 3
	// lastingSpell is the least for which a return must last to be news.
	lastingSpell = 5 * time.Minute
	// listEvery is how often changed counts are made known between events.
	listEvery = time.Minute
)

// Rhythm is how a workload's trouble has come and gone, over a run of incidents.
// A spell is the time spent failing until the workload has been well for recoverAfter.
type Rhythm struct {
	Returns      int           `json:"returns,omitempty"`
	LongestWell  time.Duration `json:"longestWell,omitempty"`
	LongestSpell time.Duration `json:"longestSpell,omitempty"`
	// Reported is true once the present spell has been news for its length.
	Reported bool `json:"reported,omitempty"`
}

// Return makes a new incident the return of one that recovered, if that ended lately. WellFor includes the wait for that end.
func (inc *Incident) Return(last Rhythm, sinceEnd, wellFor time.Duration, limits *policy.Thresholds) {
	stopped := last.Returns > 0 && wellFor > max(limits.FlapWindow, 2*last.LongestWell)
	if sinceEnd < returnWindows*limits.FlapWindow && !stopped {
		inc.Rhythm = Rhythm{Returns: last.Returns + 1, LongestWell: max(last.LongestWell, wellFor), LongestSpell: last.LongestSpell}
		inc.Recurring = inc.Rhythm.Returns >= recurringAfter
	}
}

// FinalRhythm includes the spell that ends now. One long outage at most doubles the measure, so that it hides no later one.
func (inc *Incident) FinalRhythm(now time.Time) Rhythm {
	r := inc.Rhythm
	r.LongestSpell, r.Reported = max(r.LongestSpell, min(inc.spell(now), 2*max(r.LongestSpell, lastingSpell))), false
	return r
}

// spell is how long the present spell has lasted.
func (inc *Incident) spell(now time.Time) time.Duration {
	spell := time.Duration(inc.FailedSeconds) * time.Second
	if !inc.FailingSince.IsZero() {
		spell += now.Sub(inc.FailingSince)
	}
	return spell
}

// KeepTime counts the time spent failing. It follows each move into or out of recovering.
func (inc *Incident) KeepTime(now time.Time, limits *policy.Thresholds) {
	switch recovering := !inc.WellSince.IsZero(); {
	case recovering && inc.RecoveringSince.IsZero():
		inc.FailedSeconds = int(inc.spell(now).Round(time.Second) / time.Second)
		inc.RecoveringSince, inc.FailingSince = inc.WellSince, time.Time{}
	case recovering:
	case !inc.RecoveringSince.IsZero():
		wellFor := now.Sub(inc.RecoveringSince)
		if wellFor >= limits.RecoverAfter {
			inc.Rhythm, inc.FailedSeconds = inc.FinalRhythm(now), 0
		}
		inc.Rhythm.LongestWell = max(inc.Rhythm.LongestWell, wellFor)
		inc.RecoveringSince, inc.FailingSince = time.Time{}, now
	default:
		inc.FailingSince = cmp.Or(inc.FailingSince, inc.OpenedAt) // The first release did not keep it.
	}
}

// OutlastsAt is when a recurring incident's present spell will have lasted twice as long as is usual. It is zero if it cannot.
func (inc *Incident) OutlastsAt() time.Time {
	if !inc.Recurring || inc.Rhythm.Reported || inc.FailingSince.IsZero() {
		return time.Time{}
	}
	return inc.FailingSince.Add(max(2*inc.Rhythm.LongestSpell, lastingSpell) - time.Duration(inc.FailedSeconds)*time.Second)
}

// Outlast makes such a spell news: the open incident would otherwise hide a real outage.
func (inc *Incident) Outlast(hit Impact) {
	inc.Rhythm.Reported = true
	if inc.News++; hit.Down {
		inc.DownAgain++
	}
}

// standing is what changes between events and matters to a message that is sent later.
type standing struct {
	Recovering bool   `json:"recovering,omitempty"`
	Failing    int    `json:"failing,omitempty"`
	Ready      int    `json:"ready,omitempty"`
	Total      int    `json:"total,omitempty"`
	Crashes    int    `json:"crashes,omitempty"`
	Pod        string `json:"pod,omitempty"`
	HasLog     bool   `json:"hasLog,omitempty"`
}

func (inc *Incident) standing() standing {
	s := standing{Recovering: !inc.RecoveringSince.IsZero(), Failing: inc.Pods.Failing, Ready: inc.Pods.Ready, Total: inc.Pods.Total, Crashes: inc.CrashCount}
	if len(inc.ByLabels) > 0 {
		lead := &inc.ByLabels[inc.leadingPart()]
		s.Pod, s.HasLog = lead.Latest.Pod, lead.hasLog()
	}
	return s
}

// Relist reports whether how an announced incident stands should be made known now, with no event. If later, it says when.
// A move into or out of recovering is known at once, and counts within listEvery.
func (inc *Incident) Relist(now time.Time) (due bool, at time.Time) {
	s := inc.standing()
	if _, news := inc.DueEvent(); news || s == inc.Listed {
		return false, time.Time{}
	}
	if at = inc.ListedAt.Add(listEvery); s.Recovering == inc.Listed.Recovering && now.Before(at) {
		return false, at
	}
	inc.Listed, inc.ListedAt = s, now
	return true, time.Time{}
}
