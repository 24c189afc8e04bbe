package engine_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func adopt(e *engine.Engine, published []event.Event) {
	for _, ev := range published {
		e.Recall(ev)
	}
	e.FinishRebuild()
}

func TestAnOpenIncidentThatTheStreamLostOutlastsTheEventsOfTheOneBefore(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s)
	p.Crash().Start()
	s.Wait(5 * minute)
	stream := classify(s.Snapshots)
	p.Crash()
	all := classify(s.Snapshots)
	listed := all[len(all)-1]
	if open := rebuilt(nil, append([]event.Event{listed}, stream...)).OpenIncidents(); len(open) != 1 || open[0].ID != listed.ID {
		t.Errorf("open after the rebuild:\n%s", transcript(open))
	}
}

func TestARebuildKeepsNothingOfWhatEndedLongAgo(t *testing.T) {
	t.Parallel()
	s := story.New()
	for i := range 50 {
		s.Workload("Deployment", fmt.Sprint("web-", i), 1).Pod(fmt.Sprint("web-", i)).Start().Crash().Start()
	}
	s.Wait(48 * time.Hour)
	_, p := web(s)
	p.Crash()
	saved := memory{}
	saved.save(t, rebuilt(nil, classify(s.Snapshots)))
	if len(saved) != 4 {
		t.Errorf("%d records, want those of the source and of one workload, pod and tally", len(saved))
	}
}

func TestASkippedSnapshotOfAListEndsNothing(t *testing.T) {
	t.Parallel()
	s := story.New()
	node := s.Node("n1")
	_, p := web(s, story.On(node))
	p.Crash()
	node.PowerOff()
	s.Wait(minute)
	s.List()
	s.Wait(3 * minute)
	e := engine.New(policy.Default(), engine.Options{})
	for _, snap := range s.Snapshots {
		if snap.Listed {
			e.Skip(snap)
		} else {
			e.Step(snap)
		}
	}
	if open := e.OpenIncidents(); len(open) != 2 || !e.Watching("prod", "all") {
		t.Errorf("sighted %t, and open:\n%s", e.Watching("prod", "all"), transcript(open))
	}
}

func TestOldTicksBeforeTheListOfARebuildAreNoBlindness(t *testing.T) {
	t.Parallel()
	for _, stalled := range []bool{false, true} {
		s := story.New()
		s.Wait(time.Minute)
		cut := len(s.Snapshots)
		s.Stalled = stalled
		s.Wait(10 * time.Minute)

		adopted := engine.New(policy.Default(), engine.Options{})
		run(adopted, s.Snapshots[:cut])
		adopt(adopted, nil)
		for name, e := range map[string]*engine.Engine{"adopted": adopted, "from mid-stream": engine.New(policy.Default(), engine.Options{})} {
			events := run(e, s.Snapshots[cut:])
			if blind := len(events) > 0 && events[0].About().Cause == event.MonitorBlind; blind != stalled {
				t.Errorf("%s, with the watch stalled %t:\n%s", name, stalled, transcript(events))
			}
		}
	}
}

