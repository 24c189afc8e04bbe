package summary

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/record/recordtest"
)

func TestStoredNames(t *testing.T) {
	recordtest.Pin(t, summaryKind)
	recordtest.Pin(t, cursorKind)
}

func TestASummaryHoldsNoTextFromALogAndIsBounded(t *testing.T) {
	const secret = "hunter2"
	long := strings.Repeat("x", 5000)
	inc := incident("a", long, long, 0)
	inc.Cluster, inc.Workload.Kind, inc.Cause, inc.Summary = long, long, event.Cause(long), secret
	inc.Labels = map[string]string{"team": long, "owner": secret}
	inc.Evidence = event.Evidence{Log: secret, LogLine: secret, Hint: secret}
	inc.Diagnosis = &event.Diagnosis{Reason: event.UnhandledError, Detail: secret, Summary: secret, Culprit: event.Culprit{Name: secret}, FromLog: true}
	for n := range 100 {
		inc.Parts = append(inc.Parts, event.Part{Summary: secret, Evidence: event.Evidence{Log: secret, Fingerprint: string(rune('A'+n)) + long}})
	}
	data, err := summaryKind.Encode(new(summarize(inc, start)))
	check(t, err)
	if bytes.Contains(data, []byte(secret)) || len(data) > fullWithin/2 {
		t.Errorf("the summary takes %d bytes: %q", len(data), data)
	}
}

func TestPartsMergeAlikeInAnyOrderAndAnyNumberOfTimes(t *testing.T) {
	opened := incident("a", "shop", "cart", time.Hour)
	opened.Evidence.Fingerprint = "f1"
	counted := *opened
	counted.AsOf, counted.CrashCount = start, 7
	parts := []summary{
		summarize(opened, start), summarize(&counted, start), {AckedAt: start}, {AckedAt: start.Add(time.Minute)},
		{FoldedAt: []string{"pager"}}, {FoldedAt: []string{"chat"}}, {SentAt: []string{"chat"}},
	}
	want := parts[1]
	want.AckedAt, want.FoldedAt, want.SentAt = start, []string{"chat", "pager"}, []string{"chat"}
	for first := range parts {
		var forwards, backwards summary
		for n := range 2 * len(parts) {
			forwards, backwards = merge(forwards, parts[(first+n)%len(parts)]), merge(parts[(first+n)%len(parts)], backwards)
		}
		equal(t, "merged", []summary{forwards, backwards}, []summary{want, want})
	}
	equal(t, "pages saved", want.pagesSaved(), 1)
	end := summarize(ended(opened, event.Recovered, time.Minute), start)
	equal(t, "after a late entry of the bucket", merge(end, parts[1]).Resolution, event.Recovered)
}

func TestAnIncidentHasOneTeam(t *testing.T) {
	part := func(team string, crashes int) event.Part {
		return event.Part{Labels: map[string]string{"team": team}, CrashCount: crashes}
	}
	for want, inc := range map[string]*event.Incident{
		"":        {About: event.About{Labels: map[string]string{"owner": "shop"}}},
		"shop":    {About: event.About{Labels: map[string]string{"team": "shop"}}},
		"most":    {Parts: []event.Part{part("some", 3), part("most", 2), part("", 9), part("most", 2)}},
		"earlier": {Parts: []event.Part{part("earlier", 0), part("later", 0)}},
	} {
		equal(t, "team", teamOf(inc), want)
	}
}
