package kubeevents

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	component          = "crashfeed"
	instanceIndexLabel = "crashfeed.io/instance-index"
	incidentAnnotation = "crashfeed.io/incident"
	// leadAnnotation holds the words with which an Event's message starts, so that they can be replaced.
	leadAnnotation    = "crashfeed.io/diagnosis"
	recovered         = "Recovered"
	annotationIgnored = "AnnotationIgnored"
	maxMessageBytes   = 1024
	maxNamePrefix     = 200
)

// mark is the state that one Kubernetes Event should reach. It is absolute, so writing it twice changes nothing.
type mark struct {
	// series tells this Event from those of other incidents.
	series    string
	incident  string
	namespace string
	target    event.Ref
	instance  *int
	kind      string
	reason    string
	message   string
	// lead is the diagnosis that goes before the message. It is nil if that is not known, and the Event then keeps its own.
	lead *string
	// count is zero in a mark that only changes the lead, and so creates no Event.
	count int
	at    time.Time
}

// after returns the mark that stands for an earlier one and this.
func (m mark) after(earlier mark) mark {
	lead := earlier.lead
	if m.lead != nil && (lead == nil || *lead != *m.lead) {
		lead = m.lead
	}
	if m.count <= earlier.count {
		m = earlier
	}
	m.lead = lead
	return m
}

func (m mark) name() string {
	instance := ""
	if m.instance != nil {
		instance = strconv.Itoa(*m.instance)
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{m.series, m.target.Kind, m.target.Name, m.target.UID, instance, m.reason}, "\x00")))
	prefix := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, m.target.Name)
	prefix = strings.Trim(prefix[:min(len(prefix), maxNamePrefix)], "-")
	return fmt.Sprintf("%s.%x", cmp.Or(prefix, component), sum[:8])
}

func (m mark) on(target event.Ref, count int) mark {
	m.target, m.count = target, count
	return m
}

// above returns the workload and, if there is one, the top owner.
func above(about event.About) []event.Ref {
	if len(about.Owners) == 0 {
		return []event.Ref{about.Workload}
	}
	top := about.Owners[len(about.Owners)-1]
	if top == about.Workload {
		return []event.Ref{about.Workload}
	}
	return []event.Ref{about.Workload, top}
}

// podRef uses the workload's UID for a pod that is its own workload, as that is a static pod's UID for Events.
func podRef(about event.About, name, uid string) event.Ref {
	if about.Workload.Kind == "Pod" && about.Workload.Name == name {
		return about.Workload
	}
	return event.Ref{APIVersion: "v1", Kind: "Pod", Name: name, UID: uid}
}

// warnings returns the marks of a crash, or of an open incident's failures that no crash reports. Before holds the
// incident's leads as they were. A crash comes before its diagnosis, so a new lead is also a mark for each listed crash.
func warnings(e event.Event, before leads) []mark {
	about := e.About()
	base := mark{series: e.IncidentID(), incident: e.IncidentID(), namespace: about.Namespace, kind: corev1.EventTypeWarning}
	var marks []mark
	add := func(f event.Failure, podCount, instanceCount int, lead *string) {
		m := base
		m.lead = lead
		m.instance, m.reason, m.at = f.InstanceIndex, string(f.Cause), cmp.Or(f.At, e.Time)
		m.message = fitted(f.Summary)
		pod := podRef(about, f.Pod, f.PodUID)
		if f.Pod != "" && about.Namespace != "" {
			marks = append(marks, m.on(pod, podCount))
			if !strings.Contains(f.Summary, f.Pod) {
				m.message = fitted("Pod " + f.Pod + ": " + f.Summary)
			}
		}
		for _, target := range above(about) {
			if target != pod && base.incident != "" {
				marks = append(marks, m.on(target, instanceCount))
			}
		}
	}
	if c := e.Crash; c != nil {
		podCount := c.PodCount
		if c.IncidentID == "" {
			base.series, podCount = e.ID, 1
		}
		add(event.Failure{
			Cause: c.Cause, Pod: c.Pod, PodUID: c.PodUID, InstanceIndex: c.InstanceIndex, Summary: c.Summary, At: c.FinishedAt,
		}, max(podCount, 1), max(c.InstanceCount, 1), before.of(c.Labels))
		return marks
	}
	for _, part := range partsOf(e.Incident) {
		for _, problem := range part.Evidence.AnnotationProblems {
			m := base.on(about.Workload, 1)
			m.series, m.reason, m.message, m.at = m.series+problem, annotationIgnored, fitted(problem), e.Time
			marks = append(marks, m)
		}
		lead, was := leadOf(about, part), before.of(part.Labels)
		for _, f := range part.Failures {
			switch {
			case !f.Crashed:
				add(f, 1, 1, &lead)
			case lead != *cmp.Or(was, new("")):
				add(f, 0, 0, &lead)
			}
		}
	}
	if len(e.Incident.Failures) == 0 && e.Incident.CrashCount == 0 {
		add(event.Failure{Cause: about.Cause, Summary: about.Summary, At: e.Incident.OpenedAt}, 1, 1, leadsOf(e.Incident).of(about.Labels))
	}
	return marks
}

// recoveries returns one mark for each target of a recovered incident: those it names, and the other pods warned.
func recoveries(e event.Event, warned []warnedPod) []mark {
	incident := e.Incident
	base := mark{
		series: incident.ID, incident: incident.ID, namespace: incident.Namespace, kind: corev1.EventTypeNormal, reason: recovered,
		at: cmp.Or(incident.ResolvedAt, e.Time), message: recoveryMessage(incident, incident.Cause),
	}
	var marks []mark
	seen := map[event.Ref]bool{}
	add := func(target event.Ref, instance *int) {
		if !seen[target] {
			seen[target] = true
			m := base.on(target, 1)
			if m.instance = instance; target.Kind == "Pod" && len(incident.Parts) > 0 {
				m.message = recoveryMessage(incident, causeIn(incident, target))
			}
			marks = append(marks, m)
		}
	}
	for _, target := range above(incident.About) {
		add(target, nil)
	}
	for _, f := range incident.Failures {
		if f.Pod != "" && incident.Namespace != "" {
			add(podRef(incident.About, f.Pod, f.PodUID), f.InstanceIndex)
		}
	}
	for _, pod := range warned {
		add(podRef(incident.About, pod.name, pod.uid), pod.instance)
	}
	return marks
}

// causeIn is a pod's own first cause, as the incident's may be that of another tenant's pod. It is empty for one that is not listed.
func causeIn(incident *event.Incident, pod event.Ref) event.Cause {
	for _, f := range incident.Failures {
		if f.Pod == pod.Name {
			return f.Cause
		}
	}
	return ""
}

func recoveryMessage(incident *event.Incident, cause event.Cause) string {
	s := "Recovered"
	if cause != "" {
		s += " from " + string(cause)
	}
	if !incident.OpenedAt.IsZero() && incident.ResolvedAt.After(incident.OpenedAt) {
		s += fmt.Sprintf(" after %s", incident.ResolvedAt.Sub(incident.Began()).Round(time.Second))
	}
	return fitted(s + ".")
}

func fitted(s string) string { return text.Cut(text.Line(s), maxMessageBytes) }