func TestNewsThatARebuildFoundInSilenceIsToldUnderTheNextVersion(t *testing.T) {
	t.Parallel()
	s := story.New()
	p := s.Workload("Deployment", "web", 1).Pod("web-a").Start().Crash().Start().Exit(137, "OOMKilled")
	e := engine.New(policy.Default(), engine.Options{})
	published := slices.DeleteFunc(run(e, s.Snapshots), func(ev event.Event) bool { return ev.Type == event.TypeUpdated })
	adopt(e, published)

	cut := len(s.Snapshots)
	s.List()
	p.Start()
	s.Wait(5 * time.Minute)
	var got []string
	for _, ev := range run(e, s.Snapshots[cut:]) {
		got = append(got, fmt.Sprint(ev.Type.Kind(), " ", ev.Incident.Version))
	}
	if want := []string{"updated 2", "resolved 3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARebuildUnderAClockThatIsAheadRaisesNothingEarly(t *testing.T) {
	t.Parallel()
	for _, adoptFirst := range []bool{false, true} {
		s := story.New()
		s.Workload("Deployment", "web", 1).Pod("web-a").Start().Crash()
		leaving := s.Workload("Deployment", "search", 1).Pod("search-a").Start().AskToGo()
		published := run(engine.New(policy.Default(), engine.Options{}), s.Snapshots)
		kept := len(s.Snapshots)
		s.Now = s.Now.Add(10 * time.Minute)
		s.Restart()
		listed := len(s.Snapshots)
		s.List()
		s.Wait(10 * time.Second)
		leaving.Vanish()

		e := engine.New(policy.Default(), engine.Options{})
		e.BeginRebuild()
		if !adoptFirst {
			run(e, s.Snapshots[kept:listed])
			kept = listed
		}
		adopt(e, published)
		if events := run(e, s.Snapshots[kept:]); len(events) > 0 {
			t.Errorf("adopting first %t:\n%s", adoptFirst, transcript(events))
		}
	}
}

func TestARebuildDoesNotDelayWhatComesIntoSightLater(t *testing.T) {
	t.Parallel()
	s := story.Unseen()
	s.Namespaces = []string{"other"}
	s.Workload("Deployment", "image", 1).Pod("image-a").WaitFor("ImagePullBackOff", "")
	s.Restart()
	s.List() // The one that the rebuild asks for.
	s.Wait(time.Hour)
	s.Namespaces = nil
	s.Restart()
	s.Wait(2 * minute)

	e := engine.New(policy.Default(), engine.Options{})
	e.BeginRebuild()
	run(e, s.Snapshots[:1])
	e.FinishRebuild()
	want := classify(s.Snapshots)
	if len(want) == 0 {
		t.Fatal("nothing opens, even with no rebuild")
	}
	wantSame(t, "an engine that was once rebuilt", want, run(e, s.Snapshots[1:]))
}

// A replay that lacks the earlier snapshots may not know that the workload was gone by then.
func TestARebuildOpensNoIncidentForCrashesThatWerePublishedWithNone(t *testing.T) {
	t.Parallel()
	s := story.New()
	w, p := web(s)
	p.ExitLogged(1)
	e := engine.New(policy.Default(), engine.Options{})
	run(e, s.Snapshots)
	// The crash was published all the same, though this engine still holds it for its log.
	twin := story.New()
	_, unlogged := web(twin)
	unlogged.Exit(1, "Error")
	published := run(engine.New(policy.Default(), engine.Options{}), twin.Snapshots)[:1]
	published[0].Crash.IncidentID = ""
	adopt(e, published)

	cut := len(s.Snapshots)
	p.Delete()
	s.List()
	s.Wait(minute)
	w.Delete()
	s.Wait(5 * minute)
	if events := run(e, s.Snapshots[cut:]); len(events) > 0 {
		t.Errorf("after the rebuild:\n%s", transcript(events))
	}
}

func TestACrashThatARebuildHoldsJoinsThePublishedIncident(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s)
	p.Crash().Start().Crash().Start()
	expired := len(s.Snapshots)
	s.List()
	p.ExitLogged(1)
	published := classify(s.Snapshots)
	e := rebuilt(s.Snapshots[expired:], published)

	cut := len(s.Snapshots)
	p.Log("fatal: no licence")
	s.List()
	s.Wait(10 * second)
	var got []string
	for _, ev := range run(e, s.Snapshots[cut:]) {
		if c := ev.Crash; c != nil {
			got = append(got, fmt.Sprint(c.IncidentID, " ", c.PodCount, " ", c.InstanceCount))
		}
	}
	if want := []string{published[0].Crash.IncidentID + " 3 3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if open := e.OpenIncidents(); len(open) != 1 || open[0].Incident.CrashCount != 3 {
		t.Errorf("open after the rebuild:\n%s", transcript(open))
	}
}
