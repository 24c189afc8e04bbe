package history

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/selector"
)

// Filter selects incidents, crashes or events. Every field that is set must match.
type Filter struct {
	// Scope is the caller's. Unlike the other fields, it selects nothing unless it is set.
	Scope      scope.Scope
	Cluster    string
	Namespaces []string
	Workload   selector.Selector
	// Labels selects pods. Of an incident it leaves only what came from them, and the other fields judge that.
	Labels labels.Selector
	// Cause selects an incident that has had it, and MinSeverity one that is at least so bad.
	Cause       event.Cause
	MinSeverity event.Severity
	// A crash has the State of its incident, and the Fingerprint and Reason that this has for pods with its labels.
	State       event.State
	Fingerprint string
	Reason      event.Reason
	// An incident matches if it was open at any time from Since to Until, and a crash if its container ended then.
	Since, Until time.Time
	// Incident and Pod are for crashes.
	Incident, Pod string
	// IDs is for incidents. If it is set, it selects them by id.
	IDs func(id string) bool
}

// selects is the test for event.Where.
func (f Filter) selects(set map[string]string) bool {
	return f.Labels == nil || f.Labels.Matches(labels.Set(set))
}

// matcher applies a Filter to the index, and judges each workload once.
type matcher struct {
	Filter
	since, until int64
	podHash      uint64
	judged       map[unique.Handle[client.WorkloadName]]bool
	decoded      map[string]map[string]string
}

func (f Filter) matcher() *matcher {
	return &matcher{
		Filter: f, since: nanos(f.Since), until: nanos(f.Until), podHash: hashOf(f.Pod),
		judged: map[unique.Handle[client.WorkloadName]]bool{}, decoded: map[string]map[string]string{},
	}
}

func (m *matcher) workload(w client.WorkloadName) bool {
	return m.Scope.Sees(w.Cluster, w.Namespace) && m.SelectsWorkload(w)
}

// SelectsWorkload judges by Cluster, Namespaces and Workload alone.
func (f Filter) SelectsWorkload(w client.WorkloadName) bool {
	return is(f.Cluster, w.Cluster) && (len(f.Namespaces) == 0 || slices.Contains(f.Namespaces, w.Namespace)) &&
		f.Workload.Matches(w.Namespace, event.Ref{Kind: w.Kind, Name: w.Name})
}

// subject judges a crash, or an incident that has no parts.
func (m *matcher) subject(s *subject) bool {
	selected, known := m.judged[s.workload]
	if !known {
		selected = m.workload(s.workload.Value())
		m.judged[s.workload] = selected
	}
	return selected && (m.Labels == nil || m.selects(m.labelsOf(s)))
}

func (m *matcher) labelsOf(s *subject) map[string]string {
	set, known := m.decoded[s.labels]
	if !known {
		_ = json.Unmarshal([]byte(s.labels), &set) // subjectOf wrote it.
		m.decoded[s.labels] = set
	}
	return set
}

func (m *matcher) incident(i *incident) bool {
	if i.version == 0 || !is(m.State, i.state) || i.severity.Rank() < m.MinSeverity.Rank() ||
		!m.Since.IsZero() && i.state != event.Open && i.resolvedAt < m.since || !m.Until.IsZero() && i.openedAt > m.until ||
		m.IDs != nil && !m.IDs(i.id) {
		return false
	}
	if i.outline == nil {
		return is(m.Fingerprint, i.fingerprint) && is(m.Reason, i.ties.origin.Value().reason) && m.anyCause(i.causes...) && m.subject(i.subject)
	}
	view, ok := i.outline.Where(m.selects)
	return ok && m.workload(i.subject.workload.Value()) && m.anyCause(causesOf(view)...) && m.anyReason(view) && (is(m.Fingerprint, view.Evidence.Fingerprint) ||
		slices.ContainsFunc(view.Parts, func(p event.Part) bool { return p.Evidence.Fingerprint == m.Fingerprint }))
}

func (m *matcher) crash(e *entry) bool {
	if !e.crash || !m.covers(e.ended) {
		return false
	}
	of := e.incident
	if of == nil {
		of = &incident{}
	}
	return is(m.Incident, of.id) && is(m.State, of.state) && (m.Pod == "" || m.podHash == e.podHash) && int(e.severity) >= m.MinSeverity.Rank() &&
		m.anyCause(e.cause.Value()) && m.subject(e.subject) && m.evidence(e)
}

func (m *matcher) evidence(crash *entry) bool {
	if m.Fingerprint == "" && m.Reason == "" {
		return true
	}
	has := m.evidenceOf(crash)
	return is(m.Fingerprint, has.fingerprint) && is(m.Reason, has.reason)
}

// crashEvidence is what a crash takes from its incident.
type crashEvidence struct {
	fingerprint string
	reason      event.Reason
}

// evidenceOf never returns what came from a pod that the filter does not select.
func (m *matcher) evidenceOf(crash *entry) crashEvidence {
	switch of := crash.incident; {
	case of == nil || of.version == 0:
	case of.outline != nil:
		own := m.labelsOf(crash.subject)
		if view, ok := of.outline.Where(func(set map[string]string) bool { return maps.Equal(set, own) }); ok {
			return crashEvidence{view.Evidence.Fingerprint, reasonOf(view.Diagnosis)}
		}
	case m.subject(of.subject):
		return crashEvidence{of.fingerprint, of.ties.origin.Value().reason}
	}
	return crashEvidence{}
}

// anyReason judges an incident by its own diagnosis and those of its parts. A nil one, as of a crash event, has none.
func (m *matcher) anyReason(inc *event.Incident) bool {
	return m.Reason == "" || inc != nil && (reasonOf(inc.Diagnosis) == m.Reason ||
		slices.ContainsFunc(inc.Parts, func(p event.Part) bool { return reasonOf(p.Diagnosis) == m.Reason }))
}

func reasonOf(d *event.Diagnosis) event.Reason {
	if d == nil {
		return ""
	}
	return d.Reason
}

// View returns an event as the filter lets it be seen, judged by what it says itself. It is false if the filter does not select it.
func (f Filter) View(e event.Event) (event.Event, bool) {
	e, ok := f.showEvent(e)
	if !ok {
		return e, false
	}
	var causes []event.Cause
	var severity event.Severity
	if e.Crash != nil {
		causes, severity = []event.Cause{e.Crash.Cause}, e.Crash.Severity
	} else {
		causes, severity = causesOf(e.Incident), e.Incident.Severity
	}
	m := f.matcher()
	return e, m.covers(nanos(e.Time)) && m.anyCause(causes...) && m.anyReason(e.Incident) &&
		severity.Rank() >= f.MinSeverity.Rank() && m.workload(workloadOf(e.About()))
}

func (m *matcher) covers(at int64) bool {
	return (m.Since.IsZero() || at >= m.since) && (m.Until.IsZero() || at <= m.until)
}

func (m *matcher) anyCause(causes ...event.Cause) bool {
	return m.Cause == "" || slices.ContainsFunc(causes, func(c event.Cause) bool { return strings.EqualFold(string(c), string(m.Cause)) })
}

func is[T ~string](wanted, have T) bool { return wanted == "" || wanted == have }
