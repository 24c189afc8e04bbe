package detect

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// The engine's scenarios test what the rules decide. These test what their events do not show.

func given() (Input, *state.Workload) {
	in := Input{Now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), Limits: &policy.Default().Thresholds}
	return in, &state.Workload{Ref: event.Ref{Kind: "Deployment", Name: "web"}, Source: &state.Source{Synced: true, Alive: in.Now}}
}

func TestARuleNamesItsDeadlineAndBooksNothing(t *testing.T) {
	in, w := given()
	w.Spec = &snapshot.Workload{CreateFailure: &snapshot.Condition{Message: "exceeded quota"}}
	due := in.Now.Add(in.Limits.StuckAfter)
	if r := cannotCreate(in, w); len(r.Findings) > 0 || !r.Recheck.Equal(due) || len(w.Source.Schedule.DueWorkloads(due)) > 0 {
		t.Fatalf("at first got %+v, want only the deadline %s", r, due)
	}
	in.Now, w.Source.Alive = due, due
	if r := cannotCreate(in, w); len(r.Findings) != 1 || r.Findings[0].Facts.Message != "exceeded quota" || !r.Recheck.IsZero() {
		t.Errorf("at the deadline got %+v, want one finding with the controller's message", r)
	}
}

func TestACrashKeepsItsFacts(t *testing.T) {
	in, w := given()
	c := &snapshot.Container{Name: "app", Image: "app:1", MemoryLimit: "64Mi"}
	f := &snapshot.Pod{}
	f.Node.Name = "n1"
	end := &state.End{End: snapshot.End{ExitCode: 137, Reason: "OOMKilled", Message: "heap", StartedAt: in.Now.Add(-4 * time.Second), FinishedAt: in.Now}}
	found, _ := Crash(in, &state.Pod{Workload: w}, f, c, end, event.OOMKilled)
	want := incident.Facts{
		Symptom: incident.ContainerEnded, Reason: "OOMKilled", Message: "heap", Node: "n1",
		Image: "app:1", MemoryLimit: "64Mi", ExitCode: 137, RunTime: 4 * time.Second,
	}
	if diff := cmp.Diff(want, found.Facts); diff != "" {
		t.Errorf("facts (-want +got):\n%s", diff)
	}
}
