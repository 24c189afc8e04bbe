package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
)

const demoRecording = "../../watcher/internal/playback/demo.jsonl.gz"

func TestTheDemoIsOneOutageThatEnds(t *testing.T) {
	out, err := execute(t, "", "replay", demoRecording, "--outages", "-o", "json")
	if err != nil {
		t.Fatal(err)
	}
	got := decode[client.Outage](t, out)
	var members []string
	for _, m := range got.Members {
		members = append(members, m.Namespace+"/"+m.Workload.Name)
	}
	slices.Sort(members)
	if got.Root.String() != "StatefulSet data/db" || got.State != event.Resolved || !strings.Contains(got.Summary, "Through shop/checkout: billing/ledger.") ||
		!slices.Equal(members, []string{"billing/invoices", "billing/ledger", "data/db", "shop/cart", "shop/checkout"}) {
		t.Errorf("got %s", out)
	}
}

// exitedPod ended a moment ago with that termination message.
func exitedPod(name, message string) string {
	return startedPod(name, false, fmt.Sprintf(`"restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
		"lastState": {"terminated": {"exitCode": 1, "message": %q, "startedAt": "2026-01-15T10:30:00Z", "finishedAt": "2026-01-15T10:30:20Z"}}`, message))
}

func TestScanPrintsAnOutageTogetherAndLeadsWithTheDiagnosis(t *testing.T) {
	const refused = "dial tcp 203.0.113.7:5432: connect: connection refused"
	dump := exitedPod("a", refused) + exitedPod("b", "") + exitedPod("c", refused)
	out, _ := execute(t, dump, "scan", "-", "-o", "json")
	var report struct{ Findings []classifier.Finding }
	if err := json.Unmarshal([]byte(out), &report); err != nil || len(report.Findings) != 3 {
		t.Fatalf("%v: %s", err, out)
	}
	if f := report.Findings; f[0].Outage == nil || f[0].Outage.Root.Name != "203.0.113.7:5432" || f[1].Outage == nil || *f[1].Outage != *f[0].Outage || f[2].Outage != nil {
		t.Errorf("got %s", out)
	}
	rest, _ := execute(t, dump, "scan", "-")
	for _, want := range []string{
		"Outage: shop/a and 1 more", "\nfailing shop/a DependencyUnreachable (AbnormalExit): It cannot reach", "\nfailing shop/c", "\nStanding alone\nfailing shop/b AbnormalExit: ",
	} {
		_, after, found := strings.Cut(rest, want)
		if !found {
			t.Fatalf("no %q in:\n%s", want, rest)
		}
		rest = after
	}
}
