package sink

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

const deadAddress = "db.example.com:5432"

// outageOf returns the edit of a page whose members logged one address.
func outageOf(members int, handle Handle) Notice {
	var incidents []*event.Incident
	for i := range members {
		incidents = append(incidents, eventtest.Opened(fmt.Sprintf("w%04d%s", i, strings.Repeat("x", 200)), eventtest.Unreachable(deadAddress)).Incident)
	}
	o := outage.Group(incidents)[0]
	lead := event.Event{ID: "edit", Type: event.TypeUpdated, Incident: o.Lead()}
	return Notice{Action: Edit, Event: lead, Outage: o, Key: "first", Handle: handle, Told: true, InPlace: true}
}

func TestEveryServiceCountsAnOutageWhateverItsTemplateAndKeepsLogsOut(t *testing.T) {
	for _, keys := range []string{
		"type: slack", "type: teams", "type: discord", "type: googlechat", "type: mattermost", "type: telegram, token: t, channel: '1'", "type: pagerduty, routingKey: k",
	} {
		for more, tellsAddress := range map[string]bool{"": true, "logs: off": false, "template: {title: mine, text: '{{.Diagnosis.Reason}}'}": false} {
			server := newStandIn(t, accept)
			send(t, senderOf(t, "%s, url: '%s', %s", keys, server.URL, more), outageOf(1000, ""))
			got := strings.ReplaceAll(server.last().body, `\`, "")
			if !strings.Contains(got, "One outage of 1000 incidents") || !strings.Contains(got, "crashfeed outages w0000") ||
				!strings.Contains(got, "DependencyUnreachable") || strings.Contains(got, "5432") != tellsAddress {
				t.Errorf("%s, %s: %s", keys, more, got)
			}
		}
	}
}

func TestSlackEditsAnOutageInPlaceOrElsePostsAnew(t *testing.T) {
	slack, bot := slackBotOf(t)
	first := send(t, bot, Notice{Event: eventtest.Opened("first")})
	if handle, got := send(t, bot, outageOf(2, first)), slack.Messages(); handle != first || len(got) != 1 || !strings.Contains(got[0].Text, "One outage of 2") {
		t.Fatalf("%+v", got)
	}
	slack.FailNext("chat.update", "internal_error", "message_not_found")
	if _, err := bot.Send(t.Context(), outageOf(3, first)); err == nil || IsPermanent(err) {
		t.Fatalf("got %v", err)
	}
	if handle, got := send(t, bot, outageOf(3, first)), slack.Messages(); handle == first || len(got) != 2 || got[1].ThreadTS != "" {
		t.Errorf("%+v", got)
	}
}

func TestDiscordAndTelegramEditAnOutageInPlaceOrElsePostAnew(t *testing.T) {
	for keys, c := range map[string]struct{ first, second Handle }{"type: discord": {"7", "8"}, "type: telegram, token: t, channel: '1'": {"1 7", "1 8"}} {
		for _, gone := range []bool{false, true} {
			server := newStandIn(t, func(w http.ResponseWriter, r received) {
				if gone && (r.Method == http.MethodPatch || strings.HasSuffix(r.URL.Path, "editMessageText")) {
					w.WriteHeader(http.StatusBadRequest)
				}
				fmt.Fprint(w, `{"ok": true, "id": "8", "result": {"message_id": 8}}`)
			})
			handle := send(t, senderOf(t, "%s, url: '%s'", keys, server.URL), outageOf(2, c.first))
			if requests := len(server.all()); gone && (handle != c.second || requests != 2) || !gone && (handle != c.first || requests != 1) {
				t.Errorf("%s, with the message gone: %t: %d requests, and the handle is %q", keys, gone, requests, handle)
			}
		}
	}
}

func TestPagerDutyKeepsAnOutageUnderItsFirstKey(t *testing.T) {
	server := newStandIn(t, pagerDutyRules)
	pager := senderOf(t, "type: pagerduty, routingKey: the-key, url: '%s'", server.URL)
	n := outageOf(3, send(t, pager, Notice{Event: eventtest.Opened("first")}))
	n.Handle = send(t, pager, n)
	if open, paged := openAlerts(server); len(open) != 1 || open[0] != "first" || paged != 1 {
		t.Fatalf("%d pages, and open are %v", paged, open)
	}
	n.Action = Resolve
	send(t, pager, n)
	if open, _ := openAlerts(server); len(open) > 0 {
		t.Errorf("open are %v", open)
	}
}
