package incident

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func TestPhases(t *testing.T) {
	now, limits := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), &policy.Default().Thresholds
	inc := Open("id", event.About{}, 1, now)
	fail := func() {
		inc.Fail(&Failure{Failure: event.Failure{Cause: event.AbnormalExit, Pod: "web-a"}}, now, func() []string { return nil })
	}
	awaitLog := func(id string) func() {
		return func() {
			inc.CountCrash(&Failure{}, &snapshot.End{ID: id, LogPending: true}, "", now.Add(time.Second))
		}
	}
	for _, step := range []struct {
		what string
		do   func()
		want Phase
	}{
		{"a failure", fail, Failing},
		{"a log is promised", awaitLog("a"), Held},
		{"another run's log comes", func() { inc.TakeLog(&snapshot.Log{ContainerID: "z"}) }, Held},
		{"the log comes, empty", func() { inc.TakeLog(&snapshot.Log{ContainerID: "a"}) }, Failing},
		{"the next log is promised", awaitLog("b"), Held},
		{"its deadline is near", func() { inc.Release(now) }, Held},
		{"its deadline comes", func() { inc.Release(now.Add(time.Second)) }, Failing},
		{"the workload is well", func() { inc.Recover(now, limits) }, Recovering},
		{"it fails again", fail, Failing},
		{"it is well again", func() { inc.Recover(now, limits) }, Recovering},
		{"it loses a ready pod", inc.Relapse, Failing},
		{"it is deleted", func() { inc.Resolve(event.Deleted, now) }, Resolved},
	} {
		if step.do(); inc.Phase() != step.want {
			t.Fatalf("after %q the incident is %s, want %s", step.what, inc.Phase(), step.want)
		}
	}
}
