package message

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	maxCountedNamespaces = 5
	// maxExplained is the most failing workloads whose summaries a digest gives.
	maxExplained = 10
)

// state is how a digest files an event, the most pressing first.
type state int

const (
	downAgain state = iota
	failing
	alreadyFailing
	crashed
	recovered
	unwatched
	ended
)

func (s state) String() string {
	return [...]string{
		"with no ready pod again", "failing", "already failing", "crashed", "recovered", "no longer watched", "ended without recovering",
	}[s]
}

// groupKey is what the workloads on one line of a digest share.
type groupKey struct {
	state   state
	cluster string
	cause   event.Cause
	// verdict is the diagnosis in short, if there is one.
	verdict string
}

type group struct {
	groupKey
	names    []string
	severity event.Severity
}

// Digest words many events as one message within the limit. Its title counts every incident once, in its latest
// state, and every crash. Below, each is named while there is room, and otherwise counted.
func Digest(events []event.Event, l Limit) Message {
	groups := groupEvents(events)
	m := Message{Title: l.shorten(text.Line(digestTitle(groups)), maxTitleBytes, l.Size/4)}
	m.Recovered = !slices.ContainsFunc(groups, func(g *group) bool { return g.state != recovered })
	most := 0
	for _, g := range groups {
		most = max(most, len(g.names))
		if g.state < recovered && g.severity.Rank() >= m.Severity.Rank() {
			m.Severity = cmp.Or(g.severity, event.Warning)
		}
	}
	overflows := func(lines []string) bool {
		size := l.cost(m.Title)
		for _, line := range lines {
			size += l.cost(line)
		}
		return size > l.Size
	}
	if m.Lines = digestLines(groups, len(groups), most); !overflows(m.Lines) {
		if explained := slices.Concat(m.Lines, summaries(events)); !overflows(explained) {
			m.Lines = explained
		}
		return m
	}
	shown := largest(len(groups), func(n int) bool { return overflows(digestLines(groups, n, 1)) })
	named := 1 + largest(most, func(n int) bool { return overflows(digestLines(groups, shown, 1+n)) })
	m.Lines = digestLines(groups, shown, named)
	return m
}

// Shared words the one page for several open incidents. It is their digest, with names in the title too, as a pager
// may show nothing else.
func Shared(open []event.Event, l Limit) Message {
	m := Digest(open, l.Less(strings.Repeat(" ", maxTitleBytes)))
	var names []string
	for _, e := range latest(open) {
		names = append(names, subject(e.About()))
	}
	m.Title = text.Cut(text.Line(m.Title+": "+list(names)), maxTitleBytes)
	return m
}

// summaries says why each workload fails, if they are few: for most, the digest is their only announcement.
func summaries(events []event.Event) []string {
	var lines []string
	for _, e := range latest(events) {
		if e.Incident != nil && e.Type != event.TypeResolved && e.Incident.Summary != "" {
			why := e.Incident.Summary
			if d := e.Incident.Diagnosis; d != nil {
				why = cmp.Or(d.Summary, why)
			}
			lines = append(lines, text.Cut(text.Line(subject(e.About())+": "+sentence(why)), maxTitleBytes))
		}
		if len(lines) > maxExplained {
			return nil
		}
	}
	return lines
}

func groupEvents(events []event.Event) []*group {
	groups := map[groupKey]*group{}
	for _, e := range latest(events) {
		about := e.About()
		state, severity := classify(e)
		if e.Incident != nil {
			about.Cause = e.Incident.LatestCause()
		}
		key := groupKey{state: state, cluster: about.Cluster, cause: about.Cause}
		if e.Incident != nil {
			key.verdict = verdict(about, e.Incident.Diagnosis)
		}
		if groups[key] == nil {
			groups[key] = &group{groupKey: key}
		}
		g := groups[key]
		g.names = append(g.names, text.Line(subject(about)))
		if severity.Rank() > g.severity.Rank() {
			g.severity = severity
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *group) int {
		return cmp.Or(
			cmp.Compare(a.state, b.state), cmp.Compare(b.severity.Rank(), a.severity.Rank()),
			cmp.Compare(len(b.names), len(a.names)), cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.cause, b.cause),
			cmp.Compare(a.verdict, b.verdict),
		)
	})
}

