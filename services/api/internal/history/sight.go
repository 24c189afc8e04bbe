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
	if !ok || !f.Scope.Sees(inc.Cluster, inc.Namespace) {
		return nil, false
	}
	return Conceal(view, f.Scope), true
}

// showEvent is show for any event.
func (f Filter) showEvent(e event.Event) (event.Event, bool) {
	if e.Incident == nil {
		about := e.About()
		return e, f.Scope.Sees(about.Cluster, about.Namespace) && f.selects(about.Labels)
	}
	var ok bool
	e.Incident, ok = f.show(e.Incident)
	return e, ok
}

// Has reports whether the index holds an incident with that id which the scope sees.
func (h *History) Has(id string, within scope.Scope) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := h.incidents[id]
	return i != nil && i.version > 0 && within.Sees(i.subject.workload.Value().Cluster, i.subject.workload.Value().Namespace)
}
