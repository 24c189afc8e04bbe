// Package fit cuts an event down to a size that a server takes.
package fit

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/pack"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// MaxBytes is the most that an encoded event takes. NATS refuses a message of four times that by default.
const MaxBytes = 256 << 10

const (
	// maxExpansion is more than JSON takes for each packed byte: an escape takes six, and a field's name about as many.
	maxExpansion = 8
	// maxName holds any name that Kubernetes allows.
	maxName = 256
	// maxListed bounds the causes of an oversized event, and the failures that each name a cause or a container.
	maxListed = 100
)

// allowance is how much of each thing an event keeps. Sizes are in encoded bytes.
// Beyond list, it keeps up to pairs failures that each name a new cause or container.
type allowance struct{ log, text, labels, list, pairs int }

// allowances are tried in turn. The last leaves any event with one part well within MaxBytes.
var allowances = []allowance{
	{log: 48 << 10, text: 8 << 10, labels: 8 << 10, list: 250, pairs: maxListed},
	{log: 8 << 10, text: 1 << 10, labels: 4 << 10, list: 50, pairs: maxListed},
	{log: 2 << 10, text: 512, labels: 2 << 10, list: 10, pairs: maxListed},
	{log: 512, text: 256, labels: 1 << 10, list: 3, pairs: maxListed},
	{log: 128, text: 128, labels: 512, list: 1, pairs: maxListed},
}

// bare is the last resort, for a server that takes only a few KiB.
var bare = allowance{text: 96, labels: 128, pairs: 1}

// Event returns the event as it is if it is encoded in at most maxBytes, and else a copy with less of its labels, text and
// lists. Any event can be made to fit MaxBytes, and one with ordinary names about 1 KiB.
func Event(ev event.Event, maxBytes int) event.Event {
	if fits(ev, maxBytes) {
		return ev
	}
	var small event.Event
	for _, a := range allowances {
		if small = a.event(ev); fits(small, maxBytes) {
			return small
		}
	}
	for inc := small.Incident; inc != nil && len(inc.Parts) > 1; inc = small.Incident {
		// The newest parts are the ones that have not been published before.
		if small.Incident = inc.Of(inc.Parts[(len(inc.Parts)+3)/4:]); fits(small, maxBytes) {
			return small
		}
	}
	return bare.event(small)
}

func fits(ev event.Event, maxBytes int) bool {
	if size, err := pack.Size(&ev); err == nil && size <= maxBytes/maxExpansion {
		return true
	}
	encoded, err := ev.MarshalJSON()
	return err != nil || len(encoded) <= maxBytes
}

func encodedSize(s string) int {
	encoded, _ := json.Marshal(s) // Any string can be encoded.
	return len(encoded) - len(`""`)
}

// within shortens text, by the given means, until it is encoded in at most limit bytes.
func within(s string, limit int, shorten func(string, int) string) string {
	for s = shorten(s, limit); encodedSize(s) > limit; {
		s = shorten(s, len(s)*limit/encodedSize(s))
	}
	return s
}

func cutTo[T ~string](limit int, texts ...*T) {
	for _, s := range texts {
		*s = T(within(string(*s), limit, text.Cut))
	}
}

// shortened copies the first items of a list, and has each cut.
func shortened[T any](list []T, limit int, cut func(*T)) []T {
	list = slices.Clone(list[:min(len(list), limit)])
	for i := range list {
		cut(&list[i])
	}
	return list
}

func cutName[T ~string](s *T) { cutTo(maxName, s) }

func cutRef(r *event.Ref) { cutTo(maxName, &r.APIVersion, &r.Kind, &r.Name, &r.UID) }

func (a allowance) event(ev event.Event) event.Event {
	cutName(&ev.ID)
	if ev.Crash != nil {
		c := *ev.Crash
		a.about(&c.About)
		cutTo(maxName, &c.Pod, &c.PodUID, &c.Revision, &c.Node, &c.Container, &c.ContainerID, &c.Signal, &c.Reason, &c.IncidentID)
		cutTo(a.text, &c.Image, &c.LogLine)
		cutName(&c.Severity)
		ev.Crash = &c
	}
	if ev.Incident != nil {
		inc := *ev.Incident
		parts := shortened(incident.PartsOf(&inc), len(inc.Parts)+1, a.part)
		a.about(&inc.About)
		cutName(&inc.ID)
		cutName(&inc.State)
		cutName(&inc.Severity)
		cutName(&inc.Resolution)
		inc.Causes = shortened(inc.Causes, maxListed, cutName)
		inc.Affected = shortened(inc.Affected, a.list, func(s *string) { cutTo(2*maxName, s) })
		if inc.CausedBy != nil {
			inc.CausedBy = new(*inc.CausedBy)
			cutRef(inc.CausedBy)
		}
		ev.Incident = inc.Of(parts)
	}
	return ev
}

