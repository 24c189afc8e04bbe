package kubeevents

import (
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
)

func TestAPodsEventsSayNothingOfAnotherTenantsPod(t *testing.T) {
	acmeExits := func(in *event.Incident) {
		in.Failures[1].Cause, in.Parts[1].Failures[0].Cause = event.AbnormalExit, event.AbnormalExit
		in.Parts[0].Diagnosis = &event.Diagnosis{Reason: event.MemoryLimitTooLow, Summary: "globex needs more."}
		in.Diagnosis = in.Parts[0].Diagnosis
	}
	both := ev.Tenants("globex", "acme")
	found := 0
	for _, m := range append(warnings(ev.Opened("a", both, acmeExits), nil), recoveries(ev.Resolved("a", 2, both, acmeExits), nil)...) {
		if m.target.Name != "acme" {
			continue
		}
		if found++; strings.Contains(m.message, "globex") || strings.Contains(m.reason+m.message, string(event.OOMKilled)) {
			t.Errorf("acme's pod gets %s: %s", m.reason, m.message)
		}
	}
	if found != 2 {
		t.Errorf("acme's pod gets %d Events, want a warning and a recovery", found)
	}
}

func TestEachBadAnnotationIsOneEventOnTheWorkload(t *testing.T) {
	problems := func(in *event.Incident) { in.Evidence.AnnotationProblems = []string{"One is wrong.", "So is another."} }
	names := map[string]string{}
	for _, e := range []event.Event{ev.Opened("a", problems), ev.Updated("a", 2, problems)} {
		for _, m := range warnings(e, nil) {
			if m.reason == annotationIgnored && m.target == e.Incident.Workload && m.count == 1 {
				names[m.name()] = m.message
			}
		}
	}
	if len(names) != 2 {
		t.Errorf("got %v", names)
	}
}
