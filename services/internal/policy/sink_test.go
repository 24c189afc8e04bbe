package policy

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSinkMistakesNameTheirPlace(t *testing.T) {
	const hook = "type: webhook, url: 'http://127.0.0.1/hook'"
	const mail = "type: email, host: localhost, from: a@example.com"
	for sink, want := range map[string]string{
		"type: slak":              `type: "slak" is not one of`,
		"type: webhook":           "url: type webhook needs url",
		"type: stdout, token: t":  "token: type stdout takes no token",
		"type: slack":             "url: type slack needs",
		"type: slack, token: t":   "channel: a bot token needs a channel",
		"type: alertmanager":      "either url or urls",
		"type: stdout, logs: dim": "logs: must be on or off",
		"type: slack, url: 'http://127.0.0.1/', channelFrom: team":         "channelFrom: an incoming webhook",
		"type: teams, url: 'example.com/hunter2'":                          "url: want a URL",
		"type: pagerduty, routingKey: '${hunter2'":                         "routingKey: a reference must be",
		"type: pagerduty, routingKey: k, events: [crash]":                  "events: type pagerduty takes only incidents",
		"type: alertmanager, urls: ['http://127.0.0.1'], labels: {a-b: c}": "not a Prometheus label name",
		hook + ", events: [crashes]":                                       "events[0]: want crash or incident",
		hook + ", rate: fast":                                              "rate: want a rate",
		hook + ", exclude: {}":                                             "exclude: is empty",
		hook + ", headers: {'a b': c}":                                     "not a header name",
		hook + ", timeout: 1h":                                             "timeout: must be",
		hook + ", template: {title: x}":                                    "set body",
		hook + ", body: '{{.Summery}}'":                                    "can't evaluate field Summery",
		hook + ", body: '{{if}}'":                                          "body: template",
		hook + ", body: '{{range 999999}}xx{{end}}'":                       "more than 256 KiB",
		hook + `, body: '{{if eq .Kind "resolved"}}{{.Nope}}{{end}}'`:      "field Nope",
		hook + ", links: [{name: logs, url: '{{nope}}'}]":                  "links[0].url:",
		mail: "to: type email needs to",
		mail + ", to: b@example.com, helo: 'a b'":                                            "helo: want a host name",
		mail + ", to: b@example.com, auth: plain":                                            "auth: needs username",
		mail + ", to: b@example.com, auth: magic":                                            "auth: want one of",
		mail + ", to: b@example.com, auth: login, tls: none, username: u, password: hunter2": "auth: login would send the password in the clear",
		"type: alertmanager, url: 'http://127.0.0.1', labels: {team: '{{.Tem}}'}":            "labels.team: template",
		hook + ", body: '{{range .Incident.Parts}}{{.Nope}}{{end}}'":                         "field Nope",
		mail + ", to: nobody":                    "to[0]:",
		mail + ", to: b@example.com, tls: maybe": "tls: want starttls",
	} {
		_, err := Parse("p.yaml", []byte("sinks:\n- {name: first, type: stdout}\n- {name: s, "+sink+"}"))
		if err == nil || !strings.HasPrefix(err.Error(), "p.yaml:3: sinks[1]") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q on line 3", sink, err, want)
		}
	}
	_, err := Parse("p.yaml", []byte("sinks:\n- {name: s, type: stdout}\n- {name: s, type: stdout}"))
	if err == nil || !strings.Contains(err.Error(), "p.yaml:3: sinks[1].name: another sink") {
		t.Errorf("two sinks of one name gave %v", err)
	}
}

