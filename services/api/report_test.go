package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
)

// oneBugThrice has the same bug in billing, then in shop, and now in shop again.
func (w *world) oneBugThrice() {
	for n, path := range []string{"billing/ledger", "shop/cart", "shop/web"} {
		age := time.Duration(3-n) * 24 * time.Hour
		inc := incident(path, event.AbnormalExit, age)
		inc.Labels, inc.Evidence.Fingerprint = map[string]string{"team": "=" + inc.Namespace}, "0123456789ab"
		if inc.Namespace == "shop" {
			inc.Labels["team"] = "shop"
		}
		if w.open(inc); n < 2 {
			w.resolve(inc, age-10*time.Minute)
		}
	}
}

func awaitReport(r *replica) {
	r.t.Helper()
	eventually(r.t, "the events are summarized", func() bool { return !get[client.Report](r, "report").CatchingUp })
}

func TestReport(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.oneBugThrice()
	r := w.start(api.Config{})
	awaitReport(r)
	for query, want := range map[string][]string{
		"":                                  {"shop 2", "billing 1"},
		"by=team":                           {"shop 2", "=billing 1"},
		"by=workload&namespace=shop":        {"shop/cart 1", "shop/web 1"},
		"by=workload&workload=cart":         {"shop/cart 1"},
		"labelSelector=team!%3Dshop":        {"billing 1"},
		"by=workload&since=60h&until=36h":   {"shop/cart 1"},
		"by=cause&cluster=prod&limit=10000": {"AbnormalExit 3"},
		"cluster=dev":                       {},
	} {
		groups := get[client.Report](r, "report?"+query).Groups
		equal(t, query, each(groups, func(g client.ReportGroup) string { return fmt.Sprint(g.Name, " ", g.Incidents) }), want)
	}
	for query, parameter := range map[string]string{
		"by=colour": "by", "format=pdf": "format", "since=soon": "since", "since=2199-01-01T00:00:00Z": "since", "labelSelector=app%3Dcart": "labelSelector", "limit=10001": "limit",
	} {
		equal(t, query, decode[client.Error](t, r.do("GET report?"+query, ""), http.StatusBadRequest).Parameter, parameter)
	}
	for format, want := range map[string]string{"csv": "\n'=billing,1,", "markdown": "\n| shop | 2 |"} {
		if body := r.do("GET report?by=team&format="+format, "").body; !strings.Contains(body, want) {
			t.Errorf("%s lacks %q:\n%s", format, want, body)
		}
	}

	seen := get[client.IncidentDetail](r, "incidents/web").SeenBefore
	if seen == nil || seen.Count != 2 || seen.Last.ID != "cart" || seen.Last.Resolution != event.Recovered {
		t.Errorf("seen before: %+v", seen)
	}
	equal(t, "seen before the first", get[client.IncidentDetail](r, "incidents/ledger").SeenBefore, nil)
	equal(t, "seen before, under a selector", get[client.IncidentDetail](r, "incidents/web?labelSelector=team%3Dshop").SeenBefore, nil)
}
