package classifier

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Feed hands the snapshots of one partition to a function, in order.
type Feed func(step func(*snapshot.Snapshot) error) error

// Finding is what Survey says of one workload or node.
type Finding = engine.Finding

// AnnotationProblem is an annotation that has no effect, or only in part.
type AnnotationProblem = engine.AnnotationProblem

// Replay runs the engine over a feed with no servers, and emits the events that a live run would have.
func Replay(p *policy.Policy, feed Feed, emit func(event.Event) error) error {
	e := engine.New(p, engine.Options{Unsaved: true})
	return feed(func(s *snapshot.Snapshot) error {
		for _, ev := range e.Step(s) {
			if err := emit(ev); err != nil {
				return err
			}
		}
		return nil
	})
}

// History is Replay for whoever needs to know how incidents stood between their events. Among the events it returns
// the entries of the list of open incidents, which have AsOf set. The end is the time of the last snapshot.
func History(p *policy.Policy, feed Feed) (events []event.Event, end time.Time, err error) {
	e := engine.New(p, engine.Options{Unsaved: true})
	err = feed(func(s *snapshot.Snapshot) error {
		events, end = append(events, e.Step(s)...), s.At
		events = append(events, e.Standings()...)
		return nil
	})
	return events, end, err
}

// SurveyOptions says what counts in a survey.
type SurveyOptions struct {
	// Since is how long ago a crash may be.
	Since time.Duration
	// All waits for no threshold, and counts a crash loop that is caught while ready.
	All bool
	// OnAnnotationProblems, if set, is given the annotations that have no effect, also of workloads that are well.
	OnAnnotationProblems func([]AnnotationProblem)
}

// Survey judges one full list: what is failing in it, and what crashed lately.
// What is unproven has not lasted long enough to say.
func Survey(p *policy.Policy, options SurveyOptions, feed Feed) (findings, unproven []Finding, err error) {
	if options.All {
		p = p.WithoutWaits()
	}
	e := engine.New(p, engine.Options{Unsaved: true, Lookback: &options.Since, NoWaiting: options.All})
	err = feed(func(s *snapshot.Snapshot) error {
		e.Step(s)
		return nil
	})
	if options.OnAnnotationProblems != nil {
		options.OnAnnotationProblems(e.AnnotationProblems())
	}
	return engine.RootsFirst(e.Findings()), e.Unproven(), err
}
