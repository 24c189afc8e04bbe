package crashlog

import (
	"cmp"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/redact"
)

type example struct{ name, kind, subject, line, log string }

func examples(t testing.TB) (all []example) {
	t.Helper()
	file, err := os.ReadFile("testdata/programs.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, section := range strings.Split(string(file), "\n== ")[1:] {
		heading, log, _ := strings.Cut(section, "\n")
		f := strings.Split(heading, "|")
		all = append(all, example{strings.TrimSpace(f[0]), strings.TrimSpace(f[1]), strings.TrimSpace(f[2]), strings.TrimSpace(f[3]), log})
	}
	return all
}

func TestRootErrorsOfManyPrograms(t *testing.T) {
	for _, want := range examples(t) {
		got := Read(want.log)
		kind := string(got.Kind)
		if kind == "" && got.Unhandled {
			kind = "Unhandled"
		}
		if kind != want.kind || cmp.Or(got.Address.String(), got.Path) != want.subject || !strings.Contains(got.Line, want.line) {
			t.Errorf("%s: got %+v, want %s, %q and %q", want.name, got, want.kind, want.subject, want.line)
		}
	}
}

func TestFingerprintsOutlastAddressesAndTimes(t *testing.T) {
	elsewhere := strings.NewReplacer("10.96.", "172.20.", "10.0.3.9", "10.7.31.250", "2026-01-15", "2027-11-02", "2026/01/15", "2027/11/02", "10:30:0", "23:59:1")
	for _, e := range examples(t) {
		if a, b := Read(e.log), Read(elsewhere.Replace(e.log)); a.Fingerprint != b.Fingerprint {
			t.Errorf("%s: %q and %q differ", e.name, a.Line, b.Line)
		}
	}
}

// The logs in testdata/reports are look-alikes of those in public bug reports, and model-labelled.
func TestLogsFromBugReports(t *testing.T) {
	file, err := os.ReadFile("testdata/reports/expected.json")
	if err != nil {
		t.Fatal(err)
	}
	var expected map[string]struct {
		Line     []string
		Endpoint string
	}
	if err := json.Unmarshal(file, &expected); err != nil {
		t.Fatal(err)
	}
	for name, want := range expected {
		got := Read(saved(t, "reports/"+strings.TrimSuffix(name, ".log")))
		if !slices.ContainsFunc(want.Line, func(part string) bool { return strings.Contains(got.Line, part) }) || !strings.Contains(got.Address.String(), want.Endpoint) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

var hostCharacters = regexp.MustCompile(`^[\w.:-]{0,253}$`)

func BenchmarkRead(b *testing.B) {
	for name, log := range map[string]string{
		"spring": saved(b, "reports/spring-postgres-refused"), "errors": strings.Repeat("ERROR failed to start\n", 3000),
		"calm":  strings.Repeat("2026-01-15 10:30:05.121  INFO 1 --- [main] shop.App : served order 4711 to a customer in 12 ms\n", 50),
		"chain": strings.Repeat("Caused by: a.Error: connection refused\n\tat a.b(c)\n", 1000),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				findRoot(log)
			}
		})
	}
}

func TestPortsThatALogSaysItListensOn(t *testing.T) {
	got := Read(`listening on :8080
INFO Tomcat started on port(s): 12031 (http) with context path ''
{"severity":"info","message":"listening on port: 50051"}
INFO:     Uvicorn running on http://0.0.0.0:8000 (Press CTRL+C to quit)
metrics listening on :9090
import started at 10:30:15
listening on 10.0.0.1`).Listening
	if want := []int{8080, 12031, 50051, 8000}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Logs reach the reader redacted.
func TestRedactionKeepsWhatAnErrorIsAbout(t *testing.T) {
	for _, e := range examples(t) {
		if masked := redact.New().Text(e.log); masked != e.log {
			t.Errorf("%s has no secret, and became\n%s", e.name, masked)
		}
	}
}

// Each of these repeats what makes the reader look back or ahead, up to the limits of what it reads.
func BenchmarkHostileLogs(b *testing.B) {
	for name, unit := range map[string]string{
		"farewells": "ERROR failed to start\n" + strings.Repeat("stopping now\n", 40), "addresses": "connection refused a.go:1 ",
		"nesting": `{"error":`, "tracebacks": "Traceback (most recent call last):\n  File \"a\", line 1\nOSError: connection refused\nThe above exception was\n",
		"headers": "Caused by: a.Error: connection refused " + strings.Repeat("A:1 ", 400) + "\n\tat a.b(c)\n", "pairs": "level=a ",
	} {
		log := strings.Repeat(unit, maxLogBytes/len(unit))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				findRoot(log)
			}
		})
	}
}
