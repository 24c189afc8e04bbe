package event

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func threeTenants() Event {
	inc := &Incident{ID: "i", Causes: []Cause{NodeLost, OOMKilled, AbnormalExit, CreateFailed}, CausedBy: &Ref{Name: "node-of-initech"}}
	var parts []Part
	for i, cause := range []Cause{AbnormalExit, OOMKilled, NodeLost} {
		tenant := []string{"acme", "globex", "initech"}[i]
		parts = append(parts, Part{
			Labels: map[string]string{"team": "shop", "tenant": tenant}, Cause: cause, Causes: []Cause{cause, CreateFailed},
			Summary: tenant + " failed.", CrashCount: i + 1, Examples: []string{tenant + "-0"},
			Failures: []Failure{{Cause: cause, Pod: tenant + "-0"}, {Cause: CreateFailed}},
			Evidence: Evidence{Log: "log of " + tenant}, Notes: []Note{{At: time.Unix(int64(9-i), 0), Text: tenant + " runs again."}},
		})
	}
	return Event{ID: "i-1", Type: TypeOpened, Incident: inc.Of(parts)}
}

func tenantIn(tenants ...string) func(map[string]string) bool {
	return func(labels map[string]string) bool { return slices.Contains(tenants, labels["tenant"]) }
}

func TestAnIncidentIsTheSumOfItsParts(t *testing.T) {
	inc := threeTenants().Incident
	if !reflect.DeepEqual(inc.Labels, map[string]string{"team": "shop"}) || inc.Cause != NodeLost || inc.Evidence.Log != "log of initech" ||
		inc.CrashCount != 6 || len(inc.Failures) != 4 || len(inc.Pods.Examples) != 3 || inc.Notes[0].Text != "initech runs again." {
		t.Errorf("got %+v", inc)
	}
	if text := encoded(t, Event{ID: "i-1", Type: TypeOpened, Incident: inc.Of(nil)}); strings.Contains(text, "initech") || strings.Contains(text, "acme") {
		t.Errorf("with no parts it still says %s", text)
	}
}

func TestWhereHidesAllThatCameFromOtherPods(t *testing.T) {
	whole := threeTenants()
	for _, tenants := range [][]string{{"acme"}, {"acme", "globex"}, {"initech"}} {
		view, ok := whole.Where(tenantIn(tenants...))
		for _, tenant := range []string{"acme", "globex", "initech"} {
			if text := encoded(t, view); !ok || strings.Contains(text, tenant) != slices.Contains(tenants, tenant) {
				t.Errorf("%v, as to %s: %t, %s", tenants, tenant, ok, text)
			}
		}
	}
	acme, _ := whole.Incident.Where(tenantIn("acme"))
	if acme.Labels["tenant"] != "acme" || acme.Parts != nil || acme.CrashCount != 1 || !slices.Equal(acme.Causes, []Cause{AbnormalExit, CreateFailed}) {
		t.Errorf("acme sees %+v", acme)
	}
	if !reflect.DeepEqual(whole, threeTenants()) {
		t.Errorf("Where changed the event to %+v", whole.Incident)
	}
}

func TestWhereTakesAllOrNothingOfWhatItCannotDivide(t *testing.T) {
	about := About{Labels: map[string]string{"tenant": "acme"}}
	for _, e := range []Event{{Crash: &Crash{About: about}}, {Incident: &Incident{About: about}}, threeTenants()} {
		if view, ok := e.Where(tenantIn("acme", "globex", "initech")); !ok || view != e {
			t.Errorf("all of %+v is selected, and it gives %+v, %t", e, view, ok)
		}
		if _, ok := e.Where(tenantIn("hooli")); ok {
			t.Errorf("hooli sees %+v", e)
		}
	}
}
