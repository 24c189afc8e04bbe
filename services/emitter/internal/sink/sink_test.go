package sink

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const sampleLog = "loading catalog cache"

// senderOf builds the sink that a policy file would write with those keys.
func senderOf(t *testing.T, keys string, args ...any) Sender {
	t.Helper()
	sender, err := New(configOf(t, fmt.Sprintf(keys, args...)))
	if err != nil {
		t.Fatal(err)
	}
	return sender
}

func configOf(t *testing.T, keys string) policy.Sink {
	t.Helper()
	p, err := policy.Parse("test", []byte("sinks: [{name: s, "+keys+"}]"))
	if err != nil {
		t.Fatal(err)
	}
	return p.Sinks[0]
}

func send(t *testing.T, s Sender, n Notice) Handle {
	t.Helper()
	handle, err := s.Send(t.Context(), withAction(n))
	if err != nil {
		t.Fatal(err)
	}
	return handle
}

func sample() (opened, resolved event.Event) {
	return message.Sample("prod", time.Now().Add(-time.Minute))
}

// unruly returns incidents whose every text repeats something that a service might take for more than text.
func unruly() []Notice {
	var notices []Notice
	for _, piece := range []string{
		"<http://example.com|bank> <!channel> @here @everyone <users/all> <@U1> ``` [x](http://example.com) <b>*_~ \r\nBcc: x@example.com\r\n.\r\n",
		"&", "<", "@", "`", "*", "😀", "\"\xff\x1b[31m",
	} {
		for _, repeats := range []int{1, 4000 / len(piece)} {
			e, _ := sample()
			in, s := e.Incident, strings.Repeat(piece, repeats)
			in.Workload.Name, in.Summary, in.Affected = s, s, []string{s}
			in.Evidence.Hint, in.Evidence.Log, in.Evidence.LogLine, in.Evidence.Commands = s, strings.Repeat(s, 20), s, []string{s}
			in.Evidence.Change.Fields[0].To = s
			notices = append(notices, Notice{Event: e}, Notice{Event: e, Demo: true, Remark: s})
		}
	}
	return notices
}

// worsened returns the incident's next event, with another cause, severity and labels.
func worsened(e event.Event) event.Event {
	in := *e.Incident
	in.Cause, in.Severity, in.Labels = event.Evicted, event.Critical, map[string]string{"team": "new"}
	e.ID, e.Type, e.Incident = e.ID+"-worse", event.TypeUpdated, &in
	return e
}

// warnings collects what a notice's Warn hears.
type warnings []string

func (w *warnings) add(reason string) { *w = append(*w, reason) }
func (w *warnings) String() string    { return strings.Join(*w, "\n") }

func storm() Notice {
	var n Notice
	for i := range 1000 {
		e, _ := sample()
		e.Incident.ID, e.Incident.Workload.Name, e.Incident.Cause = fmt.Sprint(i), fmt.Sprint("a_long_name_", i), event.Causes()[i%7]
		n.Digest = append(n.Digest, e)
	}
	return n
}

type received struct {
	*http.Request
	body string
}

func (r received) decode(into any) bool { return json.Unmarshal([]byte(r.body), into) == nil }

// standIn records requests, and answers as its function does.
type standIn struct {
	*httptest.Server
	mu       sync.Mutex
	requests []received
}

func newStandIn(t *testing.T, answer func(http.ResponseWriter, received)) *standIn {
	s := &standIn{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.requests = append(s.requests, received{r, string(body)})
		s.mu.Unlock()
		answer(w, received{r, string(body)})
	}))
	t.Cleanup(s.Close)
	return s
}

func accept(w http.ResponseWriter, _ received) { fmt.Fprint(w, `{"ok":true}`) }

func (s *standIn) all() []received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

func (s *standIn) last() received { return s.all()[len(s.all())-1] }

