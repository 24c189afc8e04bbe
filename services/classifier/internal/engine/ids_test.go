package engine_test

import (
	"slices"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func TestWhatIsSeenAgainAfterItWasForgottenGetsANewIncident(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*story.Story){
		"cluster":   func(s *story.Story) { s.Forget("") },
		"source":    func(s *story.Story) { s.Forget("all") },
		"namespace": func(s *story.Story) { s.Namespaces = []string{"other"}; s.Restart(); s.Namespaces = nil },
	} {
		s := story.Unseen()
		w, p := web(s)
		p.Crash()
		s.Workload("Deployment", "image", 1).Pod("image-a").WaitFor("ImagePullBackOff", "")
		job := s.Workload("Job", "import", 1)
		job.FailedRun = &snapshot.FailedRun{Name: "import", UID: "job", Reason: "DeadlineExceeded", At: s.Now}
		quota := s.Workload("Deployment", "quota", 1)
		quota.CreateFailure = &snapshot.Condition{Since: s.Now}
		w.Update()
		for range 3 {
			s.Restart()
			s.Wait(2 * minute)
			s.Now = s.Now.Add(minute)
			leave(s)
			if events := incidents(t, s); !events[len(events)-1].Time.Equal(s.Now) {
				t.Errorf("%s: the end is not dated when it was asked for:\n%s", name, transcript(events))
			}
		}
		events := incidents(t, s)
		if _, opened := audit(t, events); opened != 3*4 || slices.ContainsFunc(events, func(ev event.Event) bool { return ev.Incident.Flaps > 0 }) {
			t.Errorf("%s: want each of the four opened afresh three times:\n%s", name, transcript(events))
		}
	}
}
