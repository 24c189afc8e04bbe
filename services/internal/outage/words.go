package outage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// The most that a sentence names. The rest are counted.
const (
	maxNames  = 10
	maxLinks  = 3
	maxFields = 2
)

// Summary is Title, Why and Spread as one paragraph.
func (o *Outage) Summary() string { return sentences(o.Title()+".", o.Why(), o.Spread()) }

// Title is such as "shop/cart and 3 more are down because data/db is". While the outage is open, it counts those that still fail.
func (o *Outage) Title() string {
	victims := o.victims()
	failing := only(victims, Member.open)
	own := o.RootIncident()
	root := o.Root.String()
	if own != nil && o.Root.Namespace != "" {
		root = own.Path()
	}
	switch {
	case len(victims) == 0:
		return root + " failed"
	case own != nil && own.State == event.Open && mended(own):
		return root + " is recovering, after it took down " + o.counted(victims)
	case len(failing) == 0 && o.State() == event.Open:
		return root + " is still failing, after it took down " + o.counted(victims)
	case len(failing) == 0:
		return o.counted(victims) + " failed because of " + root
	}
	are, have := " are", " have"
	if len(failing) == 1 {
		are, have = " is", " has"
	}
	switch {
	case own != nil && mended(own), own == nil && !slices.ContainsFunc(failing, func(m Member) bool { return !mended(m.Incident) }):
		// They may be well too, since no event says when a workload begins to recover.
		return o.counted(failing) + have + " not yet recovered from the outage of " + root
	case own != nil && down(own) && !slices.ContainsFunc(failing, func(m Member) bool { return !down(m.Incident) }):
		return o.counted(failing) + are + " down because " + root + " is"
	}
	return o.counted(failing) + are + " failing because of " + root
}

// Why says what is wrong with the root, and which rollout is to blame for that.
func (o *Outage) Why() string {
	lead := o.Lead()
	d := cmp.Or(lead.Diagnosis, &event.Diagnosis{})
	own := lead == o.RootIncident()
	switch {
	case own && mended(lead):
		return hindsight(o.Root, lead)
	case own && strings.HasPrefix(d.Summary, o.Root.String()+" "):
		return d.Summary
	case own:
		return sentences(o.Root.String()+condition(lead), cmp.Or(d.Summary, lead.Summary), advice(lead))
	case o.Root.Kind == event.KindZone:
		nodes := only(o.Members, func(m Member) bool { return m.Via == "" })
		return fmt.Sprintf("%s lost %d nodes, each within %.0f minutes of another.", o.Root, len(nodes), zoneWindow.Minutes())
	case d.Summary == "" && d.Reason != "":
		return fmt.Sprintf("%s: %s.", o.Root, d.Reason)
	case d.FromLog || d.Culprit != o.Root.Culprit:
		// Such a summary speaks of the one workload.
		return o.namer()(lead) + ": " + cmp.Or(d.Summary, lead.Summary)
	}
	return d.Summary
}

// Spread names the victims: those that blame the root, those that it reached through another, and those whose incident has ended.
func (o *Outage) Spread() string {
	victims := o.victims()
	var ended []Member
	if o.State() == event.Open {
		victims, ended = only(victims, Member.open), only(victims, func(m Member) bool { return !m.open() })
	}
	byID := make(map[string]Member, len(o.Members))
	for _, m := range o.Members {
		byID[m.ID] = m
	}
	var direct, further []Member
	var links []string
	through := map[string][]Member{}
	for _, m := range victims {
		via, indirect := byID[m.Via]
		switch {
		case !indirect || via.IsRoot:
			direct = append(direct, m)
		case through[m.Via] != nil:
			through[m.Via] = append(through[m.Via], m)
		case len(links) < maxLinks:
			links, through[m.Via] = append(links, m.Via), []Member{m}
		default:
			further = append(further, m)
		}
	}
	parts := []string{o.listed(complaint(direct), direct)}
	for _, id := range links {
		parts = append(parts, o.listed("Through "+o.namer()(byID[id].Incident), through[id]))
	}
	return sentences(append(parts, o.listed("Through others", further), o.listed("Ended", ended))...)
}

