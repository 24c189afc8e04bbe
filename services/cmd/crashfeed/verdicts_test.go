package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
)

const fixtures = "../../../testdata"

func execute(t *testing.T, stdin string, args ...string) (stdout string, err error) {
	t.Helper()
	var out bytes.Buffer
	root := rootCommand()
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(new(bytes.Buffer))
	root.SetArgs(args)
	err = root.ExecuteContext(t.Context())
	return out.String(), err
}

func decode[T any](t *testing.T, data string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(data), &value); err != nil {
		t.Fatalf("%v in %q", err, data)
	}
	return value
}

func expectations[T any](t *testing.T, folder string) map[string]T {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(fixtures, folder, "expected.json"))
	if err != nil {
		t.Fatal(err)
	}
	return decode[map[string]T](t, string(data))
}

func eventSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("event.json", decode[any](t, string(event.Schema()))); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("event.json")
}

// wording holds patterns that what was told must match, and must not.
type wording struct{ Says, Never string }

func (want wording) check(t *testing.T, name string, told any) {
	t.Helper()
	// Indenting puts the space after each colon that the patterns have.
	text, err := json.MarshalIndent(told, "", "")
	if err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(want.Says).Match(text) || want.Never != "" && regexp.MustCompile(want.Never).Match(text) {
		t.Errorf("%s: want it to say %q and never %q in %s", name, want.Says, want.Never, text)
	}
}

// outcome is what one namespace of a recording should yield. No causes means no incident; no crashes, any number,
// but beside no incident only those of a lost node.
type outcome struct {
	Causes     []event.Cause
	Crashes    *int
	Resolution event.Resolution
	// AtMost is how many incidents there may be, if more than one.
	AtMost int
	wording
}

func (want outcome) check(t *testing.T, namespace string, events []event.Event) {
	t.Helper()
	count := map[event.Type]int{}
	var incidents []*event.Incident
	for _, e := range events {
		if count[e.Type]++; e.Incident != nil {
			incidents = append(incidents, e.Incident)
		}
	}
	switch opened := count[event.TypeOpened]; {
	case want.Crashes != nil && count[event.TypeCrash] != *want.Crashes:
		t.Errorf("%s: %d crashes, want %d", namespace, count[event.TypeCrash], *want.Crashes)
	case len(want.Causes) == 0:
		if slices.ContainsFunc(events, func(e event.Event) bool {
			return e.Incident != nil || want.Crashes == nil && e.Crash.Cause != event.NodeLost
		}) {
			t.Errorf("%s: false alarm: %v", namespace, count)
		}
	case opened == 0 || opened > max(want.AtMost, 1) || count[event.TypeUpdated] > 3:
		t.Errorf("%s: %v, want %d opened and three updates at most", namespace, count, max(want.AtMost, 1))
	default:
		if last := incidents[len(incidents)-1]; !slices.Contains(want.Causes, last.Cause) || last.Resolution != want.Resolution {
			t.Errorf("%s: %s %q, want %v %q", namespace, last.Cause, last.Resolution, want.Causes, want.Resolution)
		}
	}
	want.wording.check(t, namespace, incidents)
}

// checkReplay holds what a replay prints against what each namespace should yield. Nodes are in the namespace "_".
func checkReplay(t *testing.T, schema *jsonschema.Schema, wants map[string]outcome, stdin string, args ...string) {
	t.Helper()
	out, err := execute(t, stdin, append([]string{"replay", "-o", "json"}, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	ids, byNamespace := map[string]bool{}, map[string][]event.Event{}
	for namespace := range wants {
		byNamespace[namespace] = nil
	}
	for line := range strings.Lines(out) {
		e := decode[event.Event](t, line)
		if err := schema.Validate(decode[any](t, line)); err != nil || ids[e.ID] {
			t.Errorf("event %s is repeated, or breaks the schema: %v", e.ID, err)
		}
		namespace := cmp.Or(e.About().Namespace, "_")
		ids[e.ID], byNamespace[namespace] = true, append(byNamespace[namespace], e)
	}
	for namespace, events := range byNamespace {
		wants[namespace].check(t, namespace, events)
	}
}

func TestReplayOfRealRecordings(t *testing.T) {
	schema := eventSchema(t)
	for name, wants := range expectations[map[string]outcome](t, "recordings") {
		t.Run(name, func(t *testing.T) { checkReplay(t, schema, wants, "", filepath.Join(fixtures, "recordings", name)) })
	}
}

func TestSituationsFromPublicReports(t *testing.T) {
	schema := eventSchema(t)
	for name, want := range expectations[json.RawMessage](t, "reports") {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(fixtures, "reports", name)
			base, recording := strings.CutSuffix(path, ".jsonl.gz")
			if !recording {
				decode[dumpVerdict](t, string(want)).check(t, path)
				return
			}
			args := []string{path}
			if _, err := os.Stat(base + ".policy.yaml"); err == nil {
				args = append(args, "--config", base+".policy.yaml")
			}
			checkReplay(t, schema, decode[map[string]outcome](t, string(want)), "", args...)
		})
	}
}

func scanFindings(t *testing.T, stdin string, args ...string) []classifier.Finding {
	t.Helper()
	out, err := execute(t, stdin, append([]string{"scan", "-o", "json"}, args...)...)
	if err != nil && !errors.Is(err, errActiveFinding) {
		t.Fatal(err)
	}
	findings := decode[struct{ Findings []classifier.Finding }](t, out).Findings
	if active := slices.ContainsFunc(findings, func(f classifier.Finding) bool { return f.Active }); active != (err != nil) || findings == nil {
		t.Errorf("exit error %v with the findings %s", err, out)
	}
	return findings
}

