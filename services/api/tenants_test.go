package api_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
)

// tenantsPart has the tenant's name in every text.
func tenantsPart(tenant string, cause event.Cause) event.Part {
	return event.Part{
		Labels: map[string]string{"app": "worker", "tenant": tenant}, Cause: cause, Causes: []event.Cause{cause}, Summary: tenant + " fails.",
		CrashCount: 1, Examples: []string{tenant + "-0"}, Failures: []event.Failure{{Cause: cause, Pod: tenant + "-0", Summary: tenant + " failed."}},
		Evidence: event.Evidence{Log: tenant + " log", LogLine: tenant + " log", Fingerprint: tenant + "-bug"},
		Diagnosis: &event.Diagnosis{
			Reason:  map[string]event.Reason{"acme": event.SecretMissing, "globex": event.ConfigMapMissing}[tenant],
			Culprit: event.Culprit{Kind: "Secret", Namespace: "saas", Name: tenant}, Summary: tenant + " lacks its key.",
		},
		Notes: []event.Note{{At: ago(time.Minute), Text: tenant + " runs again."}},
	}
}

// shareIncident opens an incident for acme's pod alone, and then has globex's fail in it too.
func (w *world) shareIncident() *event.Incident {
	acme, globex := tenantsPart("acme", event.AbnormalExit), tenantsPart("globex", event.OOMKilled)
	whole := incident("saas/worker", event.OOMKilled, time.Hour)
	whole.Causes = []event.Cause{event.OOMKilled, event.AbnormalExit}
	first := whole.Of([]event.Part{acme})
	w.crash(first, "acme-0", time.Minute)
	w.deliver(w.open(first), "acme-hook", client.Delivered, "")
	w.crash(whole.Of([]event.Part{globex}), "globex-0", time.Minute)
	both := whole.Of([]event.Part{acme, globex})
	both.Version, both.DownAgain = 2, 1
	w.deliver(w.publish(event.Event{Type: event.TypeUpdated, Time: ago(0), Incident: both}), "globex-hook", client.Delivered, "")
	return both
}

func TestEachTenantsFilterFindsItsOwnAndNothingElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	resolved := w.resolve(w.shareIncident(), 0)
	r := w.start(api.Config{})
	for tenant, other := range map[string]string{"acme": "globex", "globex": "acme"} {
		selector := "?labelSelector=tenant%3D" + tenant
		texts := map[string]string{}
		for _, route := range []string{"incidents", "incidents/worker", "crashes"} {
			texts[route] = r.do("GET "+route+selector, "").body
		}
		for stream, last := r.listen(selector[1:]+"&since=2h"), ""; last != resolved.ID; {
			e, data := stream.event()
			last, texts["stream"] = e.ID, texts["stream"]+data
		}
		for route, text := range texts {
			if !strings.Contains(text, tenant+" fails.") || !strings.Contains(text, tenant+"-bug") || strings.Contains(text, other) {
				t.Errorf("%s for %s: %s", route, tenant, text)
			}
		}
		equal(t, "crashes counted for "+tenant, get[client.Stats](r, "stats"+selector).Total, 1)
	}

	for _, c := range []struct{ query, incidents, crashes string }{
		{"labelSelector=app%3Dworker", "worker", "globex-0 acme-0"},
		{"labelSelector=!tenant", "", ""},
		{"labelSelector=tenant!%3Dacme", "worker", "globex-0"},
		{"labelSelector=tenant%3Dacme&cause=AbnormalExit", "worker", "acme-0"},
		{"labelSelector=tenant%3Dacme&cause=OOMKilled", "", ""},
		{"labelSelector=tenant%3Dacme&fingerprint=acme-bug", "worker", "acme-0"},
		{"labelSelector=tenant%3Dacme&fingerprint=globex-bug", "", ""},
		{"labelSelector=tenant%3Dacme&namespace=shop", "", ""},
		{"labelSelector=tenant%3Dacme&reason=SecretMissing", "worker", "acme-0"},
		{"labelSelector=tenant%3Dacme&reason=ConfigMapMissing", "", ""},
		{"reason=SecretMissing", "worker", "acme-0"},
		{"fingerprint=acme-bug", "worker", "acme-0"},
	} {
		equal(t, "incidents?"+c.query, incidentIDs(r, c.query), strings.Fields(c.incidents))
		equal(t, "crashes?"+c.query, crashPods(r, c.query), strings.Fields(c.crashes))
	}
	equal(t, "a stranger's view", r.do("GET incidents/worker?labelSelector=tenant%3Dinitech", "").status, http.StatusNotFound)
	whole := get[client.IncidentDetail](r, "incidents/worker")
	equal(t, "parts and deliveries with no filter", []int{len(whole.Parts), len(whole.Deliveries)}, []int{2, 2})
}