// complaint says what the direct victims have in common.
func complaint(direct []Member) string {
	address := ""
	for i, m := range direct {
		d := m.Diagnosis
		if d == nil || !m.open() || !slices.Contains([]event.Reason{event.DependencyDown, event.DependencyUnreachable, event.ServiceMisconfigured}, d.Reason) {
			return "Affected"
		}
		if i == 0 && d.Reason != event.ServiceMisconfigured {
			address = d.Detail
		} else if d.Detail != address {
			address = ""
		}
	}
	return "They cannot reach " + cmp.Or(address, "it")
}

// condition follows the root's name, and says how it fares and since when.
func condition(inc *event.Incident) string {
	since := rollout(inc)
	switch isDown := down(inc) && inc.Namespace != ""; {
	case isDown && since != "":
		return " has no ready pod since " + since + "."
	case isDown:
		return " has no ready pod."
	case since != "":
		return " began to fail after " + since + "."
	}
	return ":"
}

// rollout names the rollout that is blamed for an incident, if one is.
func rollout(inc *event.Incident) string {
	change := inc.Evidence.Change
	if change == nil || change.Undo == "" && !change.OnlyNewRevisionFailing {
		return ""
	}
	return described(change)
}

// hindsight is for a root that no longer fails. It leaves out the diagnosis's summary, which says what to do about it.
func hindsight(root Root, inc *event.Incident) string {
	failed := root.String() + " failed"
	if inc.Diagnosis != nil {
		failed += " with " + string(inc.Diagnosis.Reason)
	}
	if change := inc.Evidence.Change; change != nil && !change.At.After(inc.OpenedAt) {
		failed += " after " + described(change)
	}
	return sentences(failed+".", inc.Summary)
}

func described(change *event.Change) string {
	var changed []string
	for _, f := range change.Fields[:min(len(change.Fields), maxFields)] {
		if f.From != "" && f.To != "" {
			changed = append(changed, fmt.Sprintf("%s from %s to %s", f.Field, f.From, f.To))
		} else {
			changed = append(changed, f.Field)
		}
	}
	if len(change.Fields) > maxFields {
		changed = append(changed, fmt.Sprint(len(change.Fields)-maxFields, " more"))
	}
	if len(changed) == 0 {
		return "the rollout of revision " + change.Revision
	}
	return "revision " + change.Revision + " changed its " + strings.Join(changed, " and ")
}

// advice says how to take a rollout back where no command can, as under Argo CD.
func advice(inc *event.Incident) string {
	if change := inc.Evidence.Change; change != nil {
		return change.Advice
	}
	return ""
}

func mended(inc *event.Incident) bool {
	return inc.State == event.Resolved || !inc.RecoveringSince.IsZero()
}

func down(inc *event.Incident) bool { return inc.State == event.Open && inc.Pods.Ready == 0 }

// victims returns the latest incident of each workload other than the root.
func (o *Outage) victims() []Member {
	var victims []Member
	place := make(map[Root]int, len(o.Members))
	for _, m := range o.Members {
		self := itself(m.Incident)
		switch i, seen := place[self]; {
		case m.IsRoot:
		case !seen:
			place[self], victims = len(victims), append(victims, m)
		case !victims[i].open():
			victims[i] = m
		}
	}
	return victims
}

// namer returns how to name a member, which is with its cluster if they are of several.
func (o *Outage) namer() func(*event.Incident) string {
	if slices.ContainsFunc(o.Members, func(m Member) bool { return m.Cluster != o.Members[0].Cluster }) {
		return func(inc *event.Incident) string { return inc.Path() + " (" + inc.Cluster + ")" }
	}
	return func(inc *event.Incident) string { return inc.Path() }
}

func (o *Outage) counted(members []Member) string {
	first := o.namer()(members[0].Incident)
	if len(members) == 1 {
		return first
	}
	return fmt.Sprintf("%s and %d more", first, len(members)-1)
}

func (o *Outage) listed(heading string, members []Member) string {
	if len(members) == 0 {
		return ""
	}
	name := o.namer()
	var names []string
	for _, m := range members[:min(len(members), maxNames)] {
		names = append(names, name(m.Incident))
	}
	list := strings.Join(names, ", ")
	if len(members) > maxNames {
		list += fmt.Sprintf(" and %d more", len(members)-maxNames)
	}
	return heading + ": " + list + "."
}

func sentences(parts ...string) string {
	return strings.Join(only(parts, func(s string) bool { return s != "" }), " ")
}