// latest keeps every crash and each incident's highest version, sorted by workload.
func latest(events []event.Event) []event.Event {
	var kept []event.Event
	position := map[string]int{}
	for _, e := range events {
		i, seen := position[e.IncidentID()]
		switch {
		case e.Incident == nil:
			kept = append(kept, e)
		case !seen:
			position[e.Incident.ID] = len(kept)
			kept = append(kept, e)
		case e.Incident.Version >= kept[i].Incident.Version:
			kept[i] = e
		}
	}
	slices.SortStableFunc(kept, func(a, b event.Event) int { return cmp.Compare(a.About().Path(), b.About().Path()) })
	return kept
}

func classify(e event.Event) (state, event.Severity) {
	switch {
	case e.Crash != nil:
		return crashed, e.Crash.Severity
	case e.Type == event.TypeResolved && e.Incident.Resolution == event.Recovered:
		return recovered, ""
	case e.Type == event.TypeResolved && e.Incident.Resolution == event.Unwatched:
		return unwatched, ""
	case e.Type == event.TypeResolved:
		return ended, ""
	case isDownAgain(e.Incident):
		return downAgain, e.Incident.Severity
	case e.Incident.Preexisting:
		return alreadyFailing, e.Incident.Severity
	}
	return failing, e.Incident.Severity
}

func digestTitle(groups []*group) string {
	var totals [ended + 1]int
	clusters := map[string]bool{}
	for _, g := range groups {
		totals[g.state] += len(g.names)
		clusters[g.cluster] = true
	}
	var parts []string
	for s, n := range totals {
		switch {
		case n == 0:
		case state(s) == crashed:
			parts = append(parts, count(n, "crash", "crashes"))
		default:
			parts = append(parts, count(n, "workload", "workloads")+" "+state(s).String())
		}
	}
	where := count(len(clusters), "cluster", "clusters")
	if len(clusters) == 1 {
		where = groups[0].cluster
	}
	return strings.Join(parts, ", ") + separator + where
}

// digestLines gives the first shown groups lines of their own, each with up to named workloads.
func digestLines(groups []*group, shown, named int) []string {
	manyClusters := slices.ContainsFunc(groups, func(g *group) bool { return g.cluster != groups[0].cluster })
	var lines []string
	complete := shown == len(groups)
	for _, g := range groups[:shown] {
		heading := joinSet(", ", g.verdict, string(g.cause), g.state.String())
		if manyClusters {
			heading += " in " + g.cluster
		}
		heading = text.Cut(text.Line(heading), maxTitleBytes)
		items := slices.Clone(g.names[:min(named, len(g.names))])
		if rest := g.names[len(items):]; len(rest) > 0 {
			items, complete = append(items, countByNamespace(rest)...), false
		}
		lines = append(lines, wrap(fmt.Sprintf("%s (%d): ", heading, len(g.names)), items)...)
	}
	others := 0
	for _, g := range groups[shown:] {
		others += len(g.names)
	}
	if others > 0 {
		lines = append(lines, fmt.Sprintf("And %d more.", others))
	}
	if !complete {
		command := "crashfeed incidents -A"
		if groups[len(groups)-1].state >= recovered {
			command += " --state all"
		}
		lines = append(lines, "To list them all: "+command)
	}
	return lines
}

// countByNamespace accounts for workloads that there is no room to name, the worst-hit namespaces first.
func countByNamespace(names []string) []string {
	counts := map[string]int{}
	for _, name := range names {
		if namespace, _, ok := strings.Cut(name, "/"); ok {
			counts[namespace]++
		}
	}
	namespaces := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	var items []string
	elsewhere := len(names)
	for _, namespace := range namespaces[:min(len(namespaces), maxCountedNamespaces)] {
		items = append(items, fmt.Sprintf("%d more in %s", counts[namespace], namespace))
		elsewhere -= counts[namespace]
	}
	if elsewhere > 0 {
		items = append(items, fmt.Sprintf("%d more elsewhere", elsewhere))
	}
	return items
}

// wrap lists the items after the heading, on as many lines as they need.
func wrap(heading string, items []string) []string {
	var lines []string
	line := heading
	for i, item := range items {
		item = text.Cut(item, maxTitleBytes)
		switch {
		case i == 0:
			line += item
		case len(line)+len(item)+len(", ,") > maxLineBytes:
			lines, line = append(lines, line+","), item
		default:
			line += ", " + item
		}
	}
	return append(lines, line)
}
