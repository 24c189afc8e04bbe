package engine

// The first release gave an incident the id of an ended one if its workload had been forgotten and was seen again.

// Nobody was told of such an incident, and it hides every later failure. Only the stream of events shows which they are.

// Inherited returns the ids of the announced incidents that Resume found in the first release's format,
// unless they follow another, whose id is then part of their own.
func (e *Engine) Inherited() (ids []string) {
	for _, w := range e.mem.Workloads() {
		if w.Open != nil && w.Open.Inherited && w.Open.Version > 0 && w.Last == nil {
			ids = append(ids, w.Open.ID)
		}
	}
	return ids
}

// Reopen gives a new id to each inherited incident whose own has been resolved. The next tick announces it.
func (e *Engine) Reopen(resolved map[string]bool) {
	for _, w := range e.mem.Workloads() {
		if w.Open != nil && w.Open.Inherited && resolved[w.Open.ID] {
			e.mem.Reopen(w)
		}
	}
}
