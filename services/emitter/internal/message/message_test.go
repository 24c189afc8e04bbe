package message

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

var began = time.Date(2026, 3, 4, 3, 2, 0, 0, time.UTC)

func checkout(kind event.Type) event.Event {
	return event.Event{ID: "e1", Type: kind, Incident: &event.Incident{
		About: event.About{
			Cluster: "prod-eu1", Namespace: "shop", Workload: event.Ref{Kind: "Deployment", Name: "checkout"},
			Cause: event.OOMKilled, Summary: "Container app was OOM-killed", Labels: map[string]string{"team": "shop"},
		},
		ID: "i1", Version: 1, Severity: event.Critical, OpenedAt: began, CrashCount: 9,
		Pods: event.Pods{Total: 6, Examples: []string{"checkout-7d9f-x2k"}},
		Evidence: event.Evidence{
			Log: "starting\nloading catalog cache (412000 items)\n", Hint: "The memory limit is 256Mi.",
			Commands: []string{"kubectl -n shop logs checkout-7d9f-x2k -c app --previous"},
			Change: &event.Change{
				Revision: "42", PreviousRevision: "41", At: began.Add(-2 * time.Minute), OnlyNewRevisionFailing: true,
				Undo: "kubectl -n shop rollout undo deploy/checkout",
				Fields: []event.FieldChange{
					{Field: "image", From: "example.com:5000/checkout:1.8.3", To: "example.com:5000/checkout:1.9.0"},
					{Field: "memory limit", From: "512Mi", To: "256Mi"}, {Field: "args --auth", To: "added"},
				},
			},
		},
	}}
}

func compose(t *testing.T, config policy.Sink, e event.Event, remindAt time.Time) Message {
	t.Helper()
	composer, err := NewComposer(config)
	if err != nil {
		t.Fatal(err)
	}
	return composer.Compose(e, remindAt)
}

func TestWording(t *testing.T) {
	ended := func(how event.Resolution, ready int) event.Event {
		e := checkout(event.TypeResolved)
		e.Incident.Resolution, e.Incident.ResolvedAt, e.Incident.Pods.Ready = how, began.Add(70*time.Minute), ready
		return e
	}
	for want, e := range map[string]event.Event{
		`shop/checkout OOMKilled · prod-eu1 · 0/6 ready · critical
Container app was OOM-killed. 9 crashes since Mar 4 03:02 UTC.
The memory limit is 256Mi.
Began 2m after revision 42: image 1.8.3 → 1.9.0, memory limit 512Mi → 256Mi, args --auth added. Revision 41 ran well.
Last log: loading catalog cache (412000 items)
Next: kubectl -n shop rollout undo deploy/checkout · kubectl -n shop logs checkout-7d9f-x2k -c app --previous`: checkout(event.TypeOpened),

		`shop/checkout recovered after 1h 10m · prod-eu1 · 6/6 ready · was OOMKilled
Container app was OOM-killed. 9 crashes in all.`: ended(event.Recovered, 6),

		`shop/checkout deleted after 1h 10m · prod-eu1 · was OOMKilled
It did not recover: it was removed or scaled to zero.
Container app was OOM-killed. 9 crashes in all.`: ended(event.Deleted, 0),

		`shop/checkout no longer watched after 1h 10m · prod-eu1 · was OOMKilled
It may still be failing: crashfeed has stopped watching it.
Container app was OOM-killed. 9 crashes in all.`: ended(event.Unwatched, 2),

		`node n1 NodeLost · prod · 2 workloads · critical
Node n1 is not ready.
Flapping: 2 incidents in a row.
Workloads on it: a/b, c/d.`: {Type: event.TypeOpened, Incident: &event.Incident{
			About:    event.About{Cluster: "prod", Workload: event.Ref{Kind: "Node", Name: "n1"}, Cause: event.NodeLost, Summary: "Node n1 is not ready."},
			Severity: event.Critical, Affected: []string{"a/b", "c/d"}, Flaps: 1,
		}},

		`shop/checkout OOMKilled · prod-eu1 · pod p crashed
Container app was OOM-killed.
container app · exit code 137 · SIGKILL · 3 restarts · 2 unseen`: {Type: event.TypeCrash, Crash: &event.Crash{
			About: checkout(event.TypeOpened).About(), Pod: "p", Container: "app", ExitCode: new(137), Signal: "SIGKILL", RestartCount: 3, MissedRestarts: 2,
		}},
	} {
		if diff := cmp.Diff(want, compose(t, policy.Sink{}, e, time.Time{}).String()); diff != "" {
			t.Error(diff)
		}
	}
	if update := compose(t, policy.Sink{}, checkout(event.TypeUpdated), time.Time{}); !strings.HasPrefix(update.Title, "Still failing: shop/checkout") {
		t.Errorf("update: %s", update.Title)
	}
	reminder := compose(t, policy.Sink{}, checkout(event.TypeOpened), began.Add(4*time.Hour))
	if !strings.HasPrefix(reminder.Title, "Still failing after 4h: shop/checkout OOMKilled") {
		t.Errorf("reminder: %s", reminder.Title)
	}
}

