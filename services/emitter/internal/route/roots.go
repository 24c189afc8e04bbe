package route

import (
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

// keepLinks is how long an ended incident that nothing refers to stays in the index. A victim's diagnosis may come late.
const keepLinks = time.Hour

// roots knows the root of every incident, also of those that the sink does not match: a chain may lead through them.
// What the index holds of an incident is never put in a message.
type roots struct {
	outage.Index
	// seenAt is when each incident in the index last changed.
	seenAt map[string]time.Time
	// grewAt is when an outage last gained a member, by that member's cluster.
	grewAt map[string]time.Time
	// whole is true once it has had a complete list of the open incidents. Until then, one that it lacks may be open.
	whole bool
}

// blame is what of a diagnosis decides the root.
type blame struct {
	reason  event.Reason
	culprit event.Culprit
	detail  string
}

func blameOf(d *event.Diagnosis) blame {
	if d == nil {
		return blame{}
	}
	return blame{d.Reason, d.Culprit, d.Detail}
}

// bare returns what grouping needs of an incident, and enough to name it.
func bare(in *event.Incident) *event.Incident {
	return &event.Incident{
		About: event.About{Cluster: in.Cluster, Source: in.Source, Namespace: in.Namespace, Workload: in.Workload, Cause: in.Cause},
		ID:    in.ID, Version: in.Version, State: in.State, Severity: in.Severity, CausedBy: in.CausedBy, Diagnosis: in.Diagnosis,
		OpenedAt: in.OpenedAt, ResolvedAt: in.ResolvedAt, Resolution: in.Resolution,
	}
}

// learn enters an incident that was published at that time. It returns the others whose root may have changed.
func (x *roots) learn(in *event.Incident, at time.Time) (dependants []string) {
	old := x.Get(in.ID)
	// A resolve that was inferred may be wrong, and has the version of the next real event.
	if old != nil && (old.Version > in.Version || old.Version == in.Version && old.State == in.State) {
		return nil
	}
	moved := old == nil || blameOf(old.Diagnosis) != blameOf(in.Diagnosis) || old.Cause != in.Cause
	if moved {
		dependants = x.Dependants(in.ID)
	}
	x.Put(bare(in))
	x.seenAt[in.ID] = at
	if !moved {
		return nil
	}
	if in.State != event.Resolved && x.Shared(in.ID) {
		x.grewAt[in.Cluster] = instant.Latest(x.grewAt[in.Cluster], at)
	}
	return append(dependants, x.Dependants(in.ID)...)
}

// Learn tells a router that groups of the open incidents, which the stream may not bring again. It must come before Restore.
func (r *Router) Learn(list Listing) {
	if r.roots == nil {
		return
	}
	r.roots.whole = !list.WholeSince.IsZero()
	for _, item := range list.Open {
		r.roots.learn(item.Event.Incident, item.At)
	}
}

// forgetLinks drops the incidents that no page and no open incident needs. Over says which have ended.
func (r *Router) forgetLinks(over func(in *event.Incident, seenAt time.Time) bool) {
	if r.roots == nil {
		return
	}
	open := func(id string) bool { return r.roots.Get(id).State != event.Resolved }
	for id, seenAt := range r.roots.seenAt {
		in := r.roots.Get(id)
		if len(r.trackers[id]) == 0 && over(in, seenAt) && (open(id) || !slices.ContainsFunc(r.roots.Dependants(id), open)) {
			r.roots.Delete(id)
			delete(r.roots.seenAt, id)
		}
	}
}

// standsApart reports whether an incident may share no page. The view is what its channel sees of it.
// One message cannot speak for pods that blame different things, and a page of old failures would wake nobody for a new one.
func standsApart(whole, view *event.Incident) bool {
	own := outage.OwnRoot(whole).Culprit
	culprit := func(d *event.Diagnosis) event.Culprit {
		if d == nil {
			return own
		}
		return d.Culprit
	}
	differs := func(d *event.Diagnosis) bool {
		return culprit(d) != culprit(whole.Diagnosis) || len(view.Parts) < len(whole.Parts) && blameOf(d) != blameOf(whole.Diagnosis)
	}
	return whole.Preexisting || differs(view.Diagnosis) || slices.ContainsFunc(view.Parts, func(p event.Part) bool { return differs(p.Diagnosis) })
}

// findRoot returns the root under which an incident may share a page, or zero. It notes the first link of a longer chain.
func (r *Router) findRoot(t *tracker) outage.Root {
	root, known := r.roots.Root(t.ID)
	through := ""
	if via := r.roots.Via(t.ID); via != nil && outage.OwnRoot(via) != root {
		through = outage.OwnRoot(via).String()
	} else if page := t.page(); page != nil && root.String() == t.Through && r.roots.Own(root) == nil {
		// That link's incident ended before this router began.
		root, through = page.Fold.Root.root(), t.Through
	}
	t.Through, t.changed = through, t.changed || through != t.Through && t.page() != nil && t.open()
	if !known || t.Apart || t.Left || root == t.Outlived.root() {
		return outage.Root{}
	}
	return root
}

// reroot looks up the roots of those incidents again, and moves what has to move.
func (r *Router) reroot(ids []string) {
	pages := map[*tracker]struct{}{}
	var moved []*tracker
	for _, id := range ids {
		for _, t := range r.trackers[id] {
			root := r.findRoot(t)
			if root == t.root {
				continue
			}
			t.root, moved = root, append(moved, t)
			if page := t.page(); page != nil {
				pages[page] = struct{}{}
			}
		}
	}
	for _, page := range slices.SortedFunc(maps.Keys(pages), byAge) {
		if root, agreed := page.agreedRoot(); agreed && root != page.Fold.Root.root() {
			r.movePage(page, root)
		}
	}
	slices.SortFunc(moved, byAge)
	for _, t := range moved {
		r.reviewSoon(t)
	}
	r.leave(slices.DeleteFunc(moved, func(t *tracker) bool { return t.host == nil || !t.astray() })...)
}

// agreedRoot returns the root that a page follows its members to, which is when the root has been found further on.
// One member that changes its mind does not take the page along: the others would lose theirs.
func (t *tracker) agreedRoot() (root outage.Root, agreed bool) {
	if t.alone() {
		return t.root, true
	}
	first := true
	for member, mark := range t.fold.members {
		switch {
		case mark.ended:
		case first:
			root, first = member.root, false
		case member.root != root:
			return root, false
		}
	}
	if root == (outage.Root{}) || t.fold.open > 1 {
		return root, root != outage.Root{}
	}
	for member, mark := range t.fold.members {
		if mark.ended && member.root == root {
			return root, true
		}
	}
	return root, false
}

// rootLabel names an incident's root for a sink that groups by itself. It is empty if that is not known, or not for the sink to know.
func (r *Router) rootLabel(t *tracker, view *event.Incident) string {
	if r.roots == nil || r.folds || t.Apart && !view.Preexisting {
		return ""
	}
	root, _ := r.roots.Root(t.ID)
	// The index has the latest diagnosis of the whole incident. That may be newer than the view's, or another tenant's.
	last := r.roots.Get(t.ID)
	if last == nil || blameOf(last.Diagnosis) != blameOf(view.Diagnosis) && !r.sees(last) {
		return ""
	}
	for via := r.roots.Via(last.ID); via != nil; via = r.roots.Via(via.ID) {
		if !r.sees(via) {
			// The chain goes on in an incident that the sink does not get.
			root = outage.OwnRoot(via)
			break
		}
		last = via
	}
	fromLog := last.Diagnosis != nil && last.Diagnosis.FromLog
	switch {
	case view.Diagnosis == nil && view.CausedBy == nil && !r.roots.Shared(t.ID), fromLog && !root.IsObject() && r.sink.HidesLogs():
		return ""
	case root.Qualifier != "":
		return root.String() + " (" + root.Qualifier + ")"
	}
	return root.String()
}

// sees reports whether the sink gets an incident with the diagnosis that the index has.
func (r *Router) sees(in *event.Incident) bool {
	return slices.ContainsFunc(r.trackers[in.ID], func(t *tracker) bool {
		if t.Latest == nil || t.Apart && !t.Latest.Incident.Preexisting {
			return false
		}
		view, unrouted := r.filter.Select(*t.Latest)
		return unrouted == "" && blameOf(view.Incident.Diagnosis) == blameOf(in.Diagnosis)
	})
}
