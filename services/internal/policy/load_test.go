package policy

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const examplePolicy = `thresholds: {recoverAfter: 45m, startupGrace: 0}
ignore:
  - namespaces: ci-*
  - {name: steps, ownerKinds: [Workflow], labels: "stage!=prod"}
  - {namespaces: [shop], workloads: ["canary-?"]}
rules:
  - cause: RoleCheckFailed
    match: &role {kind: Pod, reason: checkRole, json: {event: Failed}}
    until: {<<: *role, json: {event: Success}}
logs: {off: [pay*], lines: 10}
redact: ['cust-\d+']
labels: [example.com/*, "kubectl*"]
kubernetesEvents: off
heartbeat: {url: "${NOT_SET_HERE}"}
sinks:
  - {name: a, type: slack, token: "${NOR_THIS}", channel: "#x", channelFrom: chat/room, match: {labels: "squad=a", causes: RoleCheckFailed}}
`

func parsed(t *testing.T, source string) *Policy {
	t.Helper()
	p, err := Parse("policy.yaml", []byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPolicyIsApplied(t *testing.T) {
	p := parsed(t, examplePolicy)
	rule := p.Rules[0]
	for name, ok := range map[string]bool{
		"threshold":     p.Thresholds.RecoverAfter == 45*time.Minute && p.Thresholds.MaxRecoverAfter == 45*time.Minute,
		"defaults":      p.Thresholds.StuckAfter == time.Minute && p.Logs.Bytes == 8192 && p.Heartbeat.Every == time.Minute,
		"merged until":  rule.Until.Reason == "checkRole" && rule.Until.JSON["event"] == "Success" && rule.QuietFor == 24*time.Hour,
		"logs":          p.Logs.Allowed("shop") && !p.Logs.Allowed("payments") && !parsed(t, "logs: off").Logs.Allowed("shop"),
		"redact":        p.Redactor().Text("cust-7") == "[REDACTED]",
		"events":        !bool(p.KubernetesEvents) && bool(Default().KubernetesEvents),
		"carried":       p.Carries("team") && p.Carries("example.com/a") && p.Carries("squad") && p.Carries("chat/room"),
		"not carried":   !p.Carries("stage") && !p.Carries(lastApplied),
		"by namespace":  p.Ignored(Subject{Namespace: "ci-7"}) == "ignore[0]",
		"by owner":      p.Ignored(Subject{Kinds: []string{"Job", "Workflow"}}) == "ignore[steps]",
		"by workload":   p.Ignored(Subject{Namespace: "shop", Workload: event.Ref{Kind: "Job", Name: "canary-1"}}) == "ignore[2]",
		"all must hold": p.Ignored(Subject{Namespace: "shop", Kinds: []string{"Workflow"}, Labels: map[string]string{"stage": "prod"}}) == "",
		"annotation":    Ignores("true") && !Ignores("false") && !Ignores(""),
		"empty":         reflect.DeepEqual(parsed(t, "# nothing\nsinks:\nlogs:\n"), Default()),
	} {
		if !ok {
			t.Error(name)
		}
	}
}

func TestHowItWasSavedMakesNoDifference(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(examplePolicy)
	for _, source := range []string{
		"\uFEFF" + examplePolicy, strings.ReplaceAll(examplePolicy, "\n", "\r\n"), utf16, "---\n" + examplePolicy + "---\n",
		strings.ReplaceAll(examplePolicy, " ", "\u00a0"),
		"me@box:~$ cat policy.yaml\n" + examplePolicy + "me@box:~$ ", "```yaml\n" + examplePolicy + "```\n",
	} {
		if !reflect.DeepEqual(parsed(t, source), parsed(t, examplePolicy)) {
			t.Errorf("%.30q reads differently", source)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 25 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for source, want := range map[string]string{
		"$ cat p\nthresholds:\n  recoverAftr: 1m": `:3: thresholds: unknown key "recoverAftr" (did you mean "recoverAfter"?)`,
		"sink: []":                           `:1: unknown key "sink" (did you mean "sinks"?)`,
		"logs: on\nlogs: off":                `:2: key "logs" is already on line 1`,
		"thresholds: {stuckAfter: 60}":       `:1: thresholds.stuckAfter: "60" is not a duration`,
		"thresholds: {stuckAfter: -1s}":      "is negative",
		"thresholds: {exitLoopCount: 2.5}":   "not a whole number",
		"thresholds:\n  stuckAfter:":         ":2: thresholds.stuckAfter: has no value",
		"logs:\n  burst: 1\n  lines: 0":      ":3: logs.lines: must be from 1",
		"logs: {perSecond: .nan}":            "not a number",
		"logs: never":                        "must be on or off",
		"redact:\n- a\n- '('":                ":3: redact[1]: error parsing regexp",
		"redact: ['x*']":                     "matches empty text",
		"ignore: [{namespaces: []}]":         "would ignore everything",
		"ignore:\n-\n":                       "ignore[0]: has no value",
		"ignore: {namespaces: [a]}":          "must be a list",
		"ignore: [{namespaces: ['^ci-.*']}]": "ignore[0].namespaces[0]: ",
		"ignore: [{labels: 'a b'}]":          "not a label selector",
		"ignore:\n- labels: !team":           "needs quotes",
		"rules: [{cause: bad name}]":         "not a valid Event reason",
		"rules: [{cause: MonitorBlind}]":     "is reserved",
		"rules: [{cause: Mine}]":             "rules[0].match: is required",
		"rules: [{severity: high}]":          "not info, warning or critical",
		"heartbeat: {every: 1m}":             "heartbeat.url: is required",
		"sinks:\n- name: a\n  type: pigeon":  ":3: sinks[0].type: ",
		"sinks: [{name: a, type: stdout, match: {causes: [OOMKiled]}}]": `did you mean "OOMKilled"`,
		"logs:\n\tlines: 1":             ":2: not valid YAML",
		"logs: on\n---\nlogs: off":      ":2: a second document",
		"just words":                    "must be a mapping",
		"a: &a [*a]":                    "nested more than",
		bomb:                            "more than 100000 values",
		strings.Repeat("#", maxBytes+1): "larger than 1 MiB",
	} {
		_, err := Parse("p.yaml", []byte(source))
		if err == nil || !strings.HasPrefix(err.Error(), "p.yaml:") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %q", source, err, want)
		}
	}
}

func TestEventMatch(t *testing.T) {
	m := parsed(t, `rules: [{cause: A, match: {kind: Pod, message: probe, json: {event: Failed, r.codes.1: 7, a.b.ok: false}}}]`).Rules[0].Match
	const object = `{"event":"Failed","r":{"codes":[1,7]},"a.b":{"ok":false}}`
	for message, want := range map[string]bool{
		"probe " + object: true, `probe {x} {"other":1} said ` + object + " twice": true,
		object: false, "probe " + strings.Replace(object, "7", "70", 1): false, "probe " + object[:30]: false,
	} {
		if m.Matches("Pod", "Any", message) != want || m.Matches("Node", "Any", message) {
			t.Errorf("%s: want %v on a pod only", message, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(examplePolicy))
	f.Fuzz(func(t *testing.T, content []byte) {
		if p, err := Parse("p", content); (p == nil) == (err == nil) || err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, %q", p, err)
		}
	})
}