func TestEscalationWording(t *testing.T) {
	for _, c := range []struct {
		downAgain, ready int
		escalates        bool
		title, line      string
	}{
		{1, 0, true, "Down again: shop/checkout", "It has no ready pod again."},
		{1, 0, false, "Still failing: shop/checkout", "It has no ready pod again."},
		{2, 5, false, "Still failing: shop/checkout", "It has been left with no ready pod again 2 times during this incident."},
		{0, 0, true, "Still failing, and worse: shop/checkout", "Container app was OOM-killed."},
	} {
		e := checkout(event.TypeUpdated)
		e.Incident.DownAgain, e.Incident.Pods.Ready = c.downAgain, c.ready
		m := new(Composer).ComposeNews(News{Event: e, Escalates: c.escalates})
		if !strings.HasPrefix(m.Title, c.title) || !strings.HasPrefix(m.Lines[0], c.line) {
			t.Errorf("%+v: %s", c, m)
		}
		digest := Digest([]event.Event{e}, Limit{Size: 1000})
		for _, words := range []string{digest.Title, Line(e)} {
			if strings.Contains(words, "no ready pod again") != (c.downAgain > 0 && c.ready == 0) {
				t.Errorf("%+v: %s", c, words)
			}
		}
	}
}

func TestEachPartIsToldWithoutItsLog(t *testing.T) {
	e := checkout(event.TypeOpened)
	e.Incident.Parts = []event.Part{
		{Labels: map[string]string{"team": "shop", "tenant": "acme"}, Summary: e.Incident.Summary, Evidence: e.Incident.Evidence},
		{Labels: map[string]string{"team": "shop", "tenant": "globex"}, Summary: "It exited with 3", Evidence: event.Evidence{Log: "own log", LogLine: "own log"}},
	}
	if got := compose(t, policy.Sink{}, e, time.Time{}).Lines; got[len(got)-1] != "Pods with tenant=globex: It exited with 3." {
		t.Errorf("%q", got)
	}
	config := policy.Sink{Template: policy.MessageTemplate{Text: "{{range .Incident.Parts}}{{.Evidence.Log}}{{.Evidence.LogLine}}{{end}}end"}}
	if got := compose(t, config, WithoutLogs(e), time.Time{}).Body(); got != "end" {
		t.Errorf("without logs: %q", got)
	}
	if got := compose(t, config, e, time.Time{}).Body(); !strings.Contains(got, "own log") {
		t.Errorf("the event itself lost its logs: %q", got)
	}
}

