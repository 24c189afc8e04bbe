package policy

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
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
		mail:                                     "to: type email needs to",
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
