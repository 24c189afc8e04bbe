package chaos

import (
	"fmt"
	"slices"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// claim is one thing that a run must show.
type claim string

const (
	noneInvented  claim = "every crash event is a real end, with its cause"
	noneTwice     claim = "no end is in the stream twice"
	noneLost      claim = "every end that the API server still showed is in the stream"
	restCounted   claim = "the other ends are in missedRestarts"
	openedOnce    claim = "each failure opens one incident"
	noneLeftOpen  claim = "no incident is left open"
	resolvedTruly claim = "no incident is resolved while its workload is broken"
	inOrder       claim = "each incident's events are in order, in the stream and at the webhook"
	allDelivered  claim = "the webhook gets the stream's events, and no others"
	fewRepeats    claim = "only a send in flight at a kill is repeated"
	countsExact   claim = "the counts on Kubernetes Events are exact"
	apiAgrees     claim = "the api shows the living pods and the stream's incidents"
	firstPageSoon claim = "an outage's first page is not held back"
	allPaged      claim = "every incident is named on a page"
	pagesEnd      claim = "a page is open while a member fails, and ends"
	leaversPaged  claim = "a member that proves to have another root gets its own page"
	neverMerged   claim = "only workloads with one dependency share a page"
)

var claims = []claim{
	noneInvented, noneTwice, noneLost, restCounted, openedOnce, noneLeftOpen, resolvedTruly, inOrder, allDelivered, fewRepeats, countsExact, apiAgrees,
	firstPageSoon, allPaged, pagesEnd, leaversPaged, neverMerged,
}

type violation struct {
	claim  claim
	detail string
	// lasting is false for something missing, which may yet come.
	lasting bool
}

// verdict is the comparison of what was done with what came out.
type verdict struct {
	did        *truth
	got        *outcome
	violations []violation
	counts     struct{ crashedWorkloads, ends, owed, crashes, missed, recovered, deleted, blind, repeats, pages, outageTriggers int }

	// reported holds the first crash event of each end.
	reported  map[*end]harness.Published
	incidents map[string]*history
}

// history is what the stream says of one incident.
type history struct {
	// latest is nil until it has opened.
	latest  *event.Incident
	crashes []*event.Crash
	// lastEnd is the newest of the ends behind those crashes.
	lastEnd *end
}

func check(did *truth, got *outcome) *verdict {
	v := &verdict{did: did, got: got, reported: map[*end]harness.Published{}, incidents: map[string]*history{}}
	v.checkCrashEvents()
	v.checkEnds()
	v.checkIncidents()
	v.checkWebhook()
	v.checkKubeEvents()
	v.checkAPI()
	v.checkPages()
	return v
}

func (v *verdict) violate(c claim, format string, args ...any) {
	v.violations = append(v.violations, violation{c, fmt.Sprintf(format, args...), true})
}

func (v *verdict) pending(c claim, format string, args ...any) {
	v.violations = append(v.violations, violation{c, fmt.Sprintf(format, args...), false})
}

func (v *verdict) beyondMending() bool {
	return slices.ContainsFunc(v.violations, func(x violation) bool { return x.lasting })
}

func (v *verdict) broken(c claim) (details []string) {
	for _, x := range v.violations {
		if x.claim == c {
			details = append(details, x.detail)
		}
	}
	slices.Sort(details)
	return details
}

func (v *verdict) history(id string) *history {
	if v.incidents[id] == nil {
		v.incidents[id] = new(history)
	}
	return v.incidents[id]
}