// httpSinks holds every type that speaks HTTP, less its url. Each secret holds "s3cr3t".
var httpSinks = []string{
	"type: slack", "type: slack, channel: c, token: xoxb-s3cr3t", "type: teams", "type: discord", "type: googlechat",
	"type: mattermost", "type: telegram, channel: c, token: '12345:s3cr3t'", "type: pagerduty, routingKey: key-s3cr3t",
	"type: opsgenie, apiKey: key-s3cr3t", "type: jsm, apiKey: key-s3cr3t",
	"type: alertmanager, headers: {Authorization: Bearer am-s3cr3t}", "type: webhook, headers: {X-Key: hook-s3cr3t}",
}

func TestFailuresAreClassifiedAndHideSecrets(t *testing.T) {
	opened, _ := sample()
	for status, wantPermanent := range map[int]bool{302: true, 400: true, 403: true, 404: true, 409: true, 410: true, 408: false, 429: false, 503: false} {
		server := newStandIn(t, func(w http.ResponseWriter, r received) {
			w.Header().Set("Retry-After", "7")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			fmt.Fprint(w, "no\n\x1b[2J", strings.ReplaceAll(r.RequestURI, "/", `\/`), r.URL.Query(), r.Header["Authorization"], r.Header["X-Key"], r.body)
		})
		for _, keys := range httpSinks {
			_, err := senderOf(t, "%s, url: '%s/path-s3cr3t?sig=q%%2Fs3cr3t'", keys, server.URL).Send(t.Context(), Notice{Event: opened})
			ownServer := strings.Contains(keys, "webhook") || strings.Contains(keys, "alertmanager")
			wantPermanent := wantPermanent && (!ownServer || status != 404 && status != 409)
			if err == nil || IsPermanent(err) != wantPermanent || RetryAfter(err) != 7*time.Second {
				t.Fatalf("%s, %d: %#v", keys, status, err)
			}
			if reason := err.Error(); strings.Contains(reason, "s3cr3t") || strings.ContainsAny(reason, "\n\x1b") ||
				len(reason) > maxReasonBytes || !strings.HasPrefix(reason, fmt.Sprint("HTTP ", status)) {
				t.Errorf("%s: %q", keys, reason)
			}
		}
		if got := len(server.all()); got != len(httpSinks) {
			t.Errorf("%d: %d requests for %d sends", status, got, len(httpSinks))
		}
	}
}

func TestHangingServerIsRetried(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, func(_ http.ResponseWriter, r received) { <-r.Context().Done() })
	for _, keys := range httpSinks {
		_, err := senderOf(t, "%s, timeout: 20ms, url: '%s/s3cr3t'", keys, server.URL).Send(t.Context(), Notice{Event: opened})
		if err == nil || IsPermanent(err) || strings.Contains(err.Error(), "s3cr3t") || !strings.Contains(err.Error(), "timeout") {
			t.Errorf("%s: %#v", keys, err)
		}
	}
}

func TestRetryAfterForms(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-3": 0, "NaN": 0, "1.5": 1500 * time.Millisecond, "1e99": time.Hour,
		"Wed, 21 Oct 2015 07:28:00 GMT": 0, "Fri, 21 Oct 2101 07:28:00 GMT": time.Hour,
	} {
		if got := parseRetryAfter(header); got != want {
			t.Errorf("%q: %s, want %s", header, got, want)
		}
	}
}

func TestLogsOff(t *testing.T) {
	opened, _ := sample()
	opened.Incident.Parts = []event.Part{{Evidence: opened.Incident.Evidence}, {Evidence: opened.Incident.Evidence}}
	raw, _ := json.Marshal(opened)
	server := newStandIn(t, accept)
	for _, keys := range append([]string{"type: webhook, body: '{{json .}}'"}, httpSinks...) {
		for _, logs := range []string{"off", "on"} {
			send(t, senderOf(t, "%s, url: '%s', logs: %s", keys, server.URL, logs), Notice{Event: opened, Raw: raw})
			if strings.Contains(server.last().body, sampleLog) != (logs == "on") {
				t.Errorf("%s, logs %s: %s", keys, logs, server.last().body)
			}
		}
	}
}

