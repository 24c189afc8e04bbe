package route

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Whatever is refused, times out, is resent or finds no room: once the sink is mended, it knows of all that is open and
// of the end of all that it was told of, in order, and it never gets a letter that was dropped.
func TestAMendedSinkEndsUpWithTheTruth(t *testing.T) {
	answers := []error{nil, nil, nil, errDown, errRefused, errRefused, &sink.Error{Reason: "no answer", TimedOut: true}}
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 1))
		s := newSim(t, []policy.Sink{webhook, slack, pager}[seed%3])
		s.answer = func(sink.Notice) error { return answers[random.IntN(len(answers))] }
		last, dropped := map[string]event.Event{}, map[string]int{}
		for range 100 {
			i := random.IntN(12)
			name, edit := fmt.Sprint("w", i), ev.Critical
			if i < 4 {
				edit = old
			}
			letters := slices.Sorted(maps.Keys(s.letters))
			switch action := random.IntN(20); {
			case action == 0:
				s.restart()
			case action == 1:
				s.silence(time.Minute)
			case action == 2:
				s.noLetters = !s.noLetters
			case action == 3 && len(letters) > 0:
				s.resend(s.letters[letters[i%len(letters)]].Event)
			case action == 4 && len(letters) > 0:
				id := s.letters[letters[i%len(letters)]].Event.ID
				dropped[id] = len(s.sent)
				s.drop(id)
			case action < 10:
				s.wait(time.Duration(random.IntN(40)) * time.Second)
			case last[name].Type == event.TypeResolved:
			default:
				if last[name].Incident == nil {
					last[name] = ev.Opened(name, edit)
				} else if version := last[name].Incident.Version + 1; action < 13 {
					last[name] = ev.Resolved(name, version, edit)
				} else {
					last[name] = ev.Updated(name, version, edit)
				}
				s.publish(last[name])
			}
		}
		s.fail(nil)
		s.settings = "mended"
		s.restart()
		s.wait(time.Hour)

		told, paged, pageOpen := map[string]int{}, map[string]bool{}, false
		for i, m := range s.sent {
			if m.Shared != nil {
				pageOpen = len(m.Shared.Open) > 0
				for _, e := range m.Shared.Open {
					paged[e.IncidentID()] = true
				}
				continue
			}
			for _, e := range m.events() {
				if since, was := dropped[e.ID]; was && i >= since || e.Incident.Version <= told[e.Incident.ID] {
					t.Fatalf("seed %d: %s was dropped or is out of order in %v", seed, e.ID, s.sent)
				}
				told[e.Incident.ID] = e.Incident.Version
			}
		}
		needsPage := false
		for name, e := range last {
			_, wasDropped := dropped[e.ID]
			open := e.Type != event.TypeResolved
			needsPage = needsPage || open && paged[name]
			if !wasDropped && !paged[name] && told[name] != e.Incident.Version && (open || told[name] > 0) {
				t.Fatalf("seed %d: %s is at %s, and the sink at %d: %v", seed, name, e.ID, told[name], s.sent)
			}
		}
		if p := s.router.Progress(); pageOpen != needsPage || p != (Progress{}) {
			t.Fatalf("seed %d: the page is open: %t, and progress is %+v: %v", seed, pageOpen, p, s.sent)
		}
	}
}
