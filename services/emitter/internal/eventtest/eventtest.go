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
