package engine_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const ignoreCauses = "ignore-causes"

var tuningScenarios = []scenario{
	{name: "annotation-ignores-one-cause-and-no-other", tell: func(s *story.Story) {
		w, p := web(s)
		w.Annotate(ignoreCauses, "OOMKilled, ReadinessProbeFailed")
		p.Exit(137, "OOMKilled").Start().SetReady(false)
		s.Workload("Deployment", "other", 1).Pod("other-a").Start().Exit(137, "OOMKilled")
		s.Wait(2 * minute)
		p.Crash().Start()
		s.Wait(3 * minute)
	}},
	{name: "annotation-comes-and-goes-in-an-incident", tell: func(s *story.Story) {
		w, p := web(s)
		p.Crash()
		s.Wait(minute)
		w.Annotate(ignoreCauses, "AbnormalExit")
		s.Wait(minute)
		w.Annotate()
		s.Wait(minute)
		story.Annotated(ignoreCauses, "AbnormalExit")(p)
		p.Update()
	}},
	{name: "annotation-covers-what-is-left-of-an-incident", tell: func(s *story.Story) {
		w, p := web(s)
		p.Crash().Start().SetReady(false)
		s.Wait(90 * second)
		w.Annotate(ignoreCauses, "ReadinessProbeFailed")
		s.Wait(3 * minute)
	}},
	{name: "annotation-of-one-pod-hides-no-other", tell: func(s *story.Story) {
		w := s.Workload("Deployment", "web", 2)
		a := w.Pod("web-a").Start().Crash().Start()
		w.Pod("web-b", story.Annotated(ignoreCauses, "AbnormalExit")).Start().Crash()
		s.Wait(minute)
		a.Crash()
		s.Wait(3 * minute)
	}},
	{name: "annotation-changes-a-wait-that-has-begun", tell: func(s *story.Story) {
		w, p := web(s)
		w.Annotate("threshold.unreadyAfter", "10m")
		p.SetReady(false)
		s.Wait(3 * minute)
		w.Annotate("threshold.unreadyAfter", "4m", "threshold.recoverAfter", "10s")
		s.Wait(2 * minute)
		p.SetReady(true)
		s.Wait(minute)
	}},
	{name: "annotation-of-the-newest-pod-speaks-for-its-workload", tell: func(s *story.Story) {
		w := s.Workload("Deployment", "web", 1)
		old := w.Pod("web-a", story.Annotated("threshold.recoverAfter", "10s")).Start().Crash().Start()
		s.Wait(minute)
		p := w.Pod("web-b").Start()
		old.Delete()
		p.Crash().Start()
		s.Wait(5 * minute)
	}},
	{name: "annotation-covers-a-job-that-gives-up", tell: func(s *story.Story) {
		for _, reason := range []string{"OOMKilled", "Error"} {
			job := s.Workload("Job", strings.ToLower(reason), 1)
			job.Pod(job.Chain.Workload.Name+"-a", story.RunOnce, story.Annotated(ignoreCauses, "OOMKilled")).Start().Exit(137, reason).Finish("Failed", "", "")
			job.FailedRun = &snapshot.FailedRun{Name: reason, UID: reason, Reason: "BackoffLimitExceeded", At: s.Now}
			job.Update()
		}
		s.Wait(minute)
	}},
	{name: "annotation-does-not-reach-a-node", tell: func(s *story.Story) {
		node := s.Node("n1")
		w, _ := web(s, story.On(node))
		w.Annotate(ignoreCauses, "NodeLost", "threshold.nodeLostAfter", "1h")
		node.PowerOff()
		s.Wait(7 * minute)
	}},
	{name: "annotation-that-the-policy-forbids", policy: "annotations: {ignoreCauses: off, thresholds: off}", tell: func(s *story.Story) {
		w, p := web(s)
		p.Crash()
		s.Wait(minute)
		w.Annotate(ignoreCauses, "AbnormalExit", "threshold.recoverAfter", "1s")
		p.Start().Crash().Start()
		s.Wait(3 * minute)
	}},
	{name: "annotation-outlasts-the-right-to-see-it", tell: func(s *story.Story) {
		w, p := web(s)
		w.Annotate(ignoreCauses, "AbnormalExit")
		s.Unlisted = []string{"Deployment"}
		s.Restart()
		p.Crash()
		s.Wait(minute)
		s.Unlisted = []string{"Namespace"}
		s.Restart()
		s.Wait(minute)
		w.Annotate()
	}},
}

func lastVerdicts(t *testing.T, e *engine.Engine) *record.Verdicts {
	t.Helper()
	changed := must(e.Changes())(t).Verdicts
	if len(changed) != 1 {
		t.Fatalf("%d records of verdicts changed, want 1", len(changed))
	}
	if changed[0].Value == nil {
		return nil
	}
	return must(record.VerdictsKind.Decode(changed[0].Value))(t)
}

