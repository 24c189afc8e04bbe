package history

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
)

// Sight is the part of a Filter that hides: what it leaves out counts as if it had never happened.
type Sight struct {
	Scope scope.Scope
	// Labels is nil for all pods.
	Labels labels.Selector
}

func (s Sight) filter() Filter { return Filter{Scope: s.Scope, Labels: s.Labels} }

func (f Filter) sight() Sight { return Sight{Scope: f.Scope, Labels: f.Labels} }

// show returns an incident as the filter's sight lets it be seen. It is false if that hides all of it.
func (f Filter) show(inc *event.Incident) (*event.Incident, bool) {
	view, ok := inc.Where(f.selects)
	return view, ok && f.Scope.Sees(inc.Cluster, inc.Namespace)
}

// showEvent is show for any event.
func (f Filter) showEvent(e event.Event) (event.Event, bool) {
	e, ok := e.Where(f.selects)
	return e, ok && f.Scope.Sees(e.About().Cluster, e.About().Namespace)
}
