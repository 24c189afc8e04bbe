package chaos

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// firstPageWithin is well below groupWait, so that a page which was held back shows, and well above any delay of a busy machine.
const firstPageWithin = 20 * time.Second

var workloadName = regexp.MustCompile(`[a-z0-9-]+/app[0-9-]*`)

// named returns the workloads that a page names. No more share a dependency than a message has room for.
func named(page harness.Told) []string {
	text, _, _ := strings.Cut(page.Text, "\nNext: ")
	return slices.Compact(slices.Sorted(slices.Values(workloadName.FindAllString(text, -1))))
}

// blames returns the dependency that an incident blames, if any.
func blames(in *event.Incident) string {
	if in.Diagnosis == nil || in.Diagnosis.Culprit.Kind != event.KindEndpoint {
		return ""
	}
	return in.Diagnosis.Culprit.Name
}

// versions holds an incident's events in the stream.
type versions []harness.Published

func (vs versions) last() harness.Published { return vs[len(vs)-1] }

func (v *verdict) checkPages() {
	byID, byWorkload := map[string]versions{}, map[string][]versions{}
	for _, message := range v.got.stream {
		if in := message.Event.Incident; in != nil && in.Namespace != "" {
			byID[in.ID] = append(byID[in.ID], message)
		}
	}
	for _, vs := range byID {
		path := vs[0].Event.Incident.Path()
		byWorkload[path] = append(byWorkload[path], vs)
		v.checkPaged(vs)
	}
	dependency := map[string]string{}
	for _, w := range v.did.workloads {
		dependency[w.namespace+"/"+w.name] = w.dependency
	}
	open := map[string]harness.Told{}
	for _, page := range v.got.pager {
		if page.Ends {
			v.checkEnd(open[page.Key], page.At, byWorkload)
			delete(open, page.Key)
			continue
		}
		names := slices.DeleteFunc(named(page), func(name string) bool { return byWorkload[name] == nil })
		if open[page.Key] = page; page.Starts {
			v.counts.pages++
		}
		if len(names) > 1 {
			v.counts.outageTriggers++
			if slices.ContainsFunc(names, func(name string) bool { return dependency[name] == "" || dependency[name] != dependency[names[0]] }) {
				v.violate(neverMerged, "the page %s names %s", page.Key, names)
			}
		}
	}
	for key := range open {
		v.pending(pagesEnd, "the page %s is open", key)
	}
}

// checkPaged holds one incident against the pages.
func (v *verdict) checkPaged(vs versions) {
	opened, path := vs[0], vs[0].Event.Incident.Path()
	if !slices.ContainsFunc(vs, func(m harness.Published) bool {
		return m.Event.Type != event.TypeResolved && m.Event.Incident.Severity != event.Info
	}) {
		return
	}
	pagedSince := func(at time.Time, alone bool) bool {
		return slices.ContainsFunc(v.got.pager, func(page harness.Told) bool {
			since := !page.At.Before(at) || v.disturbed(span{page.At, at})
			return since && slices.Contains(named(page), path) && (!alone || !strings.Contains(page.Text, "One outage of"))
		})
	}
	if !pagedSince(opened.At, false) {
		v.pending(allPaged, "%s of %s is on no page", opened.Event.IncidentID(), path)
	}
	for i, m := range vs {
		in := m.Event.Incident
		if i > 0 && m.Event.Type == event.TypeUpdated && blames(in) == "" && blames(vs[i-1].Event.Incident) != "" &&
			!slices.ContainsFunc(vs[i:], func(later harness.Published) bool { return blames(later.Event.Incident) != "" }) && !pagedSince(m.At, true) {
			v.pending(leaversPaged, "%s no longer blames its dependency since %s, and has no page of its own", path, m.At.Format(clock))
		}
	}
	due := opened.At.Add(firstPageWithin)
	if root := blames(opened.Event.Incident); root != "" && opened.Event.Incident.Severity != event.Info && !v.disturbed(span{opened.At, due}) &&
		!slices.ContainsFunc(v.got.pager, func(page harness.Told) bool { return page.At.Before(due) && strings.Contains(page.Text, root) }) {
		v.pending(firstPageSoon, "%s blamed %s at %s, and no page did in time", path, root, opened.At.Format(clock))
	}
}

// checkEnd makes sure that each workload on a page had an incident which ended, or came to blame something else, before the page did.
func (v *verdict) checkEnd(page harness.Told, end time.Time, byWorkload map[string][]versions) {
	for _, name := range named(page) {
		over := slices.ContainsFunc(byWorkload[name], func(vs versions) bool {
			changed := slices.ContainsFunc(vs, func(m harness.Published) bool { return blames(m.Event.Incident) != blames(vs.last().Event.Incident) })
			return changed || vs.last().Event.Type == event.TypeResolved && (!vs.last().At.After(end) || v.disturbed(span{end, vs.last().At}))
		})
		if byWorkload[name] != nil && !over {
			v.violate(pagesEnd, "the page %s ended at %s, while %s was failing", page.Key, end.Format(clock), name)
		}
	}
}

// disturbed reports whether a fault that can hold up or redate an event touched that time.
func (v *verdict) disturbed(s span) bool {
	return slices.ContainsFunc(v.did.faults, func(f injected) bool {
		holdsUp := slices.ContainsFunc(f.breaks, func(p part) bool { return p != watchers && p != classifiers && p != apis })
		return holdsUp && f.from.Before(s.to) && f.to.Add(electionTime).After(s.from)
	})
}
