package engine_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// scenario is a story, told against a policy. Its golden file holds the events that follow.
type scenario struct {
	name, policy string
	// unseen starts the story before any watcher does.
	unseen bool
	tell   func(*story.Story)
}

type failer interface {
	Helper()
	Fatal(args ...any)
}

type fatalf interface {
	failer
	Fatalf(format string, args ...any)
}

func must[T any](value T, err error) func(failer) T {
	return func(t failer) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (sc scenario) build(t failer) (*policy.Policy, []*snapshot.Snapshot) {
	p := policy.Default()
	if sc.policy != "" {
		p = must(policy.Parse(sc.name, []byte(sc.policy)))(t)
	}
	s := story.New()
	if sc.unseen {
		s = story.Unseen()
	}
	sc.tell(s)
	return p, s.Snapshots
}

func run(e *engine.Engine, snapshots []*snapshot.Snapshot) (events []event.Event) {
	for _, s := range snapshots {
		events = append(events, e.Step(s)...)
	}
	return events
}

// memory stands for the store.
type memory map[string][]byte

func (m memory) save(t failer, e *engine.Engine) {
	for _, r := range must(e.Changes())(t).State {
		if m[r.Key] = r.Value; r.Value == nil {
			delete(m, r.Key)
		}
	}
}

func (m memory) load(t failer, p *policy.Policy) *engine.Engine {
	e := engine.New(p, engine.Options{})
	for key, value := range m {
		must(0, e.Restore(key, value))(t)
	}
	must(0, e.Resume())(t)
	return e
}

// runRestored starts a new engine from the saved records after every snapshot.
func runRestored(t failer, p *policy.Policy, snapshots []*snapshot.Snapshot) (events []event.Event) {
	saved := memory{}
	for _, s := range snapshots {
		e := saved.load(t, p)
		events = append(events, e.Step(s)...)
		saved.save(t, e)
	}
	return events
}

func wantSame(t failer, who string, want, got []event.Event) {
	t.Helper()
	if diff := cmp.Diff(transcript(want), transcript(got)); diff != "" {
		t.Fatal(who, " decides otherwise:\n", diff)
	}
	for i := range want {
		if a, b := must(json.Marshal(want[i]))(t), must(json.Marshal(got[i]))(t); string(a) != string(b) {
			t.Fatal(who, " words it otherwise:\n", string(a), "\n", string(b))
		}
	}
}

func transcript(events []event.Event) string {
	if len(events) == 0 {
		return "(silence)\n"
	}
	var text strings.Builder
	for _, e := range events {
		text.WriteString(describe(e) + "\n")
	}
	return text.String()
}

func describe(e event.Event) string {
	about := e.About()
	line := fmt.Sprintf("%8s %-8s %s %s", e.Time.Sub(story.Start).Round(time.Second), e.Type.Kind(), about.Path(), about.Cause)
	add := func(when bool, format string, args ...any) {
		if when {
			line += fmt.Sprintf(format, args...)
		}
	}
	if c := e.Crash; c != nil {
		add(true, " %s/%s run=%d count=%d/%d", c.Pod, c.Container, c.Run, c.PodCount, c.InstanceCount)
		add(c.MissedRestarts > 0, " missed=%d", c.MissedRestarts)
		add(c.IncidentID == "", " (no incident)")
		return line
	}
	inc := e.Incident
	add(true, " %s failing=%d ready=%d/%d crashes=%d", inc.Severity, inc.Pods.Failing, inc.Pods.Ready, inc.Pods.Total, inc.CrashCount)
	add(inc.MissedRestarts > 0, " missed=%d", inc.MissedRestarts)
	add(len(inc.Causes) > 1, " causes=%v", inc.Causes)
	add(inc.Flaps > 0, " flaps=%d", inc.Flaps)
	add(inc.DownAgain > 0, " downAgain=%d", inc.DownAgain)
	add(len(inc.Parts) > 0, " parts=%d", len(inc.Parts))
	add(inc.LatestCause() != inc.Cause, " latest=%s", inc.LatestCause())
	add(inc.Recurring, " recurring")
	add(inc.Preexisting, " preexisting")
	add(inc.CausedBy != nil, " causedBy=node")
	add(inc.Resolution != "", " %s", inc.Resolution)
	if d := inc.Diagnosis; d != nil {
		line += " why=" + string(d.Reason)
	}
	if e.Type == event.TypeOpened {
		const indent = "\n         "
		add(true, indent+"%s", strings.TrimSpace(inc.Summary+" "+inc.Evidence.Hint))
		add(len(inc.Affected) > 0, indent+"affected: %v", inc.Affected)
		add(inc.Evidence.LogLine != "", indent+"log: %s", inc.Evidence.LogLine)
		if change := inc.Evidence.Change; change != nil {
			add(true, indent+"change: %v; %s", change.Fields, change.Undo)
		}
	}
	return line
}

func wantGolden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		must(0, os.WriteFile(path, []byte(got), 0o600))(t)
	}
	if diff := cmp.Diff(string(must(os.ReadFile(path))(t)), got); diff != "" {
		t.Errorf("events differ from %s (-want +got):\n%s", path, diff)
	}
}

func scenarios() []scenario {
	return slices.Concat(tuningScenarios, progressScenarios, batchScenarios, platformScenarios, crashScenarios, routineScenarios, stateScenarios, sightScenarios, lostSightScenarios, outageScenarios)
}

func TestScenarios(t *testing.T) {
	for _, sc := range scenarios() {
		t.Run(sc.name, func(t *testing.T) {
			t.Parallel()
			p, snapshots := sc.build(t)
			events := run(engine.New(p, engine.Options{}), snapshots)
			wantGolden(t, filepath.Join("testdata", sc.name+".golden"), transcript(events))
			wantSame(t, "an engine restored at every step", events, runRestored(t, p, snapshots))
			wantSameIfPacked(t, p, snapshots)
		})
	}
}

func TestNothingIsKeptOfWhatIsGone(t *testing.T) {
	s := story.New()
	node := s.Node("n1")
	web := s.Workload("StatefulSet", "web", 1)
	pods := []*story.Pod{web.Pod("web-0", story.Index(0), story.On(node)).Start().Crash(), s.BarePod("shell").Start().Crash()}
	web.Warn("FailedCreate", "quota")
	web.Delete()
	for _, p := range pods {
		p.Delete()
	}
	node.Delete()
	s.Wait(3 * time.Hour)

	e, saved := engine.New(policy.Default(), engine.Options{}), memory{}
	for _, snap := range s.Snapshots {
		e.Step(snap)
		saved.save(t, e)
	}
	if keys := slices.Sorted(maps.Keys(saved)); !slices.Equal(keys, []string{"s/prod/all"}) {
		t.Errorf("records left: %v, want only the source's", keys)
	}
}

func TestAdoptedIncidentsEndAlike(t *testing.T) {
	s := story.New()
	node := s.Node("n1")
	_, p := web(s, story.On(node))
	p.Crash()
	node.PowerOff()
	s.Wait(minute)
	cut := len(s.Snapshots)
	s.List()
	node.Ready.True = true
	node.Update()
	p.Start()
	s.Wait(3 * minute)

	events, rebuilt := classify(s.Snapshots[:cut]), engine.New(policy.Default(), engine.Options{})
	adopt(rebuilt, events)
	if diff := cmp.Diff(transcript(classify(s.Snapshots)), transcript(append(events, run(rebuilt, s.Snapshots[cut:])...))); diff != "" {
		t.Errorf("after the loss (-want +got):\n%s", diff)
	}
}