func (a allowance) about(about *event.About) {
	cutTo(maxName, &about.Cluster, &about.Source, &about.Namespace)
	cutRef(&about.Workload)
	cutName(&about.Cause)
	cutTo(a.text, &about.Summary)
	about.Owners, about.Labels = shortened(about.Owners, min(a.list, 10), cutRef), a.fewerLabels(about.Labels)
}

func (a allowance) part(pt *event.Part) {
	pt.Labels, pt.Causes = a.fewerLabels(pt.Labels), shortened(pt.Causes, maxListed, cutName)
	cutTo(maxName, &pt.Cause, &pt.Latest.Cause)
	cutTo(maxName, &pt.Latest.Pod, &pt.Latest.Container)
	cutTo(a.text, &pt.Summary)
	pt.Examples = shortened(pt.Examples, min(a.list, incident.MaxExamples), cutName)
	pt.Notes = shortened(pt.Notes[max(len(pt.Notes)-a.list, 0):], a.list, func(n *event.Note) { cutTo(a.text, &n.Text) })

	// Mutes and filters go by the causes and containers of the failures, so the first of each pair stays.
	var kept []event.Failure
	for _, f := range pt.Failures {
		same := func(old event.Failure) bool { return old.Cause == f.Cause && old.Container == f.Container }
		if len(kept) < a.list || len(kept) < a.pairs && !slices.ContainsFunc(kept, same) {
			kept = append(kept, f)
		}
	}
	pt.Failures = shortened(kept, len(kept), func(f *event.Failure) {
		cutName(&f.Cause)
		cutTo(maxName, &f.Pod, &f.PodUID, &f.Container)
		cutTo(a.text, &f.Summary)
	})
	a.evidence(&pt.Evidence)
	if pt.Diagnosis != nil {
		d := *pt.Diagnosis
		cutName(&d.Reason)
		cutTo(a.text, &d.Detail, &d.Summary)
		cutTo(maxName, &d.Culprit.Kind, &d.Culprit.Namespace, &d.Culprit.Name, &d.Image, &d.Node, &d.Zone)
		pt.Diagnosis = &d
	}
}

func (a allowance) evidence(e *event.Evidence) {
	e.Log = within(e.Log, a.log, func(log string, limit int) string { return text.Tail(log, limit, limit) })
	cutTo(a.text, &e.LogLine, &e.Fingerprint, &e.Hint)
	e.Events = shortened(e.Events, a.list, func(ev *event.KubeEvent) { cutTo(a.text, &ev.Reason, &ev.Message) })
	e.AnnotationProblems = shortened(e.AnnotationProblems, a.list, func(s *string) { cutTo(a.text, s) })
	// A command that is cut short would do something else, so it goes whole or not at all.
	tooLong := func(command string) bool { return encodedSize(command) > 4*maxName }
	e.Commands = slices.DeleteFunc(shortened(e.Commands, a.list, func(*string) {}), tooLong)
	if e.Change == nil {
		return
	}
	change := *e.Change
	cutTo(maxName, &change.Revision, &change.PreviousRevision)
	cutTo(a.text, &change.Advice)
	change.Fields = shortened(change.Fields, a.list, func(f *event.FieldChange) { cutTo(a.text, &f.Container, &f.Field, &f.From, &f.To) })
	if tooLong(change.Undo) {
		change.Undo = ""
	}
	e.Change = &change
}

// fewerLabels drops whole labels, since a value that is cut short could match another selector.
// Those that people route by stay longest: the plain keys and crashfeed's own, and then the shortest.
func (a allowance) fewerLabels(labels map[string]string) map[string]string {
	if labels == nil {
		return nil
	}
	rank := func(key string) int {
		if strings.Contains(key, "/") && !strings.HasPrefix(key, "crashfeed.io/") {
			return MaxBytes + len(key) + len(labels[key])
		}
		return len(key) + len(labels[key])
	}
	kept, room := map[string]string{}, a.labels
	for _, key := range slices.SortedFunc(maps.Keys(labels), func(x, y string) int { return cmp.Or(rank(x)-rank(y), strings.Compare(x, y)) }) {
		if size := encodedSize(key) + encodedSize(labels[key]) + len(`"":"",`); size <= room {
			kept[key], room = labels[key], room-size
		}
	}
	return kept
}
