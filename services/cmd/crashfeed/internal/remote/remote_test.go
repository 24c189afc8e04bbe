package remote

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
)

// hostile clears the screen, rings, opens a C1 sequence and reverses the text.
const hostile = "boom\x1b[2J\a\u009b31m\u202e"

func answer[T any](mux *http.ServeMux, pattern string, value T) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value)
	})
}

func routes() http.Handler {
	about := event.About{Cluster: "prod", Namespace: "shop", Workload: event.Ref{Kind: "Deployment", Name: "web"}, Cause: event.OOMKilled, Summary: hostile}
	incident := event.Incident{About: about, ID: "i1", State: event.Open, Severity: event.Critical, Evidence: event.Evidence{Log: "first\n" + hostile}}
	opened := event.Event{ID: "e1", Type: event.TypeOpened, Incident: &incident}
	mux := http.NewServeMux()
	answer(mux, "/api/v1/status", client.Status{Problems: []client.Problem{{Message: "prod is unseen"}}})
	answer(mux, "/api/v1/incidents", client.List[client.Incident]{Items: []client.Incident{{Incident: incident, Silenced: true}}})
	answer(mux, "/api/v1/incidents/i1", client.IncidentDetail{Incident: incident, Timeline: []client.TimelineEntry{{Kind: "note", Text: "running again"}}})
	victim := incident
	victim.Diagnosis = &event.Diagnosis{Reason: event.DependencyDown, Culprit: event.Culprit{Kind: "StatefulSet", Namespace: "data", Name: "db"}, Summary: "It needs " + hostile}
	answer(mux, "/api/v1/incidents/victim", client.IncidentDetail{Incident: victim, Outage: &client.OutageLink{ID: "o1", Title: "web is down"}})
	member := func(name, via string) client.OutageMember {
		return client.OutageMember{IncidentID: name, Namespace: "shop", Workload: event.Ref{Name: name}, State: event.Open, Via: via}
	}
	outage := client.Outage{
		ID: "o1", State: event.Open, Severity: event.Critical, Root: victim.Diagnosis.Culprit, Title: "web is down", Why: hostile, Commands: []string{"kubectl undo"},
		Members: []client.OutageMember{member("edge", "web"), member("cart", "db"), member("web", "db"), member("db", "")},
	}
	outage.Members[1].State = event.Resolved
	answer(mux, "/api/v1/outages", client.List[client.Outage]{Items: []client.Outage{outage}})
	answer(mux, "/api/v1/outages/web", outage)
	outage.Ack = &client.Ack{By: "ops", As: "shop", Comment: hostile}
	answer(mux, "/api/v1/outages/o1", outage)
	answer(mux, "/api/v1/incidents/{id}/ack", outage.Ack)
	answer(mux, "/api/v1/outages/{id}/ack", outage.Ack)
	answer(mux, "/api/v1/why", client.Why{Answer: "It was silenced.", Workloads: []client.WhyWorkload{
		{Cluster: "prod", Namespace: "shop", Workload: event.Ref{Kind: "Deployment", Name: "search"}},
		{Cluster: "test", Namespace: "shop", Workload: event.Ref{Kind: "StatefulSet", Name: "search"}}, {
			Verdicts:  []client.Verdict{{Seen: hostile, Rule: "asked to stop"}},
			Incidents: []client.WhyIncident{{Incident: incident, Deliveries: []client.Delivery{{Sink: "pager", Outcome: client.Silenced}}}},
		}}})
	answer(mux, "POST /api/v1/silences", client.Silence{ID: "s1", Warnings: []string{hostile}, Matches: &client.SilenceMatches{
		Incidents: 3, Examples: []client.MatchedIncident{{Namespace: "shop", Workload: incident.Workload}},
	}})
	well := incident
	well.RecoveringSince = time.Unix(1, 0)
	answer(mux, "/api/v1/incidents/well", client.IncidentDetail{Incident: well})
	answer(mux, "GET /api/v1/silences", client.List[client.Silence]{Items: []client.Silence{{ID: "s1", As: "team-token", Comment: hostile}}})
	answer(mux, "DELETE /api/v1/silences/s1", "")
	answer(mux, "GET /api/v1/dead-letters", client.List[client.DeadLetter]{Items: []client.DeadLetter{
		{ID: "late", At: time.Unix(2, 0), Event: opened, Reason: hostile}, {ID: "early", At: time.Unix(1, 0), Event: opened},
	}})
	answer(mux, "DELETE /api/v1/dead-letters/late", "")
	answer(mux, "POST /api/v1/dead-letters/early/resend", client.ResendResult{Outcome: client.Delivered})
	answer(mux, "POST /api/v1/dead-letters/late/resend", client.ResendResult{Outcome: client.Dead, Reason: hostile})
	answerReports(mux, incident)
	mux.HandleFunc("/api/v1/pods", func(w http.ResponseWriter, r *http.Request) {
		page := client.List[client.Pod]{Total: 2, Items: []client.Pod{{Name: cmp.Or(r.FormValue("continue"), "web-1"), Ready: "0/1", Status: "Error", Restarts: 3}}}
		if r.FormValue("continue") == "" {
			page.Continue = "web-2"
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(page)
	})
	mux.HandleFunc("/api/v1/stream", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		if r.Header.Get("Last-Event-ID") != "" {
			w.WriteHeader(http.StatusGone)
		}
		data, _ := opened.MarshalJSON()
		_, _ = fmt.Fprintf(w, "id: 1\ndata: %s\n\n", data)
	})
	return mux
}