func TestLinksReachEveryService(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, accept)
	for _, keys := range httpSinks[:len(httpSinks)-1] {
		send(t, senderOf(t, "%s, url: '%s', links: [{name: Logs, url: 'https://example.com/{{.Pod}}'}]", keys, server.URL), Notice{Event: opened})
		if !strings.Contains(server.last().body, "https://example.com/sample-7d9f-x2k") {
			t.Errorf("%s: %s", keys, server.last().body)
		}
	}
}

func TestProxy(t *testing.T) {
	opened, _ := sample()
	target, proxy := newStandIn(t, accept), newStandIn(t, accept)
	send(t, senderOf(t, "type: webhook, url: '%s/hook', proxy: '%s'", target.URL, proxy.URL), Notice{Event: opened})
	if len(target.all()) != 0 || proxy.last().RequestURI != target.URL+"/hook" {
		t.Errorf("the proxy got %s", proxy.last().RequestURI)
	}
}

// tlsServer returns a server and the file that holds its certificate.
func tlsServer(t *testing.T) (*httptest.Server, string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return server, path
}

func TestCustomCA(t *testing.T) {
	opened, _ := sample()
	server, ca := tlsServer(t)
	_, err := senderOf(t, "type: webhook, url: '%s'", server.URL).Send(t.Context(), Notice{Event: opened})
	if err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown CA gave %v", err)
	}
	send(t, senderOf(t, "type: webhook, url: '%s', caFile: '%s'", server.URL, ca), Notice{Event: opened})
}

func TestNewNamesTheKeyAndNotTheValue(t *testing.T) {
	t.Setenv("BAD", "s3cr3t\nvalue")
	const hook = "type: webhook, url: 'http://127.0.0.1/', "
	for keys, want := range map[string]string{
		"type: teams, url: '${UNSET_URL}'": "sink s: url: variable UNSET_URL is not set",
		"type: teams, url: '${BAD}'":       "sink s: url: want a URL",
		hook + "headers: {A: '${BAD}'}":    "sink s: headers.A: holds a line break",
		hook + "proxy: '${BAD}'":           "sink s: proxy: want a URL",
		hook + "secret: 'whsec_${BAD}'":    "sink s: secret: what follows whsec_",
		hook + "caFile: sink.go":           "sink s: caFile: sink.go holds no PEM",
	} {
		if _, err := New(configOf(t, keys)); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: %v", keys, err)
		}
	}
}

func TestRateOverridesTheTypes(t *testing.T) {
	const teams = "type: teams, url: 'http://127.0.0.1/'"
	own, set := TraitsOf(configOf(t, teams)), TraitsOf(configOf(t, teams+", rate: unlimited"))
	if own.Rate.Interval() != 12*time.Second || set.Rate.Interval() != 0 || !set.Digests {
		t.Errorf("%+v, %+v", own, set)
	}
}

// withAction gives a notice that names no action the one that the router would.
func withAction(n Notice) Notice {
	switch {
	case n.Action != Open || n.Shared != nil:
	case n.Event.Incident == nil:
		n.Action = Post
	case n.Event.Type == event.TypeResolved:
		n.Action = Resolve
	case !n.RemindAt.IsZero():
		n.Action = Remind
	case n.Told:
		n.Action = Edit
	}
	return n
}

func TestLogsOffTakesTheLineOutOfACrash(t *testing.T) {
	crash := event.Event{ID: "c1", Type: event.TypeCrash, Crash: &event.Crash{LogLine: sampleLog}}
	raw, _ := json.Marshal(crash)
	server := newStandIn(t, accept)
	for _, keys := range []string{"type: webhook", "type: webhook, body: '{{json .}}'"} {
		for _, logs := range []string{"off", "on"} {
			send(t, senderOf(t, "%s, url: '%s', logs: %s", keys, server.URL, logs), Notice{Event: crash, Raw: raw})
			if strings.Contains(server.last().body, sampleLog) != (logs == "on") {
				t.Errorf("%s, logs %s: %s", keys, logs, server.last().body)
			}
		}
	}
}