// dumpVerdict is what a scan of a dump should find. The empty cause stands for no finding.
type dumpVerdict struct {
	At     string
	Causes []event.Cause
	AtMost int
	wording
}

func (want dumpVerdict) check(t *testing.T, path string) {
	t.Helper()
	findings := scanFindings(t, "", "-f", path, "--at", want.At)
	wrong := slices.ContainsFunc(findings, func(f classifier.Finding) bool { return !slices.Contains(want.Causes, f.Cause) })
	if wrong || len(findings) > max(want.AtMost, 1) || len(findings) == 0 && !slices.Contains(want.Causes, "") {
		t.Errorf("%s: %+v, want one of %q", path, findings, want.Causes)
	}
	want.wording.check(t, path, findings)
}

func TestScanOfOddPodStates(t *testing.T) {
	for name, want := range expectations[dumpVerdict](t, "cases") {
		want.check(t, filepath.Join(fixtures, "cases", name))
	}
}

func TestScanReportsAPastCrashOnlyWithinSince(t *testing.T) {
	dump, err := os.ReadFile(filepath.Join(fixtures, "cases", "liveness-kill-137-error.json"))
	if err != nil {
		t.Fatal(err)
	}
	scan := func(since string) []classifier.Finding {
		return scanFindings(t, string(dump), "-f", "-", "--at", "2026-01-15T11:00:00Z", "--since", since)
	}
	if got := scan("30m"); len(got) != 1 || got[0].Active || got[0].Workload.Name != "search" || got[0].Container != "app" {
		t.Errorf("within 30m: %+v, want the Deployment search, not active", got)
	}
	if got := scan("20m"); len(got) != 0 {
		t.Errorf("within 20m: %+v, want none", got)
	}
}

func TestScanOfTrimmedDumps(t *testing.T) {
	const oom = `{"terminated": {"exitCode": 137, "reason": "OOMKilled"}}`
	for status, want := range map[string]event.Cause{
		`"Running", "containerStatuses": [{"name": "app", "ready": true, "state": {"running": {}}}]`:                                                           "",
		`"Running", "containerStatuses": [{"name": "app", "restartCount": 7, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ` + oom + `}]`: event.OOMKilled,
		`"Failed", "containerStatuses": [{"name": "app", "state": {"terminated": {"exitCode": 1}}}]`:                                                           event.AbnormalExit,
		`"Pending", "containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]`:                                              event.ImagePullFailed,
	} {
		findings := scanFindings(t, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "status": {"phase": `+status+`}}`, "-f", "-")
		if want == "" && len(findings) > 0 || want != "" && (len(findings) != 1 || findings[0].Cause != want || !findings[0].Active) {
			t.Errorf("%s: %+v, want %q", status, findings, want)
		}
	}
}

func TestLogsOffKeepsATerminationMessageOutOfEvents(t *testing.T) {
	const crash = `{"at": "2026-01-15T10:00:00Z", "type": "MODIFIED", "object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"},` +
		`"status": {"phase": "Running", "containerStatuses": [{"name": "app", "state": {"terminated": {"exitCode": 1, "message": "order 42 failed"}}}]}}}`
	for setting, want := range map[string]bool{"on": true, "off": false} {
		out, err := execute(t, crash, "replay", "-", "-o", "json", "--config", writePolicy(t, "logs: "+setting))
		if err != nil || !strings.Contains(out, string(event.TypeOpened)) || strings.Contains(out, "order 42") != want {
			t.Errorf("logs %s: error %v, events:\n%s", setting, err, out)
		}
	}
}

func TestAJobThatFailsAsItsNamespaceGoesIsNoIncident(t *testing.T) {
	const recording = `{"at": "2026-01-15T10:00:00Z", "type": "MODIFIED", "object": {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"%s}}}
{"at": "2026-01-15T10:00:01Z", "type": "MODIFIED", "object": {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a", "namespace": "shop", "uid": "1"}, ` +
		`"status": {"conditions": [{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]}}}
{"at": "2026-01-15T10:01:00Z", "type": "BOOKMARK", "object": {"apiVersion": "v1", "kind": "Pod", "metadata": {}}}`
	for deletion, want := range map[string]bool{"": true, `, "deletionTimestamp": "2026-01-15T10:00:00Z"`: false} {
		out, err := execute(t, fmt.Sprintf(recording, deletion), "replay", "-")
		if err != nil || strings.Contains(out, "opened") != want {
			t.Errorf("with %q: error %v, events:\n%s", deletion, err, out)
		}
	}
}

func writePolicy(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReplayShowsWhoWouldBeTold(t *testing.T) {
	config := writePolicy(t, `sinks: [{name: pager, type: pagerduty, routingKey: "${UNSET}", match: {namespaces: [bad-once]}}]`)
	out, err := execute(t, "", "replay", filepath.Join(fixtures, "recordings", "changes.jsonl.gz"), "--config", config, "--notifications")
	if err != nil || strings.Count(out, " delivered: ") != 2 || !strings.Contains(out, "pager: resolved delivered") {
		t.Errorf("error %v, want a page and its resolve in:\n%s", err, out)
	}
}
