package message

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

// outageMessage words a page that several incidents share. The news's event is that of the member which says most of the root.
func outageMessage(news News) Message {
	o, lead := news.Outage, news.Event.Incident
	if len(o.Members) == 0 {
		return Message{
			Title: "Superseded: " + headline(lead.About),
			Lines: []string{"The workloads of this message may still be failing. They have messages of their own now."},
		}
	}
	where := lead.Cluster
	if slices.ContainsFunc(o.Members, func(m outage.Member) bool { return m.Cluster != lead.Cluster }) {
		where = ""
	}
	why := joinSet(": ", reasonOf(lead), o.Why())
	if news.Event.Type == event.TypeResolved {
		m := Message{Title: joinSet(separator, o.Title(), where), Lines: []string{why, o.Spread()}}
		m.Recovered = !slices.ContainsFunc(o.Members, func(m outage.Member) bool { return m.Resolution != event.Recovered })
		if m.Recovered {
			m.Title = "Recovered" + after(o.OpenedAt(), o.ResolvedAt()) + ": " + m.Title
		} else {
			m.Title = "Ended" + after(o.OpenedAt(), o.ResolvedAt()) + ": " + m.Title
			m.Lines = append(m.Lines, "Not all of them have recovered: some were removed, or are no longer watched.")
		}
		return m
	}
	commands := o.Commands()
	m := Message{
		Title: joinSet(separator, o.Title(), where, string(lead.Severity)), Severity: cmp.Or(lead.Severity, event.Warning),
		Lines: []string{why, o.Spread()}, Log: logLine(lead.Evidence), Commands: commands[:min(len(commands), maxCommands)],
	}
	switch {
	case !news.RemindAt.IsZero():
		m.Title = "Still failing" + after(o.OpenedAt(), news.RemindAt) + ": " + m.Title
	case news.Escalates:
		m.Title = "Still failing, and worse: " + m.Title
	}
	return m
}

// Census counts an outage's members, and says how to list them. It is empty for a message of one incident.
// No template or limit may drop it, as it is all that a message has of some members.
func Census(o *outage.Outage) string {
	if o == nil || len(o.Members) < 2 {
		return ""
	}
	return fmt.Sprintf("One outage of %d incidents. To list them, with any that join later: crashfeed outages %s", len(o.Members), o.ID())
}
