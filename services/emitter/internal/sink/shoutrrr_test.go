package sink

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// shoutrrrURLs holds the services that can be pointed at a stand-in without TLS. Each secret holds "zq".
var shoutrrrURLs = []string{
	"ntfy://:zq-password@%s/zq?scheme=http", "gotify://%s/Azq456789012345?disabletls=yes", "generic://%s/zq?disabletls=yes&@key=zq2",
	"generic+http://%s/hook?key=zq", "matrix://:zq@%s/?rooms=!room&disabletls=yes", "bark://:zq@%s/?scheme=http",
	"signal://:zq@%s/+15550100/+15550101?disabletls=yes",
}

func shoutrrrKeys(format string, server *standIn) string {
	return fmt.Sprintf("type: shoutrrr, url: '"+format+"'", server.Listener.Addr())
}

func acceptShoutrrr(w http.ResponseWriter, _ received) {
	fmt.Fprint(w, `{"code":200,"room_id":"!room","access_token":"session","flows":[{"type":"m.login.password"}]}`)
}

func TestShoutrrrListsAgree(t *testing.T) {
	if names := slices.Sorted(maps.Keys(shoutrrrServices)); !slices.Equal(names, policy.ShoutrrrServices) {
		t.Errorf("the sink has %v, and the policy %v", names, policy.ShoutrrrServices)
	}
}

func TestShoutrrrTakesTheManualsURLs(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/sinks.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| [^|]+ \\| `(([a-z]+)[+a-z]*://[^`]+)`.* \\| ([0-9,]+) \\|$").FindAllStringSubmatch(string(manual), -1)
	if len(rows) != len(shoutrrrServices) {
		t.Errorf("the manual has %d services", len(rows))
	}
	filled := strings.NewReplacer("TOKEN", strings.Repeat("t", 34), "FROM", "15550100", "+TO", "+15550101").Replace
	for _, row := range rows {
		_, err := New(configOf(t, "type: shoutrrr, url: '"+filled(row[1])+"'"))
		if size := strings.ReplaceAll(row[3], ",", ""); err != nil || size != fmt.Sprint(shoutrrrServices[row[2]].size) {
			t.Errorf("%s, %s bytes: %v", row[1], size, err)
		}
	}
}

func TestShoutrrrDelivers(t *testing.T) {
	opened, _ := sample()
	for _, format := range shoutrrrURLs {
		server := newStandIn(t, acceptShoutrrr)
		send(t, linkingSender(t, "%s", shoutrrrKeys(format, server)), Notice{Event: opened})
		got := server.last().Header.Get("Title") + server.last().body
		for _, want := range []string{"crashfeed-test/sample OOMKilled", sampleLog, home + "/#/incidents/" + opened.Incident.ID} {
			if !strings.Contains(got, want) {
				t.Errorf("%s: no %q in %s", format, want, got)
			}
		}
	}
}

func TestShoutrrrKeepsNothingOfTheLastMessage(t *testing.T) {
	opened, resolved := sample()
	server := newStandIn(t, acceptShoutrrr)
	sender := senderOf(t, "%s, links: [{name: Logs, url: '{{if eq .Kind \"opened\"}}https://example.com{{end}}'}]", shoutrrrKeys(shoutrrrURLs[0], server))
	send(t, sender, Notice{Event: opened})
	send(t, sender, Notice{Event: resolved})
	first, second := server.all()[0].Header, server.last().Header
	if first.Get("Click") != "https://example.com" || second.Get("Click") != "" || len(second["Title"]) != 1 || !strings.Contains(second.Get("Title"), "recovered") {
		t.Errorf("first %v, then %v", first, second)
	}
}

func TestShoutrrrLogsInToMatrixOnce(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, acceptShoutrrr)
	sender := senderOf(t, "%s", shoutrrrKeys("matrix://bot:zq@%s/?rooms=!room&disabletls=yes", server))
	if len(server.all()) > 0 {
		t.Fatal("making the sender contacted the service")
	}
	send(t, sender, Notice{Event: opened})
	send(t, sender, Notice{Event: opened})
	logins := slices.DeleteFunc(server.all(), func(r received) bool { return !strings.Contains(r.body, "m.login.password") })
	if len(logins) != 1 {
		t.Errorf("%d logins", len(logins))
	}
}

func TestShoutrrrFailuresHideTheURL(t *testing.T) {
	opened, _ := sample()
	for _, status := range []int{0, 302, 403, 429, 503} {
		server := newStandIn(t, func(w http.ResponseWriter, r received) {
			w.Header().Set("Location", "/zq")
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"error":%[1]q,"message":%[1]q,"errorDescription":%[1]q}`, r.Host+r.RequestURI+r.Header.Get("Key")+" "+r.Header.Get("Authorization"))
		})
		if status == 0 {
			server.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		}
		for i, format := range shoutrrrURLs {
			if status == 302 && i > 3 {
				continue
			}
			_, err := senderOf(t, "%s", shoutrrrKeys(format, server)).Send(t.Context(), Notice{Event: opened})
			if err == nil || strings.Contains(err.Error(), "zq") || strings.Contains(err.Error(), server.Listener.Addr().String()) {
				t.Fatalf("%s, %d: %v", format, status, err)
			}
			// The library says nothing of the status for the services after the first four.
			refused := status == 302 || status == 403
			if IsPermanent(err) && !refused || i <= 3 && IsPermanent(err) != refused || i <= 1 && status == 429 && RetryAfter(err) != 7*time.Second {
				t.Errorf("%s, %d: %#v", format, status, err)
			}
		}
	}
}

