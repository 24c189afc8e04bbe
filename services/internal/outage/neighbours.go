package outage

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// OwnRoot is an incident's workload or node, as the root that others have when they blame it.
func OwnRoot(inc *event.Incident) Root { return itself(inc) }

// Get returns the version of an incident that the index holds, or nil.
func (x *Index) Get(id string) *event.Incident {
	if e := x.byID[id]; e != nil {
		return e.Incident
	}
	return nil
}

// Own returns the latest incident of the root itself, or nil.
func (x *Index) Own(root Root) *event.Incident {
	if own := x.own[root]; len(own) > 0 {
		return own[len(own)-1].Incident
	}
	return nil
}

// Via returns the next incident on the way from this one to its root, or nil.
func (x *Index) Via(id string) *event.Incident {
	if e := x.byID[id]; e != nil && x.follow(e).via != nil {
		return x.follow(e).via.Incident
	}
	return nil
}

// Shared reports whether an open incident of another workload has the same root. It stops at the first.
func (x *Index) Shared(id string) bool {
	e := x.byID[id]
	if e == nil {
		return false
	}
	found := x.follow(e)
	shares := func(other *entry) bool {
		return other != nil && other.State != event.Resolved && other.self != e.self && x.follow(other).root == found.root
	}
	return shares(found.via) || slices.ContainsFunc(x.blaming[e.self], shares) || slices.ContainsFunc(x.blaming[e.target], shares)
}

// Dependants returns the other incidents whose root may change with this one. Ask before and after a Put.
func (x *Index) Dependants(id string) (ids []string) {
	e := x.byID[id]
	if e == nil {
		return nil
	}
	found, seen := []*entry{e}, map[*entry]bool{e: true}
	take := func(entries []*entry) {
		for _, other := range entries {
			if !seen[other] {
				seen[other], found, ids = true, append(found, other), append(ids, other.ID)
			}
		}
	}
	if e.suspects {
		take(x.undecided(e))
	}
	for i := 0; i < len(found); i++ { //nolint:intrange // The list grows meanwhile.
		take(x.blaming[found[i].self])
	}
	return ids
}

// undecided returns those that suspect the same root as an entry, unless two of them confirm it without that one.
func (x *Index) undecided(e *entry) []*entry {
	peers := x.blaming[e.target]
	var first *entry
	for _, peer := range peers {
		switch {
		case peer == e || peer.State == event.Resolved || e.target.Kind == event.KindZone:
		case first == nil:
			first = peer
		case peer.self != first.self:
			return nil
		}
	}
	return peers
}
