package sink

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

type genieAlert struct {
	Message, Alias, Description, Priority, User, Note string
	Details                                           map[string]string
	count                                             int
	acknowledged, closed                              bool
}

// genie is a stand-in for the Alert API. Like that, it takes a second create for a repeat, and a change to no alert with a 202.
type genie struct {
	*standIn
	mu          sync.Mutex
	alerts      []genieAlert
	updateError int
}

func newGenie(t *testing.T) *genie {
	g := &genie{}
	g.standIn = newStandIn(t, func(w http.ResponseWriter, r received) {
		g.mu.Lock()
		defer g.mu.Unlock()
		w.WriteHeader(g.serve(r))
	})
	return g
}

func (g *genie) serve(r received) int {
	var in genieAlert
	_, rest, known := strings.Cut(r.URL.Path, "/v2/alerts")
	alias, what, _ := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
	switch {
	case r.Header.Get("Authorization") != "GenieKey key":
		return http.StatusUnauthorized
	case !known, alias != "" && r.URL.Query().Get("identifierType") != "alias":
		return http.StatusNotFound
	case !r.decode(&in), alias == "" && in.Message == "", utf8.RuneCountInString(in.Message) > 130, utf8.RuneCountInString(in.Description) > 15000,
		len(in.User) > 100, len(fmt.Sprint(in.Details)) > 8000:
		return http.StatusUnprocessableEntity
	case r.Method == http.MethodPut && g.updateError != 0:
		return g.updateError
	}
	i := slices.IndexFunc(g.alerts, func(a genieAlert) bool { return !a.closed && a.Alias == alias+in.Alias })
	if i < 0 {
		if alias == "" {
			g.alerts = append(g.alerts, in)
		}
		return http.StatusAccepted
	}
	switch a := &g.alerts[i]; r.Method + " " + what {
	case "POST ":
		a.count++
	case "PUT message":
		a.Message = in.Message
	case "PUT description":
		a.Description = in.Description
	case "PUT priority":
		a.Priority = in.Priority
	case "POST acknowledge", "POST unacknowledge":
		a.acknowledged, a.User, a.Note = what == "acknowledge", in.User, in.Note
	case "POST close":
		a.closed, a.Note = true, in.Note
	default:
		return http.StatusNotFound
	}
	return http.StatusAccepted
}

func (g *genie) now() []genieAlert {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.alerts)
}

func TestOpsgenieAlertFollowsItsIncident(t *testing.T) {
	for _, keys := range []string{"type: opsgenie, url: '%s'", "type: jsm, url: '%s/jsm/ops/integration/'"} {
		g := newGenie(t)
		sender := linkingSender(t, keys+", apiKey: key", g.URL)
		opened, resolved := sample()
		var handle Handle
		after := func(n Notice, what string, holds func(genieAlert) bool) {
			t.Helper()
			n.Handle = handle
			handle = send(t, sender, n)
			if all := g.now(); len(all) != 1 || !holds(all[0]) {
				t.Fatalf("%s: %s: %+v", keys, what, all)
			}
		}
		after(Notice{Event: opened}, "opened", func(a genieAlert) bool {
			return a.Alias == opened.Incident.ID && a.Priority == "P3" && strings.Contains(a.Description, sampleLog) &&
				a.Details["link"] == home+"/#/incidents/"+a.Alias
		})
		ack := &client.Ack{By: "ops", As: "shop", Comment: "rolling back"}
		after(Notice{Action: Acknowledge, Event: opened, Ack: ack}, "acknowledged", func(a genieAlert) bool {
			return a.acknowledged && a.User == "ops" && strings.Contains(a.Note, "rolling back") && a.count == 0
		})
		after(Notice{Action: Unacknowledge, Event: opened}, "taken back", func(a genieAlert) bool { return !a.acknowledged })
		after(Notice{Event: worsened(opened), Told: true, Escalates: true}, "worse", func(a genieAlert) bool {
			return a.Priority == "P1" && strings.Contains(a.Message, "worse")
		})
		other := *opened.Incident
		other.ID, other.Workload.Name = "other", "other"
		folded := &outage.Outage{Members: []outage.Member{{Incident: opened.Incident}, {Incident: &other}}}
		lead := opened
		lead.Incident = &other
		after(Notice{Event: lead, Outage: folded, Key: opened.Incident.ID, Told: true}, "an outage", func(a genieAlert) bool {
			return strings.Contains(a.Description, "One outage of 2") && strings.Contains(a.Description, "/#/outages/")
		})
		after(Notice{Event: resolved}, "closed", func(a genieAlert) bool { return a.closed && strings.Contains(a.Note, "recovered") })
		after(Notice{Event: opened, Told: true}, "a late update", func(a genieAlert) bool { return a.closed })
	}
}

func TestOpsgenieSharedPageAndSecondOutage(t *testing.T) {
	g := newGenie(t)
	sender := senderOf(t, "type: opsgenie, apiKey: key, url: '%s'", g.URL)
	opened, resolved := sample()
	send(t, sender, Notice{Shared: &SharedPage{Key: "before/prod", Open: []event.Event{opened}}})
	if send(t, sender, Notice{Action: Resolve, Shared: &SharedPage{Key: "before/prod"}}); g.last().URL.EscapedPath() != "/v2/alerts/before%2Fprod/close" {
		t.Errorf("closed by %s", g.last().URL)
	}
	handle := send(t, sender, Notice{Event: opened})
	down := worsened(opened)
	down.Incident.DownAgain, down.Incident.Pods.Ready = 1, 0
	handle = send(t, sender, Notice{Event: down, Handle: handle, Told: true, Escalates: true})
	send(t, sender, Notice{Action: Acknowledge, Event: down, Handle: handle, Ack: &client.Ack{By: "ops"}})
	send(t, sender, Notice{Event: resolved, Handle: handle})
	if all := g.now()[1:]; len(all) != 2 || slices.ContainsFunc(all, func(a genieAlert) bool { return !a.closed || !a.acknowledged }) {
		t.Errorf("%+v", all)
	}
}

func TestOpsgenieUpdateThatFails(t *testing.T) {
	opened, _ := sample()
	for status, retried := range map[int]bool{http.StatusForbidden: false, http.StatusTooManyRequests: true} {
		g := newGenie(t)
		g.updateError = status
		var heard warnings
		_, err := senderOf(t, "type: opsgenie, apiKey: key, url: '%s'", g.URL).Send(t.Context(), Notice{Action: Edit, Event: opened, Warn: heard.add})
		if (err != nil) != retried || IsPermanent(err) || strings.Contains(heard.String(), "out of date") == retried {
			t.Errorf("%d: %v, %s", status, err, heard.String())
		}
	}
}

func TestOpsgenieTakesAnyText(t *testing.T) {
	g := newGenie(t)
	sender := senderOf(t, "type: opsgenie, apiKey: key, url: '%s'", g.URL)
	for _, n := range unruly() {
		send(t, sender, n)
	}
	for _, a := range g.now() {
		if strings.Contains(a.Description, "<b>") || strings.Contains(a.Description, "\x1b") {
			t.Errorf("%.300q", a.Description)
		}
	}
}
