package sink

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/outage"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const home = "https://crashfeed.example.com/team"

func linkingSender(t *testing.T, keys string, args ...any) Sender {
	t.Helper()
	p, err := policy.Parse("test", fmt.Appendf(nil, "sinks: [{name: s, %s}]\nexternalURL: %s/", fmt.Sprintf(keys, args...), home))
	if err != nil {
		t.Fatal(err)
	}
	sender, err := New(p.Sinks[0])
	if err != nil {
		t.Fatal(err)
	}
	return sender
}

func TestEveryMessageLinksToWhatItIsAbout(t *testing.T) {
	opened, _ := sample()
	raw, _ := json.Marshal(opened)
	other := *opened.Incident
	other.ID, other.Workload.Name = "other", "other"
	folded := &outage.Outage{Members: []outage.Member{{Incident: &other}, {Incident: opened.Incident}}}
	crash := event.Event{ID: "c1", Type: event.TypeCrash, Crash: &event.Crash{IncidentID: "crashed"}}
	crowded := unruly()[2]
	server := newStandIn(t, accept)
	for _, keys := range append([]string{"type: webhook, body: '{{.Link}}'"}, httpSinks...) {
		keys := fmt.Sprintf("%s, url: '%s'", keys, server.URL)
		traits, sender := TraitsOf(configOf(t, keys)), linkingSender(t, "%s", keys)
		for _, c := range []struct {
			takes  bool
			notice Notice
			want   string
		}{
			{true, Notice{Event: opened, Raw: raw}, "incidents/" + opened.Incident.ID},
			{true, crowded, "incidents/" + crowded.Event.Incident.ID},
			{traits.Class != Pager, Notice{Event: crash}, "incidents/crashed"},
			{traits.Folds, Notice{Event: opened, Outage: folded}, "outages/other"},
			{traits.Digests, storm(), "incidents"},
			{traits.SharedPages, Notice{Shared: &SharedPage{Key: "k", Open: []event.Event{opened}}}, "incidents/" + opened.Incident.ID},
		} {
			if !c.takes {
				continue
			}
			if send(t, sender, c.notice); !strings.Contains(server.last().body, home+"/#/"+c.want) {
				t.Errorf("%s: no link to %s in %.2000s", keys, c.want, server.last().body)
			}
		}
	}
}

func TestLinkInEachServicesOwnPlace(t *testing.T) {
	opened, _ := sample()
	raw, _ := json.Marshal(opened)
	link := home + "/#/incidents/" + opened.Incident.ID
	server := newStandIn(t, accept)
	for keys, want := range map[string]string{
		"type: alertmanager":             `"generatorURL":"` + link + `"`,
		"type: pagerduty, routingKey: k": `"links":[{"href":"` + link + `","text":"Incident"},{"href":"https://logs.example.com"`,
		"type: teams":                    `"title":"Incident","url":"` + link + `"`,
		"type: webhook":                  `,"link":"` + link + `"}`,
	} {
		send(t, linkingSender(t, "%s, url: '%s', links: [{name: Logs, url: 'https://logs.example.com'}]", keys, server.URL), Notice{Event: opened, Raw: raw})
		if body := server.last().body; !strings.Contains(body, want) || !json.Valid([]byte(body)) {
			t.Errorf("%s: want %s in %s", keys, want, body)
		}
	}
	var read event.Event
	send(t, linkingSender(t, "type: webhook, url: '%s'", server.URL), Notice{Event: opened, Raw: raw})
	if !server.last().decode(&read) || read.ID != opened.ID || !json.Valid(raw) {
		t.Errorf("a subscriber reads %+v, and the stream's copy is now %s", read, raw)
	}
}