func TestSinkWarnings(t *testing.T) {
	t.Setenv("SHORT", "aHVudGVyMg==")
	const url = ", url: 'http://127.0.0.1/'"
	for sink, want := range map[string]string{
		"type: slack, channel: ops" + url:                                                                   "channel: it is ignored",
		"type: slack, channel: ops, token: t" + url:                                                         "",
		"type: slack, channel: ops, token: t, url: 'https://hooks.slack.com/x'":                             "url: it is an incoming webhook",
		"type: teams, url: 'https://a.webhook.office.com/x'":                                                "url: it is an Office 365 connector",
		"type: telegram, token: t, channel: '-5', topic: 7":                                                 "channel: a group with topics",
		"type: telegram, token: t, channel: '-1005', topic: 1":                                              "",
		"type: alertmanager, labels: {severity: critical}" + url:                                            "labels: with a severity",
		"type: alertmanager, labels: {severity: critical, alertname: '" + perWorkloadAlertname + "'}" + url: "",
		"type: webhook, secret: '${SHORT}'" + url:                                                           "secret: as base64 it is under 24 bytes",
		"type: webhook, secret: 'whsec_${SHORT}'" + url:                                                     "secret: as base64 it is under 24 bytes",
		"type: webhook, secret: 'not base64'" + url:                                                         "secret: it is not base64",
		"type: webhook, secret: whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw" + url:                               "",
		"type: webhook, secret: '${SINK_UNSET}'" + url:                                                      "",
	} {
		p, err := Parse("p.yaml", []byte("sinks: [{name: s, "+sink+"}]"))
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(p.Sinks[0].Warnings(), "\n"); !strings.HasPrefix(got, want) || want == "" && got != "" || strings.Contains(got, "aHVudGVyMg") {
			t.Errorf("%s: got %q, want %q", sink, got, want)
		}
	}
}

func TestSinkListsTheFileOfEverySecret(t *testing.T) {
	sink, want := Sink{CAFile: "caFile"}, []string{"caFile"}
	for field, value := range reflect.ValueOf(&sink).Elem().Fields() {
		secret := NewSecret("$${file:escaped} ${VAR} ${file:" + field.Name + "}")
		for _, candidate := range []any{secret, []Secret{secret}, map[string]Secret{"a": secret}} {
			if reflect.TypeOf(candidate) == field.Type {
				value.Set(reflect.ValueOf(candidate))
				want = append(want, field.Name)
			}
		}
	}
	if slices.Sort(want); !slices.Equal(sink.Files(), want) {
		t.Errorf("got %v, want %v", sink.Files(), want)
	}
}

func TestSinkRates(t *testing.T) {
	for written, want := range map[string]time.Duration{"1/s": time.Second, "25/5m": 12 * time.Second, "unlimited": 0} {
		var rate Rate
		if err := rate.UnmarshalText([]byte(written)); err != nil || rate.Interval() != want {
			t.Errorf("%s: every %s, %v", written, rate.Interval(), err)
		}
	}
}

func TestSecretResolves(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(file, []byte("from-${file}\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SINK_KEY", "from-env")
	got, err := NewSecret("${SINK_KEY} ${file:" + file + "} $${SINK_KEY} $5").Resolve()
	if want := "from-env from-${file} ${SINK_KEY} $5"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, name := range []string{"SINK_UNSET", "file:" + file + ".missing"} {
		if _, err := NewSecret("${" + name + "}").Resolve(); err == nil || !strings.Contains(err.Error(), strings.TrimPrefix(name, "file:")) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestSecretIsNeverPrinted(t *testing.T) {
	sink := Sink{Token: NewSecret("hunter2"), Headers: map[string]Secret{"A": NewSecret("hunter2")}}
	var out strings.Builder
	fmt.Fprintf(&out, "%v %+v %#v %q %+v", sink, sink, sink, sink.Token, struct{ hidden Sink }{sink})
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "sink", sink, "token", sink.Token)
	if err := json.NewEncoder(&out).Encode(sink); err != nil || strings.Contains(out.String(), "hunter2") {
		t.Errorf("%v: %s", err, &out)
	}
}

func TestSinkManualMatchesTheCode(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/sinks.md")
	if err != nil {
		t.Fatal(err)
	}
	shown := map[SinkType]bool{}
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1) {
		p, err := Parse("example", example[1])
		if err != nil {
			t.Fatalf("%v in\n%s", err, example[1])
		}
		for _, sink := range p.Sinks {
			shown[sink.Type] = true
		}
	}
	if len(shown) != len(sinkKeys) {
		t.Errorf("there are examples only of %v", shown)
	}
	for field := range reflect.TypeFor[Sink]().Fields() {
		if key := field.Tag.Get("yaml"); !strings.Contains(string(manual), "`"+key+"`") {
			t.Errorf("the manual does not describe %s", key)
		}
	}
}
