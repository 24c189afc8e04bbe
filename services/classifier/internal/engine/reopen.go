package engine

import "strings"

// The first release gave an incident the id of an ended one if its workload had been forgotten and was seen again.
// Nobody was told of such an incident, and it hides every later failure. Only the stream of events shows which they are.

// Inherited returns the ids of the announced incidents that Resume found in the first release's format,
// unless they follow another, whose id is then part of their own.
func (e *Engine) Inherited() (ids []string) {
	for _, w := range e.workloads {
		if w.Open != nil && w.Open.inherited && w.Open.Version > 0 && w.Last == nil {
			ids = append(ids, w.Open.ID)
		}
	}
	return ids
}

// Reopen gives a new id to each inherited incident whose own has been resolved. The next tick announces it.
func (e *Engine) Reopen(resolved map[string]bool) {
	for _, w := range e.workloads {
		inc := w.Open
		if inc == nil || !inc.inherited || !resolved[inc.ID] {
			continue
		}
		used := inc.ID
		inc.ID, inc.Version, inc.Told = digest(used, "reopened"), 0, told{}
		e.dropIncident(used)
		e.saveWorkload(w)
		for p := range w.pods {
			if p.Incident == used {
				p.Incident = inc.ID
				e.savePod(p)
			}
		}
		for _, t := range w.tallies {
			delete(e.tallies, t.Key)
			e.saveTally(t)
			t.Key = inc.ID + strings.TrimPrefix(t.Key, used)
			e.tallies[t.Key] = t
			e.saveTally(t)
		}
	}
}