func TestShoutrrrTimesOut(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, func(http.ResponseWriter, received) { <-t.Context().Done() })
	for _, format := range shoutrrrURLs {
		_, err := senderOf(t, "%s, timeout: 20ms", shoutrrrKeys(format, server)).Send(t.Context(), Notice{Event: opened})
		if !failureOf(err).TimedOut || IsPermanent(err) {
			t.Errorf("%s: %#v", format, err)
		}
	}
}

func TestShoutrrrChecksItsURLWithoutShowingIt(t *testing.T) {
	for raw, want := range map[string]string{
		"ntfy://zq.example.com":                  "topic is required",
		"ntfy://example.com/topic?priority=zq":   "ntfy does not take it",
		"pushover://zq":                          "pushover does not take it",
		"matrix://bot:zq@example.com/?rooms=,":   "matrix does not take it",
		"generic://example.com/zq?template=mine": "the only template is JSON",
		"nfty://example.com/zq":                  "ntfy",
		"pagerduty://zq":                         "use type: pagerduty",
		"smtp://zq@example.com":                  "use type: email",
		"ntfy+https://example.com/zq":            "generic+https",
		"ntfy://user:zq%zz@example.com/topic":    "want a shoutrrr URL",
		"zq":                                     "want a shoutrrr URL",
	} {
		t.Setenv("SHOUTRRR_URL", raw)
		_, err := New(configOf(t, "type: shoutrrr, url: '${SHOUTRRR_URL}'"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "zq") {
			t.Errorf("%s: %v", raw, err)
		}
	}
}

func TestShoutrrrTextStaysTextAndFits(t *testing.T) {
	for name, service := range shoutrrrServices {
		sender := &shoutrrr{writer: writer{new(message.Composer)}, shoutrrrService: service}
		// The first notices hold every kind of markup, and the others long runs of what grows when it is escaped.
		for _, n := range append(slices.Concat(unruly()[:4], unruly()[14:16]), storm()) {
			n.ExternalURL = policy.ExternalURL(home + strings.Repeat("/x", 80))
			got := service.word(sender.message(n))
			if len(got) > service.size || !utf8.ValidString(got) || strings.ContainsAny(got, "\r\x1b") {
				t.Errorf("%s: %d bytes: %.200q", name, len(got), got)
			}
			markdown := slices.Contains([]string{"notifiarr", "rocketchat", "zulip"}, name)
			chat := markdown || slices.Contains([]string{"lark", "matrix", "wecom"}, name)
			if chat && (strings.Contains(got, "@here") || strings.Contains(got, "<@")) || markdown && strings.Count(got, "`") != 6 {
				t.Errorf("%s: %.500q", name, got)
			}
		}
	}
}
