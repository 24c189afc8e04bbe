package gate

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
)

func crashingRollout(t *testing.T, log string, change func(*Options)) *Report {
	t.Helper()
	s, options := newScript(), defaultOptions()
	_, p := s.rollout("app")
	p.run()
	for _, second := range []float64{5, 9} {
		s.at(second)
		p.exit(2, log).run()
	}
	change(&options)
	must(t, options.Selection.AddName("deploy/app"))
	report, err := s.run(options)
	must(t, err)
	return report
}

func printed(t *testing.T, r *Report, format render.Format) string {
	t.Helper()
	var out bytes.Buffer
	must(t, r.Print(&out, format))
	return out.String()
}

func TestWhatAPersonSees(t *testing.T) {
	var log bytes.Buffer
	report := crashingRollout(t, panicLog, func(o *Options) { o.Progress = NewLog(&log).Show })
	const want = `0:00 Deployment shop/app: 0 of 1 new pod ready
0:05 Deployment shop/app: 0 of 1 new pod ready. AbnormalExit: Container app exited with code 2.
failed Deployment shop/app: Pod app-new keeps crashing.
  What:    AbnormalExit: Container app exited with code 2.
  Why:     UnhandledError: The program ended with an error that it does not handle: panic: boom
  Log:     panic: boom
  Change:  revision 1 → 2
  Change:  image 1 → 2 (app)
  Undo:    kubectl -n shop rollout undo deployment/app --to-revision=1
  Next:    kubectl -n shop logs app-new -c app
  Next:    kubectl -n shop describe pod app-new
`
	if got := log.String() + printed(t, report, render.Table); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestTheTailComesOnlyWhenAskedForAndRedacted(t *testing.T) {
	for _, logs := range []bool{false, true} {
		report := crashingRollout(t, "dialing postgres://shop:hunter2hunter2@db/shop\n"+panicLog, func(o *Options) { o.Logs = logs })
		for _, output := range []string{printed(t, report, render.Table), printed(t, report, render.JSON), report.Summary()} {
			if strings.Contains(output, "dialing") != logs || strings.Contains(output, "hunter2") || !strings.Contains(output, "panic: boom") {
				t.Errorf("with Logs %t, got\n%s", logs, output)
			}
		}
	}
}

// commandsIn returns the lines in which a runner would find a command.
func commandsIn(output string) (found []string) {
	for _, line := range strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if strings.HasPrefix(strings.TrimSpace(line), "::") || strings.Contains(line, "##[") || strings.Contains(line, "##vso[") {
			found = append(found, line)
		}
	}
	return found
}

func TestTextFromPodsStaysText(t *testing.T) {
	const words = "::warning::a\n  ::add-mask::b\r::stop-commands::c\n\u00a0::debug::d x ###[error]e ##vso[task.complete]f %0A::notice::g\n\n</pre><img src=x> [h](i)\n```\n\x1b[2J"
	report := &Report{Workloads: []Result{{
		Namespace: "shop", Workload: event.Ref{Kind: "Job", Name: "a,b::c"}, Verdict: Failed, Reason: words, Cause: event.AbnormalExit, Summary: words,
		Diagnosis: &event.Diagnosis{Summary: words}, LogLine: words, Log: words, Commands: []string{words},
		Change: &event.Change{Fields: []event.FieldChange{{Field: "image", From: words, To: words}}},
	}}}
	var progress bytes.Buffer
	NewLive(&progress, func() (int, int) { return 1000, 10 }).Show(Progress{Problem: words, Workloads: []WorkloadProgress{{Name: "a", State: words}}})
	display := NewLog(&progress)
	display.Show(Progress{Workloads: []WorkloadProgress{{Name: "a", State: words, Cause: event.AbnormalExit, Trouble: words}}})
	display.Show(Progress{Problem: words})
	for _, output := range []string{printed(t, report, render.Table), printed(t, report, render.JSON), printed(t, report, render.YAML), progress.String()} {
		if found := commandsIn(output); found != nil || strings.Contains(output, "\x1b") || !strings.Contains(output, "add-mask") {
			t.Errorf("found %q in\n%s", found, output)
		}
	}
	var decoded Report
	must(t, json.Unmarshal([]byte(printed(t, report, render.JSON)), &decoded))
	if !reflect.DeepEqual(&decoded, report) {
		t.Errorf("JSON changed a value: %+v", decoded)
	}

	annotation := report.Annotations()
	if !strings.HasPrefix(annotation, "::error title=Job shop/a%2Cb%3A%3Ac failed::") || len(commandsIn(annotation)) != 1 ||
		strings.Count(annotation, "\n") != 1 || !strings.Contains(annotation, "%250A") {
		t.Errorf("got the annotation %q", annotation)
	}
	_, body, _ := strings.Cut(report.Summary(), "<pre>")
	if inside, rest, _ := strings.Cut(body, "</pre>"); strings.Contains(inside, "<") || strings.TrimSpace(rest) != "" {
		t.Errorf("got the summary %q", report.Summary())
	}
}

func TestALogIsNeverSilentForLong(t *testing.T) {
	var out bytes.Buffer
	display := NewLog(&out)
	for second := range 150 {
		p := Progress{Elapsed: time.Duration(second) * time.Second, Workloads: []WorkloadProgress{{Name: "a", State: "slow"}, {Name: "b", State: stateWell}}}
		if second >= 70 && second < 80 {
			p.Problem = "refused"
		}
		display.Show(p)
	}
	const want = "0:00 a: slow\n0:00 b: well\n1:00 a: slow\n1:10 Waiting for the API server: refused\n1:20 The API server is back.\n2:20 a: slow\n"
	if out.String() != want {
		t.Errorf("got\n%s", &out)
	}
}

func TestATerminalIsRedrawnInPlace(t *testing.T) {
	var out bytes.Buffer
	display := NewLive(&out, func() (int, int) { return 24, 4 })
	p := Progress{Workloads: []WorkloadProgress{{Name: "a", State: "soaking", Left: 9 * time.Second}, {Name: "b", State: strings.Repeat("long ", 9)}}}
	display.Show(p)
	display.Show(p)
	p.Workloads = append(p.Workloads, WorkloadProgress{Name: "c"})
	display.Show(p)
	display.Close()
	erase := strings.Repeat("\x1b[A\x1b[2K", 3)
	want := "Waiting, 0:00\na: soaking (9s left)\nb: long long long long…\n" + erase + "Waiting, 0:00\na: soaking (9s left)\nand 2 more\n" + erase
	if out.String() != want {
		t.Errorf("got %q", &out)
	}
}
