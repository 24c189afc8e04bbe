package engine

import (
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestFindingsComeRootFirstAndThenBySeverity(t *testing.T) {
	finding := func(name string, severity event.Severity, blames string) Finding {
		f := Finding{Namespace: "shop", Workload: event.Ref{Kind: "Deployment", Name: name}, Active: name != "earlier", Severity: severity}
		if blames != "" {
			f.Diagnosis = &event.Diagnosis{Reason: event.DependencyDown, Culprit: event.Culprit{Kind: "Deployment", Namespace: "shop", Name: blames}}
		}
		return f
	}
	var got []string
	for _, f := range RootsFirst([]Finding{
		finding("earlier", event.Critical, ""), finding("link", event.Warning, "root"), finding("unexplained", event.Critical, ""),
		finding("victim", event.Critical, "link"), finding("explained", event.Critical, "explained"), finding("root", event.Info, ""),
	}) {
		if f.Outage != nil {
			f.Workload.Name += "<" + f.Outage.Root.Name
		}
		got = append(got, f.Workload.Name)
	}
	if got, want := strings.Join(got, " "), "root<root explained victim<root unexplained link<root earlier"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAFailingDatabaseLeadsOnlyWhereACrashNamesNoServer(t *testing.T) {
	database := Finding{Namespace: "shop", Workload: event.Ref{Kind: "StatefulSet", Name: "db"}, Active: true, Severity: event.Warning, backing: true}
	for namespace, want := range map[string]string{"shop": "db", "blog": "web"} {
		crash := Finding{Namespace: namespace, Workload: event.Ref{Kind: "Deployment", Name: "web"}, Active: true, Severity: event.Critical, Cause: event.AbnormalExit}
		if got := RootsFirst([]Finding{crash, database})[0]; got.Workload.Name != want || got.Outage != nil {
			t.Errorf("with a crash in %s, %s leads, with the outage %v; want %s, with none", namespace, got.Workload.Name, got.Outage, want)
		}
	}
}