func TestWhyNamesTheAnnotationThatDecided(t *testing.T) {
	for want, tell := range map[string]func(*story.Workload){
		"ignored by crashfeed.io/ignore-causes on the Deployment": func(w *story.Workload) {
			w.Annotate(ignoreCauses, "AbnormalExit").Pod("a").Start().Crash()
		},
		"ReadinessProbeFailed if it lasts 1h0m0s, by crashfeed.io/threshold.unreadyAfter on the Pod": func(w *story.Workload) {
			w.Annotate("threshold.unreadyAfter", "1s").Pod("a", story.Annotated("threshold.unreadyAfter", "1h")).Start().SetReady(false)
		},
		"ReadinessProbeFailed if it lasts 1h0m0s, by crashfeed.io/threshold.neverReadyAfter on the Deployment": func(w *story.Workload) {
			w.Annotate("threshold.neverReadyAfter", "1h").Pod("a").StartUnready()
		},
		"the pod is younger than crashfeed.io/threshold.startupGrace on the Deployment": func(w *story.Workload) {
			w.Annotate("threshold.startupGrace", "1h").Pod("a").Start().Crash()
		},
		`"soon" is not a duration from 0s to 720h, such as 90s or 5m`: func(w *story.Workload) {
			w.Pod("b").Start()
			w.Pod("a", story.Annotated("threshold.stuckAfter", "soon")).Start()
		},
	} {
		s, e := story.New(), engine.New(policy.Default(), engine.Options{})
		tell(s.Workload("Deployment", "web", 1))
		s.Wait(6 * minute)
		events := run(e, s.Snapshots)
		if got := lastVerdicts(t, e).Recent; len(events) > 0 || len(got) == 0 || got[len(got)-1].Rule != want {
			t.Errorf("got %d events and the verdicts %+v, want none and %q", len(events), got, want)
		}
	}
}

func TestABadAnnotationIsToldUntilItIsMended(t *testing.T) {
	const problem = `The annotation crashfeed.io/ignore-causes on the Deployment has no effect: "OOMKiled" is not a cause (did you mean "OOMKilled"?).`
	s, e := story.New(), engine.New(policy.Default(), engine.Options{})
	play := func() []event.Event {
		defer func() { s.Snapshots = nil }()
		return run(e, s.Snapshots)
	}
	w, p := web(s)
	w.Annotate(ignoreCauses, "OOMKiled")
	play()
	if got := lastVerdicts(t, e).Annotations; len(got) != 1 || got[0].Problem != problem {
		t.Errorf("why has %+v of a workload that is well", got)
	}
	if got, want := e.AnnotationProblems(), []engine.AnnotationProblem{{Namespace: "shop", Workload: "web", Sentence: problem}}; !slices.Equal(got, want) {
		t.Errorf("a scan warns of %+v", got)
	}
	w.Annotate()
	if play(); lastVerdicts(t, e) != nil {
		t.Error("why still tells of an annotation that was removed")
	}

	w.Annotate(ignoreCauses, "OOMKiled")
	p.Crash().Start().Crash()
	events := play()
	if len(events) != 3 || !slices.Equal(events[1].Incident.Evidence.AnnotationProblems, []string{problem}) || events[1].Incident.Notes[0].Text != problem {
		t.Errorf("want the problem in opened, and no update:\n%s", transcript(events))
	}
	w.Annotate(ignoreCauses, "OOMKilled")
	if play(); e.OpenIncidents()[0].Incident.Evidence.AnnotationProblems != nil {
		t.Error("the incident still tells of an annotation that was mended")
	}
}

func TestAPodsAnnotationStaysInItsPart(t *testing.T) {
	s := story.New()
	w := s.Workload("Deployment", "web", 2)
	w.Pod("a", story.Label("tenant", "acme")).Start().Crash()
	w.Pod("b", story.Label("tenant", "globex"), story.Annotated(ignoreCauses, "Secret")).Start().Crash()
	events := classify(s.Snapshots)
	for _, part := range events[len(events)-1].Incident.Parts {
		if told := len(part.Evidence.AnnotationProblems)+len(part.Notes) > 0; told != (part.Labels["tenant"] == "globex") {
			t.Errorf("the part of %v has %v", part.Labels, part.Evidence.AnnotationProblems)
		}
	}
}

func TestANewPolicyTakesAnAnnotationsEffectAway(t *testing.T) {
	s, e := story.New(), engine.New(policy.Default(), engine.Options{})
	w, p := web(s)
	w.Annotate(ignoreCauses, "AbnormalExit")
	p.Crash()
	s.Wait(time.Hour)
	before, cut := run(e, s.Snapshots), len(s.Snapshots)
	e.SetPolicy(must(policy.Parse("policy", []byte("annotations: {ignoreCauses: off}")))(t))
	s.Wait(5 * second)
	if after := run(e, s.Snapshots[cut:]); len(before) > 0 || len(after) != 1 || after[0].Type != event.TypeOpened {
		t.Errorf("before:\n%safter:\n%s", transcript(before), transcript(after))
	}
}
