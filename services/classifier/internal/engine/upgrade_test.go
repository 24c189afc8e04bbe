package engine_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Each story calls upgrade at some point. testdata/v0.1 holds the records that the first release made of its snapshots
// up to there, which must never be made anew, and the events that follow from those records and the rest.
var upgrades = map[string]func(s *story.Story, upgrade func()){
	"open-incident": func(s *story.Story, upgrade func()) {
		p := badRollout(s, event.FieldChange{Container: "app", Field: "args", From: "--auth hunter1", To: "--auth hunter2"})
		w := s.Workload("StatefulSet", "db", 2)
		acme := w.Pod("db-0", story.Label("tenant", "acme"), func(p *story.Pod) { p.Containers[0].Liveness = "exec redis-cli -a hunter3 ping" })
		acme.Start().Killing(livenessKill).Exit(137, "Error")
		globex := w.Pod("db-1", story.Label("tenant", "globex")).Start()
		held := s.Workload("Deployment", "held", 1).Pod("held-a").Start().ExitLogged(1)
		upgrade()
		held.Log("the awaited log")
		s.Restart()
		s.Wait(minute)
		crashAs(globex, "globex")
		for _, p := range []*story.Pod{p, acme, globex, held} {
			p.Start()
		}
		s.Wait(3 * minute)
	},
	"pod-left-waiting-for-a-list": func(s *story.Story, upgrade func()) {
		_, p := web(s)
		p.Killing("Container app definition changed, will be restarted").Exit(0, "Completed").Start()
		s.Wait(minute)
		s.List()
		repeatListedEvents(s)
		p.Crash()
		upgrade()
		s.Wait(5 * second)
	},
	"clock-left-ahead": func(s *story.Story, upgrade func()) {
		w, p := web(s)
		s.Now = s.Now.Add(8 * time.Hour)
		s.Restart()
		s.Wait(5 * second)
		s.Now = s.Now.Add(-8 * time.Hour)
		s.Restart()
		s.Wait(minute)
		p.Crash().Start()
		w.Pod("web-b").StartUnready().Delete()
		s.Workload("Deployment", "image", 1).Pod("image-a").WaitFor("ImagePullBackOff", "")
		s.Wait(30 * second)
		upgrade()
		s.Wait(3 * minute)
	},
	"unlisted-workload-left-gone": func(s *story.Story, upgrade func()) {
		s.Workload("StatefulSet", "db", 1).Pod("db-0").Start().Crash()
		s.Revoke("StatefulSet")
		s.Wait(minute)
		upgrade()
		s.Restart()
	},
	"unwatched-workload-left-deleted": func(s *story.Story, upgrade func()) {
		p := ledger(s).Crash()
		s.Namespaces = []string{"shop"}
		s.Restart()
		s.Wait(minute)
		upgrade()
		p.Start().Crash()
		s.Namespaces = nil
		s.Restart()
	},
	"returned-workload-left-deleted": func(s *story.Story, upgrade func()) {
		w, p := web(s)
		s.Send(snapshot.Snapshot{Workload: new(w.Workload), Deleted: true})
		s.Restart()
		p.Crash()
		s.Wait(10 * minute)
		upgrade()
		s.Restart()
		s.Wait(5 * second)
	},
}

func firstReleaseRecords(t *testing.T, name string) (saved memory) {
	must(0, json.Unmarshal(must(os.ReadFile(filepath.Join("testdata", "v0.1", name+".json")))(t), &saved))(t)
	return saved
}

func TestAnInheritedIncidentWhoseIDWasResolvedOpensUnderANewOne(t *testing.T) {
	t.Parallel()
	s, cut := story.New(), 0
	upgrades["open-incident"](s, func() { cut = len(s.Snapshots) })
	saved := firstReleaseRecords(t, "open-incident")
	e := saved.load(t, policy.Default())
	open := e.OpenIncidents()
	used := open[slices.IndexFunc(open, func(ev event.Event) bool { return ev.About().Workload.Name == "db" })].Incident.ID
	if ids := e.Inherited(); len(ids) != 2 || !slices.Contains(ids, used) {
		t.Fatalf("inherited %q, want the two that were announced", ids)
	}
	e.Reopen(map[string]bool{used: true})
	saved.save(t, e)

	events := run(saved.load(t, policy.Default()), s.Snapshots[cut:])
	events = slices.DeleteFunc(events, func(ev event.Event) bool { return ev.About().Workload.Name != "db" })
	if _, opened := audit(t, events); opened != 1 || events[0].IncidentID() == used || events[len(events)-1].Incident.CrashCount != 2 {
		t.Errorf("got\n%s", transcript(events))
	}
}

func TestRecordsOfTheFirstReleaseGoOn(t *testing.T) {
	for name, tell := range upgrades {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, cut, path := story.New(), 0, filepath.Join("testdata", "v0.1", name)
			tell(s, func() { cut = len(s.Snapshots) })
			events := run(firstReleaseRecords(t, name).load(t, policy.Default()), s.Snapshots[cut:])
			wantGolden(t, path+".golden", transcript(events))
			if text := string(must(json.Marshal(events))(t)); strings.Contains(text, "hunter") {
				t.Errorf("a stored argument is published again: %s", text)
			}
			late := func(ev event.Event) bool { return ev.Incident != nil && ev.Incident.OpenedAt.After(ev.Time) }
			if slices.ContainsFunc(events, late) {
				t.Errorf("an incident opened in the future:\n%s", transcript(events))
			}
		})
	}
}
