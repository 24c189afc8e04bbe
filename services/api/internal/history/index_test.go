package history

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/heaptest"
)

func about(n int) event.About {
	return event.About{
		Cluster: "prod", Namespace: fmt.Sprint("team-", n%40), Cause: event.OOMKilled,
		Workload: event.Ref{Kind: "Deployment", Name: fmt.Sprint("service-", n%1000)}, Labels: map[string]string{"team": fmt.Sprint(n % 40)},
	}
}

func crashOf(n int) event.Event {
	return event.Event{Time: time.Unix(1, 0), Crash: &event.Crash{About: about(n), Pod: fmt.Sprint("service-7d9f4c-", n), IncidentID: fmt.Sprint(n)}}
}

func versionOf(n, version int, state event.State) event.Event {
	return event.Event{Time: time.Unix(1, 0), Incident: &event.Incident{About: about(n), ID: fmt.Sprint(n), Version: version, State: state}}
}

func TestIndexKeepsOnlyItsLimitAndWhatIsOpen(t *testing.T) {
	const limit = 50
	random, x := rand.New(rand.NewPCG(1, 2)), newIndex()
	var open []int
	for sequence := range 20_000 {
		e := crashOf(sequence) // Of an incident that never opens.
		switch pick := random.IntN(len(open) + 1); {
		case random.IntN(4) == 0:
		case pick == len(open) || random.IntN(4) == 0:
			e, open = versionOf(sequence, 1, event.Open), append(open, sequence)
		case random.IntN(2) == 0:
			e = crashOf(open[pick])
		default:
			e, open = versionOf(open[pick], 2, event.Resolved), append(open[:pick], open[pick+1:]...)
		}
		x.add(e, uint64(sequence+1), 0)
		x.trim(0, limit)
		if len(x.entries) > limit || len(x.incidents) > limit+len(open) {
			t.Fatalf("at %d: %d entries and %d incidents, with %d open", sequence, len(x.entries), len(x.incidents), len(open))
		}
	}
	x.trim(0, 0)
	for _, n := range open {
		if i := x.incidents[fmt.Sprint(n)]; i == nil || i.state != event.Open {
			t.Errorf("open incident %d is %+v", n, i)
		}
	}
	if len(x.incidents) != len(open) {
		t.Errorf("%d incidents are left, and %d are open", len(x.incidents), len(open))
	}
}

func TestALateVersionDoesNotReopen(t *testing.T) {
	x := newIndex()
	x.add(versionOf(1, 2, event.Resolved), 1, 0)
	x.add(versionOf(1, 1, event.Open), 2, 0)
	if i := x.incidents["1"]; i.state != event.Resolved || i.latest.sequence != 1 {
		t.Errorf("got %+v", i)
	}
}

func TestAnOpenIncidentWithItsOwnDiagnosisAndLabelsIsSmall(t *testing.T) {
	const incidents, most = 1000, 1100
	before, x := float64(heaptest.Live()), newIndex()
	for n := range incidents {
		crash, opened := crashOf(n), versionOf(n, 1, event.Open)
		in := opened.Incident
		in.Labels["app"], crash.Crash.Labels = in.Workload.Name, in.Labels
		in.Diagnosis = &event.Diagnosis{Reason: event.MemoryLimitTooLow, Culprit: event.Culprit{Kind: "Deployment", Name: in.Workload.Name}}
		x.add(crash, 1, 0)
		x.add(opened, 2, 0)
	}
	if each := (float64(heaptest.Live()) - before) / float64(len(x.incidents)); each > most {
		t.Errorf("each takes %.0f bytes, want at most %d", each, most)
	}
	runtime.KeepAlive(x)
}

// BenchmarkFullIndex filters 100,000 events: 10,000 incidents of eight crashes each, in 1,000 workloads.
func BenchmarkFullIndex(b *testing.B) {
	before, x := float64(heaptest.Live()), newIndex()
	for n := range 10_000 {
		x.add(versionOf(n, 1, event.Open), 1, 0)
		for range 8 {
			x.add(crashOf(n), 1, 0)
		}
		x.add(versionOf(n, 2, event.Resolved), 1, 0)
	}
	size := float64(heaptest.Live()) - before
	for b.Loop() {
		m, found := Filter{Scope: scope.Everything(), Namespaces: []string{"team-7"}}.matcher(), 0
		for i := range x.entries {
			if m.crash(&x.entries[i]) {
				found++
			}
		}
		if found != 2000 {
			b.Fatalf("found %d", found)
		}
	}
	b.ReportMetric(size/float64(len(x.entries)), "B/event")
}
