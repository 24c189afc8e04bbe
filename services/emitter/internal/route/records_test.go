package route

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record/recordtest"
)

func TestStoredNames(t *testing.T) {
	recordtest.Pin(t, PageKind)
	recordtest.Pin(t, toldV1Kind)
}

// released returns a value of the bucket TOLD, byte for byte as the first release wrote it.
func released(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/v0.1/" + name + ".told")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestEveryFieldOfAReleasedRecordReachesItsPage(t *testing.T) {
	// The released records leave some fields empty, and this one has those.
	rest := "\x01" + `{"key":"k","partition":3,"unsure":true,"crashes":["c"],"channel":"#ops","handle":"C1 1.2","failingSince":"2026-01-01T00:00:00Z"}`
	for _, data := range [][]byte{released(t, "open"), released(t, "dead-resolve"), []byte(rest)} {
		page, err := PageKind.Decode(data)
		if err != nil || len(page.Members) != 1 || page.Members[0].ID != page.Key || page.Name() != page.Key {
			t.Fatalf("got %+v, %v", page, err)
		}
		var want, got map[string]any
		asPage, _ := json.Marshal(page)
		asMember, _ := json.Marshal(page.Members[0])
		for into, texts := range map[*map[string]any][][]byte{&want: {data[1:]}, &got: {asPage, asMember}} {
			for _, text := range texts {
				if err := json.Unmarshal(text, into); err != nil {
					t.Fatal(err)
				}
			}
		}
		for name, value := range want {
			if !reflect.DeepEqual(got[name], value) {
				t.Errorf("%s: %s is %v, and was %v", page.Key, name, got[name], value)
			}
		}
	}
}

func TestPagesOfTheFirstReleaseAreResolvedOnce(t *testing.T) {
	s := newSim(t, webhook)
	s.settings = "today's"
	var last *event.Event
	for _, name := range []string{"dead-resolve", "open"} {
		page, err := PageKind.Decode(released(t, name))
		if err != nil {
			t.Fatal(err)
		}
		// Past the time for which its dead letter is kept, so that there is none to claim.
		last, s.now = page.owner().Latest, instant.Latest(s.now, page.owner().DiedAt.AddDate(0, 1, 0))
		s.stored[page.Name()] = released(t, name)
	}
	s.restart()
	s.publish(*last, inferredEnd(*last, s.now))
	s.restart()
	s.wait(time.Minute)
	if got := s.actions(); !slices.Equal(got, []sink.Action{sink.Resolve, sink.Resolve}) || len(s.stored) != 2 {
		t.Errorf("sent %v as %v, and stored %d pages", s.sent, got, len(s.stored))
	}
	for key, data := range s.stored {
		if data[0] != PageKind.Version {
			t.Errorf("%s is still in format %d", key, data[0])
		}
	}
}

func TestTheRouterSaysWhatEachNoticeDoes(t *testing.T) {
	s := newSim(t, with(webhook, func(c *policy.Sink) {
		c.RemindEvery, c.Events = time.Hour, []policy.EventClass{policy.CrashEvents, policy.IncidentEvents}
	}))
	// The first that a sink hears may be an update, which opens the page all the same.
	s.publish(ev.Updated("a", 2), ev.Crash("a", 1), ev.Updated("a", 3))
	s.wait(time.Hour)
	s.publish(ev.Resolved("a", 4))
	if got := s.actions(); !slices.Equal(got, []sink.Action{sink.Open, sink.Post, sink.Edit, sink.Remind, sink.Resolve}) {
		t.Errorf("sent %v as %v", s.sent, got)
	}

	s = newSim(t, pager)
	for _, e := range []event.Event{ev.Opened("a", old), ev.Opened("b", old), ev.Resolved("a", 2, old), ev.Resolved("b", 2, old)} {
		s.publish(e)
		s.wait(time.Minute)
	}
	if got := s.actions(); !slices.Equal(got, []sink.Action{sink.Open, sink.Edit, sink.Resolve}) {
		t.Errorf("sent %v as %v", s.sent, got)
	}
}

func (s *sim) actions() (all []sink.Action) {
	for _, m := range s.sent {
		all = append(all, m.Action)
	}
	return all
}