// execute returns the requests that a command line made, then all that it printed, then its error.
func execute(t *testing.T, line string) string {
	t.Helper()
	requests, api := make(chan string, 10), routes()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprintf("%s %s %s\n", r.Method, r.URL, body)
		if r.Header.Get("Authorization") != "Bearer secret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		api.ServeHTTP(w, r)
	}))
	defer server.Close()
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("CRASHFEED_SERVER", server.URL)
	t.Setenv("CRASHFEED_TOKEN", "secret")
	root := &cobra.Command{Use: "crashfeed", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(Incidents(), Outages(), Pods(), Tail(), Why(), Report(), Ack(), Snooze(), Unack(), Silence(), DeadLetters(errors.New("undelivered")))
	var printed, asked strings.Builder
	root.SetOut(&printed)
	root.SetErr(&printed)
	root.SetArgs(strings.Fields(line))
	err := root.ExecuteContext(t.Context())
	for len(requests) > 0 {
		asked.WriteString(<-requests)
	}
	return fmt.Sprint(asked.String(), printed.String(), "error: ", err)
}

func TestCommands(t *testing.T) {
	for line, want := range map[string][]string{
		"incidents -n shop -l a=b":                          {"labelSelector=a%3Db&limit=1000&namespace=shop&state=open", "Warning: prod is unseen", "i1   deployment/web   OOMKilled   critical   open,silenced"},
		"incidents -n x -A --state all":                     {"incidents?limit=1000 ", "NAMESPACE"},
		"incidents -o wide":                                 {"CLUSTER", "boom"},
		"incidents -o json":                                 {`"boom\u001b[2J\u0007\u009b31m\u202e"`},
		"incidents -o yaml":                                 {"  id: i1\n"},
		"incidents -o xml":                                  {"want one of table, wide, json, yaml"},
		"incidents i1":                                      {"shop/web OOMKilled · prod · 0/0 ready", "Log\n  first\n  boom", "running again"},
		"incidents ../status":                               {"incidents/%2E%2E%2Fstatus", "404"},
		"incidents --token wrong":                           {"401", "set --token"},
		"incidents victim":                                  {"shop/web DependencyDown (OOMKilled) · prod · 0/0 ready\nIt needs boom", "web is down. See: crashfeed outages o1", "StatefulSet data/db"},
		"incidents --reason diskfull --outage none":         {"outage=none&reason=diskfull"},
		"outages -n shop -o wide":                           {"namespace=shop&state=open", "Warning: prod is unseen", "o1   StatefulSet data/db   critical   open    3/4", "web is down   boom"},
		"outages web -l a=b":                                {"outages/web?labelSelector=a%3Db", "\n  shop/db ", "db\n  › shop/cart ", "cart\n  › shop/web ", "web\n  › › shop/edge ", "Next\n  kubectl undo"},
		"pods -n shop":                                      {"NAME    READY   STATUS   RESTARTS   AGE\nweb-1   0/1     Error    3", "\nweb-2"},
		"pods --limit 1":                                    {"limit=1 ", "Showing 1 of 2."},
		"tail --kind opened,crash":                          {"kind=opened%2Ccrash", "opened shop/web OOMKilled: boom", "reconnecting"},
		"tail -o json":                                      {`{"specversion":"1.0","id":"e1"`},
		"why -n shop deploy/web":                            {"name=deploy%2Fweb&namespace=shop", "It was silenced.", "asked to stop", "pager", "silenced"},
		"silence add shop/":                                 {"is not NAME, NAMESPACE/NAME"},
		"silence add i1":                                    {`{"clusters":["prod"],"namespaces":["shop"],"workloads":["Deployment/web"],"exact":true}`},
		"tail -o wide":                                      {"opened prod shop/web "},
		"silence add shop/search-1":                         {"is a pod", "give shop/Deployment/search"},
		"silence add shop/w* --for 2d":                      {`"match":{"workloads":["shop/w*"]}`, `"duration":"2d"`, "silence s1 mutes"},
		"silence add shop/search":                           {"error: more than one", "give shop/Deployment/search, or shop/StatefulSet/search"},
		"silence add -n shop search --cluster pr*":          {`"workloads":["shop/Deployment/search"]`},
		"silence add -n shop":                               {"Warning: boom", "matches now: shop/Deployment/web, 2 more"},
		"incidents well":                                    {"recovering, was critical"},
		"silence add":                                       {"say what to mute"},
		"silence add -A":                                    {`"match":{"clusters":["*"]}`},
		"silence add shop/web --workload x":                 {"not in both"},
		"silence list --all":                                {"state=all", "expired", "team-token"},
		"silence expire s1 s2":                              {"silence s1 expired", "error: s2:"},
		"silence ad":                                        {`unknown command "ad"`},
		"dead-letters list":                                 {"late", "shop/web"},
		"dead-letters resend --sink ops":                    {"sink=ops", "dead letter early delivered\ndead letter late refused again: boom", "error: undelivered"},
		"dead-letters resend early":                         {"error: <nil>"},
		"dead-letters drop gone late":                       {"dead letter late dropped", "error: gone:"},
		"dead-letters drop 1 2 3 4 5 6 7 8 9 --token wrong": {"1 more were not tried", "set --token"},
		"dead-letters drop late":                            {"DELETE /api/v1/dead-letters/late", "dead letter late dropped"},
		"dead-letters drop":                                 {"give either"},
	} {
		got := execute(t, line)
		for _, piece := range want {
			if !strings.Contains(got, piece) {
				t.Errorf("%s: no %q in:\n%s", line, piece, got)
			}
		}
		if strings.ContainsAny(got, "\x1b\a\u009b\u202e") {
			t.Errorf("%s: control characters reach the terminal: %q", line, got)
		}
	}
}

