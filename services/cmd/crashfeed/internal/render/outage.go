package render

import (
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// maxDepth is how far a chain is indented. Further links stay at that depth.
const maxDepth = 8

// SeverityColour is for what is still failing.
func SeverityColour(s event.Severity) Colour {
	return map[event.Severity]Colour{event.Critical: Red, event.Warning: Yellow}[s]
}

// OutageColour is none once it has ended, since its members may have ended without recovering.
func OutageColour(o client.Outage) Colour {
	if o.State != event.Open {
		return ""
	}
	return SeverityColour(o.Severity)
}

// Outage says who fails because of what, lists every member below the one that it blames, and says what to do.
func Outage(p *Printer, o client.Outage) {
	p.Heading(o.Title)
	p.Line(Cell{Text: o.Why})
	p.Heading("Outage " + o.ID)
	fields := []Field{{"Root", o.Root.String()}, {"State", string(o.State) + ", " + string(o.Severity)}, {"Opened", Time(o.OpenedAt)}}
	if o.State == event.Resolved {
		fields = append(fields, Field{"Resolved", Time(o.ResolvedAt)})
	}
	p.Fields(append(fields, Field{"Ack", Ack(o.Ack)})...)
	oneCluster := !slices.ContainsFunc(o.Members, func(m client.OutageMember) bool { return m.Cluster != o.Members[0].Cluster })
	links := chain(o.Members)
	Section(p, "Members, each below the one that it needs", links, []Column[link]{
		{Title: "WORKLOAD", Text: func(l link) string {
			return strings.Repeat("› ", min(l.depth, maxDepth)) + event.About{Namespace: l.Namespace, Workload: l.Workload}.Path()
		}},
		{Title: "CLUSTER", Text: func(l link) string { return l.Cluster }, Hidden: oneCluster && !p.Wide},
		{Title: "REASON", Text: func(l link) string { return OrNone(string(l.Reason)) }},
		{Title: "CAUSE", Text: func(l link) string { return string(l.Cause) }},
		{Title: "STATE", Text: func(l link) string { return string(l.State) }},
		AckColumn(links, func(l link) *client.Ack { return l.Ack }),
		{Title: "INCIDENT", Text: func(l link) string { return l.IncidentID }},
	})
	Section(p, "Next", o.Commands, []Column[string]{{Text: func(command string) string { return command }}})
}

// link is a member with its distance from the root.
type link struct {
	client.OutageMember
	depth int
}

// chain orders the members from the root outwards, each followed by those that blame it.
func chain(members []client.OutageMember) []link {
	blaming := map[string][]client.OutageMember{}
	for _, m := range members {
		blaming[m.Via] = append(blaming[m.Via], m)
	}
	var links []link
	var add func(via string, depth int)
	add = func(via string, depth int) {
		next := blaming[via]
		delete(blaming, via)
		for _, m := range next {
			links = append(links, link{m, depth})
			add(m.IncidentID, depth+1)
		}
	}
	add("", 0)
	return links
}
