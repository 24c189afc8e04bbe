package remote

import (
	"net/http"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func answerReports(mux *http.ServeMux, incident event.Incident) {
	figures := client.ReportFigures{Incidents: 2, Acknowledged: 1, TimeToAcknowledge: &client.Durations{MedianSeconds: 300}}
	answer(mux, "/api/v1/report", client.Report{
		By: client.ByTeam, CatchingUp: true, Total: figures, Groups: []client.ReportGroup{{Name: "=" + hostile, ReportFigures: figures}}, OmittedGroups: 4,
		Recurring: []client.RecurringBug{{Fingerprint: "5be1c07a", Incidents: 2}},
	})
	answer(mux, "/api/v1/incidents/again", client.IncidentDetail{Incident: incident, SeenBefore: &client.SeenBefore{Summary: "It was seen in " + hostile}})
}

func TestReport(t *testing.T) {
	for line, wants := range map[string][]string{
		"report --since 7d --by team -n shop": {
			"GET /api/v1/report?by=team&namespace=shop&since=7d ", "History begins at", "yet to be summarized", "Showing 1 of 5", "median 5m", "=boom", "5be1c07a",
		},
		"report -o markdown": {"\n| =boom | 2 |"},
		"report -o csv":      {"team,incidents,", "\n'=boom,2,", "Showing 1 of 5"},
		"report -o json":     {`"medianSeconds": 300`},
		"report -o pdf":      {`"pdf" is not one of table, json, yaml, markdown, csv`},
		"incidents again":    {"It was seen in boom"},
	} {
		got := execute(t, line)
		for _, want := range wants {
			if !strings.Contains(got, want) || strings.ContainsAny(got, "\x1b\a\u009b\u202e") {
				t.Errorf("%s: want %q, and only text, in %q", line, want, got)
			}
		}
	}
}