func TestAnEndedIncidentSaysHowAndAdvisesNoRollback(t *testing.T) {
	ended := event.Incident{
		Diagnosis: &event.Diagnosis{Reason: event.MemoryLimitTooLow},
		About:     event.About{Cause: event.OOMKilled}, State: event.Resolved, Resolution: event.Deleted,
		Evidence: event.Evidence{Commands: []string{"kubectl rollout undo"}},
	}
	var out strings.Builder
	err := render.Print(&out, render.Table, ended, func(p *render.Printer) {
		printEvent(p, event.Event{Type: event.TypeResolved, Incident: &ended})
		describeIncident(p, client.IncidentDetail{Incident: ended})
	})
	if got := out.String(); err != nil || !strings.Contains(got, "deleted, was MemoryLimitTooLow (OOMKilled)") || strings.Contains(got, "undo") {
		t.Errorf("%v:\n%s", err, got)
	}
}

func TestAnIncidentShowsItsPartsAndThatItMayStillFail(t *testing.T) {
	part := func(tenant string) event.Part {
		return event.Part{Labels: map[string]string{"app": "web", "tenant": tenant}, Cause: event.OOMKilled, Summary: "of " + tenant}
	}
	ended := event.Incident{
		About: event.About{Labels: map[string]string{"app": "web"}}, State: event.Resolved, Resolution: event.Unwatched,
		DownAgain: 2, Parts: []event.Part{part("acme"), part("globex")},
	}
	var out strings.Builder
	if err := render.Print(&out, render.Table, ended, func(p *render.Printer) { describeIncident(p, client.IncidentDetail{Incident: ended}) }); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"may still be failing", "2 times with no ready pod", "  tenant=acme ", "of globex"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	if incidentColour(ended) == render.Green {
		t.Error("it is green, as if it had recovered")
	}
}
