// Package eventtest makes events for the emitter's tests.
package eventtest

import (
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Cluster is where the events happen, unless a test changes that.
const Cluster = "prod"

// Edit changes an incident before it becomes an event.
type Edit func(*event.Incident)

func about(name string) event.About {
	return event.About{
		Cluster: Cluster, Namespace: "shop", Cause: event.OOMKilled, Summary: "Container app was OOM-killed.",
		Workload: event.Ref{APIVersion: "apps/v1", Kind: "Deployment", Name: name, UID: "uid-" + name},
	}
}

func incident(kind event.Type, name string, version int, edits []Edit) event.Event {
	now := time.Now().UTC()
	in := &event.Incident{
		About: about(name), ID: name, Version: version, State: event.Open, Severity: event.Warning, OpenedAt: now,
		Causes: []event.Cause{event.OOMKilled}, CrashCount: 1,
		Failures: []event.Failure{{Cause: event.OOMKilled, Pod: name + "-0", PodUID: "uid-" + name + "-0", Container: "app", Crashed: true}},
	}
	if kind == event.TypeResolved {
		in.State, in.Resolution, in.ResolvedAt = event.Resolved, event.Recovered, now
	}
	for _, edit := range edits {
		edit(in)
	}
	return event.Event{ID: fmt.Sprintf("%s-%d", name, version), Type: kind, Time: now, Incident: in}
}

// Opened has the id "<name>-1", for an incident and a Deployment of that name.
func Opened(name string, edits ...Edit) event.Event {
	return incident(event.TypeOpened, name, 1, edits)
}

// Updated has the id "<name>-<version>".
func Updated(name string, version int, edits ...Edit) event.Event {
	return incident(event.TypeUpdated, name, version, edits)
}

// Resolved has the id "<name>-<version>".
func Resolved(name string, version int, edits ...Edit) event.Event {
	return incident(event.TypeResolved, name, version, edits)
}

// Crash is the n-th of the pod "<name>-0", and has the id "<name>-crash-<n>".
func Crash(name string, n int) event.Event {
	now := time.Now().UTC()
	return event.Event{ID: fmt.Sprintf("%s-crash-%d", name, n), Type: event.TypeCrash, Time: now, Crash: &event.Crash{
		About: about(name), Pod: name + "-0", PodUID: "uid-" + name + "-0", Container: "app", FinishedAt: now,
		IncidentID: name, Severity: event.Warning, InstanceCount: n, PodCount: n,
	}}
}

// Critical raises the severity.
func Critical(in *event.Incident) { in.Severity = event.Critical }

// Preexisting marks an incident as older than the install.
func Preexisting(in *event.Incident) { in.Preexisting = true }

// Label sets one label.
func Label(key, value string) Edit {
	return func(in *event.Incident) { in.Labels = map[string]string{key: value} }
}

// Tenants gives an incident a part for each name, whose pod has the labels tenant=NAME and channel=#NAME and wrote "NAME's secret".
func Tenants(names ...string) Edit {
	return func(in *event.Incident) {
		var parts []event.Part
		for _, name := range names {
			text := name + "'s secret"
			parts = append(parts, event.Part{
				Labels: map[string]string{"tenant": name, "channel": "#" + name}, Cause: in.Cause, Causes: in.Causes, Summary: text,
				Failures: []event.Failure{{Cause: in.Cause, Pod: name, PodUID: "uid-" + name, Container: "app", Summary: text}},
				Evidence: event.Evidence{Log: text}, CrashCount: 1,
			})
		}
		*in = *in.Of(parts)
	}
}

// Failing sets an incident's causes, each in the container app.
func Failing(causes ...event.Cause) Edit {
	return func(in *event.Incident) {
		in.Cause, in.Causes, in.Failures = causes[0], causes, nil
		for _, cause := range causes {
			in.Failures = append(in.Failures, event.Failure{Cause: cause, Pod: in.ID + "-0", Container: "app"})
		}
	}
}

// Diagnosed gives an incident a diagnosis that blames its own workload.
func Diagnosed(reason event.Reason) Edit {
	return func(in *event.Incident) {
		self := event.Culprit{Kind: in.Workload.Kind, Namespace: in.Namespace, Name: in.Workload.Name}
		in.Diagnosis = &event.Diagnosis{Reason: reason, Culprit: self, Summary: "Mend " + in.Workload.Name + "."}
	}
}

// Needs blames the Deployment of that name in the namespace shop, by what the incident logged.
func Needs(name string) Edit {
	return func(in *event.Incident) {
		in.Diagnosis = &event.Diagnosis{
			Reason: event.DependencyDown, Detail: name + ":5432", Culprit: event.Culprit{Kind: "Deployment", Namespace: "shop", Name: name},
			Summary: "It cannot reach " + name + ":5432.", FromLog: true,
		}
	}
}

// Unreachable blames an address that the incident logged.
func Unreachable(address string) Edit {
	return func(in *event.Incident) {
		in.Diagnosis = &event.Diagnosis{
			Reason: event.DependencyUnreachable, Detail: address, Culprit: event.Culprit{Kind: event.KindEndpoint, Name: address},
			Summary: "It cannot reach " + address + ".", FromLog: true,
		}
	}
}
