package history

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Filter selects incidents, crashes or events. Every field that is set must match.
type Filter struct {
	Cluster, Namespace string
	// Workload is "name" or "kind/name".
	Workload string
	Labels   labels.Selector
	// Cause selects an incident that has had it, and MinSeverity one that is at least so bad.
	Cause       event.Cause
	MinSeverity event.Severity
	// A crash has the State and Fingerprint of its incident.
	State       event.State
	Fingerprint string
	// An incident matches if it was open at any time from Since to Until.
	Since, Until time.Time
	// Incident and Pod are for crashes.
	Incident, Pod string
}

// matcher applies a Filter to the index, and judges each workload once.
type matcher struct {
	Filter
	since, until int64
	judged       map[unique.Handle[subject]]bool
}

func (f Filter) matcher() *matcher {
	return &matcher{Filter: f, since: nanos(f.Since), until: nanos(f.Until), judged: map[unique.Handle[subject]]bool{}}
}

func (m *matcher) subject(handle unique.Handle[subject]) bool {
	verdict, known := m.judged[handle]
	if known {
		return verdict
	}
	s := handle.Value()
	kind, name, qualified := strings.Cut(m.Workload, "/")
	if !qualified {
		kind, name = s.kind, m.Workload
	}
	verdict = is(m.Cluster, s.cluster) && is(m.Namespace, s.namespace) && is(name, s.name) && strings.EqualFold(kind, s.kind)
	if verdict && m.Labels != nil {
		var set labels.Set
		verdict = json.Unmarshal([]byte(s.labels), &set) == nil && m.Labels.Matches(set)
	}
	m.judged[handle] = verdict
	return verdict
}

func (m *matcher) incident(i *incident) bool {
	return i.version > 0 && is(m.State, i.state) && is(m.Fingerprint, i.fingerprint) &&
		i.severity.Rank() >= m.MinSeverity.Rank() && m.anyCause(i.causes...) &&
		(m.Since.IsZero() || i.state == event.Open || i.resolvedAt >= m.since) &&
		(m.Until.IsZero() || i.openedAt <= m.until) && m.subject(i.subject)
}

func (m *matcher) crash(e *entry) bool {
	if !e.crash || !m.covers(e.at) {
		return false
	}
	of := e.incident
	if of == nil {
		of = &incident{}
	}
	return is(m.Incident, of.id) && is(m.State, of.state) && is(m.Fingerprint, of.fingerprint) && is(m.Pod, e.pod.Value()) &&
		int(e.severity) >= m.MinSeverity.Rank() && m.anyCause(e.cause.Value()) && m.subject(e.subject)
}

// Selects judges one event by what it says itself: workload, cause, severity and time.
func (f Filter) Selects(e event.Event) bool {
	m := f.matcher()
	var causes []event.Cause
	var severity event.Severity
	if e.Crash != nil {
		causes, severity = []event.Cause{e.Crash.Cause}, e.Crash.Severity
	} else {
		causes, severity = causesOf(e.Incident), e.Incident.Severity
	}
	return m.covers(nanos(e.Time)) && m.anyCause(causes...) && severity.Rank() >= f.MinSeverity.Rank() && m.subject(subjectOf(e.About()))
}

func (m *matcher) covers(at int64) bool {
	return (m.Since.IsZero() || at >= m.since) && (m.Until.IsZero() || at <= m.until)
}

func (m *matcher) anyCause(causes ...event.Cause) bool {
	return m.Cause == "" || slices.ContainsFunc(causes, func(c event.Cause) bool { return strings.EqualFold(string(c), string(m.Cause)) })
}

func is[T ~string](wanted, have T) bool { return wanted == "" || wanted == have }