func TestLineIsSafeOnATerminal(t *testing.T) {
	e := checkout(event.TypeOpened)
	e.Incident.Summary = "a\x1b[2Jb\nopened c\u202e\xff"
	if got, want := Line(e), "opened   shop/checkout OOMKilled · prod-eu1 · 0/6 ready · critical: ab opened c\uFFFD"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestTemplatesAndLinks(t *testing.T) {
	e := checkout(event.TypeOpened)
	e.Incident.Labels["runbook"] = "javascript:alert(1)"
	got := compose(t, policy.Sink{
		Template: policy.MessageTemplate{Title: "{{upper .Cluster}}\n{{.Path}} {{.Kind}}", Text: "{{.Labels.team}}{{.Labels.none}}\n{{.Pod}}"},
		Links: []policy.Link{
			{Name: "Logs", URL: "https://example.com/?q=(a|b) {{.Since.Unix}}"},
			{Name: "Runbook", URL: "{{.Labels.runbook}}"}, {Name: "Absent", URL: "{{.Labels.none}}"},
		},
	}, e, time.Time{})
	want := Message{
		Title: "PROD-EU1 shop/checkout opened", Severity: event.Critical, Lines: []string{"shop", "checkout-7d9f-x2k"},
		Links: []Link{{"Logs", "https://example.com/?q=%28a%7Cb%29%201772593320"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFailingTemplateKeepsTheMessage(t *testing.T) {
	config := policy.Sink{Template: policy.MessageTemplate{Text: "{{.Incident.CausedBy.Name}}"}}
	got := compose(t, config, checkout(event.TypeOpened), time.Time{}).String()
	if !strings.Contains(got, "Container app was OOM-killed") || !strings.Contains(got, "A template of this sink failed") {
		t.Error(got)
	}
}

func checkFits(t *testing.T, m Message, l Limit) {
	t.Helper()
	parts := append(append([]string{m.Title, m.Log}, m.Lines...), m.Commands...)
	size := 0
	for _, part := range parts {
		size += l.Cost(part)
		if !utf8.ValidString(part) || strings.ContainsFunc(part, unicode.IsControl) {
			t.Fatalf("unsafe text %q", part)
		}
	}
	if size > l.Size || m.Title == "" {
		t.Fatalf("%d is over %d: %s", size, l.Size, m)
	}
}

func escapedLimit(size int) Limit {
	return Limit{Size: size, Cost: func(s string) int { return len(s) + 4*strings.Count(s, "&") }}
}

func TestAnyTextFits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "&", "é", "界", "😀", "\n", "\x1b[31m", "\xff", " "}
	noise := func() string {
		var b strings.Builder
		for range random.IntN(1500) {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		return "x" + b.String()
	}
	for range 100 {
		e := checkout(event.TypeOpened)
		in := e.Incident
		in.Workload.Name, in.Summary, in.Evidence.Hint, in.Evidence.LogLine = noise(), noise(), noise(), noise()
		in.Evidence.Commands = []string{noise(), noise()}
		limit := escapedLimit(500 + random.IntN(5000))
		checkFits(t, compose(t, policy.Sink{}, e, time.Time{}).Fit(limit), limit)
	}
}

func TestDigestWording(t *testing.T) {
	old, cart, cartEnded := checkout(event.TypeOpened), checkout(event.TypeOpened), checkout(event.TypeResolved)
	old.Incident.Preexisting = true
	cart.Incident.ID, cart.Incident.Workload.Name = "i2", "cart"
	*cartEnded.Incident = *cart.Incident
	cartEnded.Incident.Version, cartEnded.Incident.Resolution = 2, event.Recovered
	want := `1 workload already failing, 1 workload recovered · prod-eu1
OOMKilled, already failing (1): shop/checkout
OOMKilled, recovered (1): shop/cart
shop/checkout: Container app was OOM-killed.`
	if diff := cmp.Diff(want, Digest([]event.Event{cartEnded, old, cart}, Limit{Size: 1000}).String()); diff != "" {
		t.Error(diff)
	}
}

func TestDigestAccountsForEveryIncident(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	counted := regexp.MustCompile(`(\d+) more`)
	for range 40 {
		events := make([]event.Event, 2+random.IntN(1500))
		causes, clusters, namespaces := 1+random.IntN(22), 1+random.IntN(4), 1+random.IntN(200)
		for i := range events {
			events[i] = checkout(event.TypeOpened)
			in := events[i].Incident
			in.ID, in.Workload.Name, in.Cause = strconv.Itoa(i), fmt.Sprint("app", i), event.Causes()[random.IntN(causes)]
			in.Cluster, in.Namespace = fmt.Sprint("c", random.IntN(clusters)), fmt.Sprint("ns", random.IntN(namespaces))
		}
		limit := escapedLimit(2000 + random.IntN(30000))
		m := Digest(events, limit)
		checkFits(t, m, limit)
		total := strings.Count(m.Body(), "/app") - strings.Count(m.Body(), "OOM-killed")
		for _, match := range counted.FindAllStringSubmatch(m.Body(), -1) {
			n, _ := strconv.Atoi(match[1])
			total += n
		}
		if total != len(events) || !strings.HasPrefix(m.Title, fmt.Sprintf("%d workloads failing", len(events))) {
			t.Fatalf("%d of %d are accounted for in\n%s", total, len(events), m)
		}
	}
}

func TestAMessageIsTrueToThePresent(t *testing.T) {
	neverReady := []event.Failure{{Cause: event.ReadinessProbeFailed, At: began.Add(-110 * time.Second)}}
	for want, c := range map[string]struct {
		kind   event.Type
		change func(*event.Incident)
	}{
		"Still failing: shop/checkout AbnormalExit": {event.TypeUpdated, func(in *event.Incident) { in.Latest.Cause = event.AbnormalExit }},
		"Recovering: shop/checkout":                 {event.TypeUpdated, func(in *event.Incident) { in.RecoveringSince = began }},
		"Keeps coming back: shop/checkout":          {event.TypeOpened, func(in *event.Incident) { in.Recurring = true }},
		"Began 10s after revision 42":               {event.TypeOpened, func(in *event.Incident) { in.Failures = neverReady }},
		"ran well. Revert it in Git.":               {event.TypeOpened, func(in *event.Incident) { in.Evidence.Change.Advice = "Revert it in Git." }},
		"deleted after 2m": {event.TypeResolved, func(in *event.Incident) {
			in.Failures, in.Resolution, in.ResolvedAt = neverReady, event.Deleted, began.Add(10*time.Second)
		}},
	} {
		e := checkout(c.kind)
		c.change(e.Incident)
		if got := compose(t, policy.Sink{}, e, time.Time{}).String(); !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}
