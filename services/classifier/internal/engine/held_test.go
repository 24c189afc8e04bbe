package engine_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func TestACrashEventCarriesItsOwnLineAndKeepsItsPlace(t *testing.T) {
	for name, c := range map[string]struct {
		tell func(s *story.Story, a, b *story.Pod)
		want []string
	}{
		"no log is promised, so nothing waits": {
			func(_ *story.Story, a, _ *story.Pod) { a.Exit(1, "Error") }, []string{"a: ", "opened"},
		},
		"it waits for a promised log": {func(_ *story.Story, a, _ *story.Pod) { a.ExitLogged(1) }, nil},
		"the log comes": {
			func(_ *story.Story, a, _ *story.Pod) { a.ExitLogged(1).Log("starting\npanic: one\n") }, []string{"a: panic: one", "opened"},
		},
		"the logs come in the other order": {func(_ *story.Story, a, b *story.Pod) {
			a.ExitLogged(1)
			b.ExitLogged(1).Log("panic: two")
			a.Log("panic: one")
		}, []string{"a: panic: one", "b: panic: two", "opened"}},
		"a later crash, which is news": {func(_ *story.Story, a, b *story.Pod) {
			a.ExitLogged(1).Log("panic: one")
			b.ExitLogged(1).Log("panic: two")
		}, []string{"a: panic: one", "opened", "b: panic: two", "updated"}},
		"the log never comes": {func(s *story.Story, a, b *story.Pod) {
			a.ExitLogged(1)
			b.Exit(1, "Error")
			s.Wait(5 * time.Second)
		}, []string{"a: ", "b: ", "opened"}},
		"a termination message stands in": {func(_ *story.Story, a, _ *story.Pod) {
			a.Unseen(func() { a.ExitLogged(1).App.Ended.Message = "no such tenant" }).Log("")
		}, []string{"a: no such tenant", "opened"}},
		"the source is forgotten meanwhile": {func(s *story.Story, a, _ *story.Pod) {
			a.ExitLogged(1)
			s.Forget("")
		}, []string{"a: ", "opened", "resolved"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := story.New()
			web := s.Workload("Deployment", "web", 2)
			c.tell(s, web.Pod("a").Start(), web.Pod("b").Start())
			var got []string
			e := engine.New(policy.Default(), engine.Options{})
			for _, snap := range s.Snapshots {
				for _, ev := range e.Step(snap) {
					if ev.Crash != nil {
						got = append(got, fmt.Sprintf("%s: %s", ev.Crash.Pod, ev.Crash.LogLine))
					} else {
						got = append(got, ev.Type.Kind())
					}
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
