package engine_test

import (
	"slices"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// badRollout leaves revision 2 of a Deployment crashing.
func badRollout(s *story.Story, fields ...event.FieldChange) *story.Pod {
	w := s.Workload("Deployment", "web", 1)
	w.Revisions = []snapshot.Revision{{Hash: "b", Number: 2, At: s.Now}, {Hash: "a", Number: 1, ToCurrent: fields}}
	w.Update()
	return w.Pod("web-b", story.Revision("b")).Start().Crash()
}

func TestCommandsNameTheirContextAlsoAfterARebuild(t *testing.T) {
	t.Parallel()
	for context, flag := range map[string]string{
		"":                            "",
		"arn:aws:eks:eu:1:cluster/eu": " --context arn:aws:eks:eu:1:cluster/eu",
		"it's $(reboot) \n;":          ` --context 'it'\''s $(reboot)  ;'`,
	} {
		s := story.Unseen()
		s.Context = context
		s.Restart()
		p := badRollout(s, event.FieldChange{Field: "image", From: "app:1", To: "app:2"})
		published, cut := classify(s.Snapshots), len(s.Snapshots)
		s.Now = s.Now.Add(second)
		p.Start().Exit(0, "Completed")
		want := []string{
			"kubectl" + flag + " -n shop rollout undo deployment/web --to-revision=1",
			"kubectl" + flag + " -n shop logs web-b -c app",
			"kubectl" + flag + " -n shop describe pod web-b",
		}
		e := rebuilt(nil, published)
		run(e, s.Snapshots[cut:])
		for _, ev := range []event.Event{published[1], e.OpenIncidents()[0]} {
			if evidence := ev.Incident.Evidence; !slices.Equal(evidence.Commands, want) || evidence.Change.Undo != want[0] {
				t.Errorf("got %q and %q, want %q", evidence.Commands, evidence.Change.Undo, want)
			}
		}
	}
}

func TestOurOwnCommandsNameTheContextToo(t *testing.T) {
	t.Parallel()
	s := story.Unseen()
	s.Context = "prod"
	s.Restart()
	_, p := web(s)
	p.SetReady(false)
	s.Wait(2 * minute)
	s.Silence(2 * minute)
	var got []string
	for _, ev := range incidents(t, s) {
		got = append(got, ev.Incident.Evidence.Commands[0])
	}
	if want := []string{"crashfeed probe --context prod shop/web-a", "crashfeed doctor --context prod"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
