package engine_test

import (
	"testing"

	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func TestAnIncidentCountsAsManyCrashesAsKubectlDoesRestarts(t *testing.T) {
	s := story.New()
	_, p := web(s)
	p.Crash().Start()
	s.Unwatched = true
	for range 11 {
		p.Crash().Start()
	}
	s.Restart()
	p.Crash().Start().Crash().Start().Crash().Start()

	live, rebuilt := engine.New(policy.Default(), engine.Options{}), engine.New(policy.Default(), engine.Options{})
	adopt(rebuilt, run(live, s.Snapshots))
	for who, e := range map[string]*engine.Engine{"live": live, "rebuilt": rebuilt} {
		if inc := e.OpenIncidents()[0].Incident; inc.AllCrashes() != p.App.RestartCount || inc.MissedRestarts != 10 {
			t.Errorf("%s: %d crashes, %d of them unseen, of %d restarts", who, inc.AllCrashes(), inc.MissedRestarts, p.App.RestartCount)
		}
	}
}
