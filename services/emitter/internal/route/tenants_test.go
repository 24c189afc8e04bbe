package route

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func mentions(t *testing.T, e event.Event, text string) bool {
	t.Helper()
	encoded, err := json.Marshal(e)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Contains(string(encoded), text)
}

func TestNoMessageOrDeadLetterHoldsAnotherTenantsText(t *testing.T) {
	for name, route := range map[string]func(*policy.Sink){
		"match":   func(c *policy.Sink) { c.Match.Labels = "tenant=acme" },
		"exclude": func(c *policy.Sink) { c.Exclude = &policy.Match{Labels: "tenant=globex"} },
	} {
		for _, config := range []policy.Sink{webhook, slack, pager, {Name: "s", Type: policy.SinkAlertmanager}} {
			config.RemindEvery, config.ChannelFrom = time.Hour, ""
			s := newSim(t, with(config, route))
			both := ev.Tenants("globex", "acme")
			for i := range 10 {
				s.publish(ev.Opened(fmt.Sprint("w", i), ev.Tenants("globex")), ev.Updated(fmt.Sprint("w", i), 2, both))
			}
			s.publish(ev.Opened("old", both, ev.Preexisting, ev.Critical))
			s.wait(time.Minute)
			s.restart()
			s.wait(time.Hour)
			s.fail(errRefused)
			s.publish(ev.Updated("w0", 3, both, ev.Critical))
			s.wait(time.Minute)
			s.fail(nil)
			s.resend(s.dead[0].Event)
			// The part that the sink was told of can be dropped from an incident that has very many.
			s.publish(ev.Resolved("w0", 4, both), ev.Resolved("w1", 3, ev.Tenants("globex")))
			s.wait(time.Minute)

			events := []event.Event{s.dead[0].Event}
			for _, m := range s.sent {
				if m.Shared != nil {
					events = append(events, m.Shared.Open...)
				} else {
					events = append(events, m.events()...)
				}
			}
			for _, e := range events {
				if mentions(t, e, "globex") || !mentions(t, e, "acme's secret") && e.ID != "w1-3" {
					t.Fatalf("%s at %s: got %+v", name, config.Type, e.Incident)
				}
			}
			for _, id := range []string{"old-1", "w0-3", "w0-4", "w1-3"} {
				if !slices.ContainsFunc(events[1:], func(e event.Event) bool { return e.ID == id }) {
					t.Errorf("%s at %s: %s is not in %v", name, config.Type, id, s.sent)
				}
			}
		}
	}
}

func TestEachChannelHearsOfItsOwnPods(t *testing.T) {
	s := newSim(t, slack)
	both := ev.Tenants("acme", "globex")
	s.publish(ev.Opened("a", ev.Tenants("acme")), ev.Updated("a", 2, both))
	s.wait(time.Minute)
	s.restart()
	s.publish(ev.Resolved("a", 3, both))
	s.wait(time.Minute)
	var got []string
	for _, m := range s.sent {
		got = append(got, fmt.Sprint(m.Event.ID, m.Channel, " ", mentions(t, m.Event, "acme"), " ", mentions(t, m.Event, "globex")))
	}
	if want := []string{"a-1#acme true false", "a-2#globex false true", "a-3#acme true false", "a-3#globex false true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	s.expectNote(client.Skipped, "pods that this sink or channel does not get")
}

func TestARefusedChannelFallsBackAndSaysSo(t *testing.T) {
	s := newSim(t, slack)
	s.answer = func(n sink.Notice) error {
		if n.Channel == "#typo" {
			return &sink.Error{Reason: "channel_not_found", Permanent: true, BadChannel: true}
		}
		return nil
	}
	s.publish(ev.Opened("a", ev.Label("channel", "#typo")), ev.Resolved("a", 2, ev.Label("channel", "#typo")))
	s.wait(time.Minute)
	s.expect("a-1@0s a-2@1s")
	if first, end := s.sent[0], s.sent[1]; first.Channel != "#ops" || !strings.Contains(first.Remark, "#typo") || end.Channel != "#ops" || end.Remark != "" {
		t.Errorf("sent %#v", s.sent)
	}
}

func TestAResendGoesToTodaysChannel(t *testing.T) {
	s := newSim(t, slack)
	s.fail(errRefused)
	s.publish(ev.Opened("a", ev.Label("channel", "#typo")))
	s.wait(time.Minute)
	s.publish(ev.Updated("a", 2, ev.Label("channel", "#shop")))
	s.wait(time.Minute)
	s.fail(nil)
	s.resend(s.dead[0].Event)
	s.wait(time.Minute)
	s.expect("a-1@2m0s a-2@2m1s")
	if s.sent[0].Channel != "#shop" {
		t.Errorf("sent %#v", s.sent)
	}
}
