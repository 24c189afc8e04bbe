package outage

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// zoneWindow is the longest time between the losses of two nodes that are blamed on their zone.
const zoneWindow = 5 * time.Minute

// Index holds incidents and answers for one at a time, without looking at those that have nothing to do with it.
// Its zero value is empty. It is not safe for concurrent use, not even for reading.
type Index struct {
	byID map[string]*entry
	// Each list has the earliest first. own lists a workload's incidents, and blaming those that blame or suspect a root.
	own, blaming lists
	// found remembers each entry's answer until the next change.
	found map[*entry]finding
}

// entry is an incident with what grouping needs of it.
type entry struct {
	*event.Incident
	self Root
	// target is what it blames or suspects, which may be self.
	target   Root
	suspects bool
	// It lasts from start up to end, in milliseconds.
	start, end int64
	// lost is when a node that suspects its zone was lost, and else start. It orders a zone's list.
	lost int64
	// These sum up the entries that suspect the same, up to this one: which ends last, and which began the latest series of lost nodes.
	longest, firstLost *entry
}

// finding is where an entry's blame leads. Via is the next incident on the way, if there is one.
type finding struct {
	root Root
	via  *entry
	// onPath is true while the walk that reached the entry goes on. To come to it again is to have gone round a cycle.
	onPath bool
}

type lists map[Root][]*entry

func byOpening(a, b *event.Incident) int {
	return cmp.Or(a.OpenedAt.Compare(b.OpenedAt), cmp.Compare(a.ID, b.ID))
}

func earlier(a, b *entry) int { return byOpening(a.Incident, b.Incident) }

func (e *entry) overlaps(other *entry) bool { return e.start < other.end && other.start < e.end }

func (l lists) position(key Root, e *entry) int {
	order := earlier
	if key.Kind == event.KindZone {
		order = func(a, b *entry) int { return cmp.Or(cmp.Compare(a.lost, b.lost), earlier(a, b)) }
	}
	i, _ := slices.BinarySearchFunc(l[key], e, order)
	return i
}

func (l lists) add(key Root, e *entry) { l[key] = slices.Insert(l[key], l.position(key, e), e) }

func (l lists) remove(key Root, e *entry) {
	i := l.position(key, e)
	if l[key] = slices.Delete(l[key], i, i+1); len(l[key]) == 0 {
		delete(l, key)
	}
}

// Put adds an incident, or replaces a version of it that is not later. The caller must not change it afterwards.
func (x *Index) Put(inc *event.Incident) {
	if old := x.byID[inc.ID]; old != nil && old.Version > inc.Version {
		return
	}
	x.Delete(inc.ID)
	if x.byID == nil {
		x.byID, x.own, x.blaming = map[string]*entry{}, lists{}, lists{}
	}
	e := &entry{Incident: inc, self: itself(inc), target: blamed(inc), start: inc.OpenedAt.UnixMilli(), end: math.MaxInt64}
	if inc.State == event.Resolved {
		e.end = max(inc.ResolvedAt.UnixMilli(), e.start+1)
	}
	if root, ok := suspected(inc); ok && e.target == e.self {
		e.target, e.suspects = root, true
	}
	if e.lost = e.start; e.suspects && e.target.Kind == event.KindZone && !inc.Diagnosis.LostAt.IsZero() {
		e.lost = min(e.start, inc.Diagnosis.LostAt.UnixMilli())
	}
	x.byID[inc.ID], x.found = e, nil
	x.own.add(e.self, e)
	x.blaming.add(e.target, e)
	x.sumUp(e)
}

// Delete forgets an incident. One that has ended still links those that blame it to the root, so keep it while they last.
func (x *Index) Delete(id string) {
	if e := x.byID[id]; e != nil {
		delete(x.byID, id)
		x.own.remove(e.self, e)
		x.blaming.remove(e.target, e)
		x.sumUp(e)
		x.found = nil
	}
}

// sumUp renews the sums from the place where an entry came or went, as far as they change.
func (x *Index) sumUp(changed *entry) {
	if !changed.suspects {
		return
	}
	peers := x.blaming[changed.target]
	for i := x.blaming.position(changed.target, changed); i < len(peers); i++ {
		e := peers[i]
		longest, firstLost := e.longest, e.firstLost
		e.longest, e.firstLost = e, e
		if i > 0 && peers[i-1].longest.end > e.end {
			e.longest = peers[i-1].longest
		}
		if i > 0 && lostTogether(peers[i-1], e) {
			e.firstLost = peers[i-1].firstLost
		}
		if e.longest == longest && e.firstLost == firstLost {
			return
		}
	}
}

// Root returns an incident's root, also if no other shares it. It costs the length of the chain, however large the outage.
// It is false if the incident is not in the index.
func (x *Index) Root(id string) (Root, bool) {
	e := x.byID[id]
	if e == nil {
		return Root{}, false
	}
	return x.follow(e).root, true
}

// Of returns the outage that an incident is a member of, or nil. It costs the size of that outage.
func (x *Index) Of(id string) *Outage {
	e := x.byID[id]
	if e == nil {
		return nil
	}
	for _, o := range x.split(x.sharing(x.follow(e).root)) {
		if slices.ContainsFunc(o.Members, func(m Member) bool { return m.ID == id }) {
			return o
		}
	}
	return nil
}

// All returns every outage, the earliest first.
func (x *Index) All() []*Outage {
	byRoot := lists{}
	for _, e := range x.byID {
		root := x.follow(e).root
		byRoot[root] = append(byRoot[root], e)
	}
	var all []*Outage
	for entries := range maps.Values(byRoot) {
		all = append(all, x.split(entries)...)
	}
	slices.SortFunc(all, func(a, b *Outage) int { return byOpening(a.Members[0].Incident, b.Members[0].Incident) })
	return all
}

// sharing returns the entries with that root. It walks the chains backwards, from the root to its victims.
func (x *Index) sharing(root Root) []*entry {
	var found []*entry
	taken, visited := map[*entry]bool{}, map[Root]bool{}
	take := func(entries []*entry) {
		for _, e := range entries {
			if !taken[e] && x.follow(e).root == root {
				taken[e], found = true, append(found, e)
			}
		}
	}
	target := root
	if root.Kind == event.KindZone {
		target.Qualifier = ""
	}
	take(x.own[root])
	take(x.blaming[target])
	for i := 0; i < len(found); i++ { //nolint:intrange // The list grows meanwhile.
		if self := found[i].self; len(x.blaming[self]) > 0 && !visited[self] {
			visited[self] = true
			take(x.blaming[self])
		}
	}
	return found
}

// split cuts the entries of one root into outages, wherever there was a moment at which none of them was open.
func (x *Index) split(entries []*entry) []*Outage {
	slices.SortFunc(entries, earlier)
	var outages []*Outage
	for len(entries) > 1 {
		n, end, several := 1, entries[0].end, false
		for ; n < len(entries) && entries[n].start < end; n++ {
			end, several = max(end, entries[n].end), several || entries[n].self != entries[0].self
		}
		if several {
			outages = append(outages, x.outageOf(entries[:n]))
		}
		entries = entries[n:]
	}
	return outages
}

func (x *Index) outageOf(entries []*entry) *Outage {
	o := &Outage{Root: x.follow(entries[0]).root, Members: make([]Member, len(entries))}
	for i, e := range entries {
		o.Members[i] = Member{Incident: e.Incident, IsRoot: e.self == o.Root}
		if via := x.follow(e).via; via != nil {
			o.Members[i].Via = via.ID
		}
	}
	return o
}
