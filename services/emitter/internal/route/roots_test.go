package route

import (
	"maps"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func TestTheRootLabelHoldsNothingOfAnotherTenantsLog(t *testing.T) {
	// The incident is told by globex's pod, whose log names an address.
	shared := func(in *event.Incident) {
		ev.Tenants("globex", "acme")(in)
		ev.Diagnosed(event.MemoryLimitTooLow)(in)
		in.Parts[1].Diagnosis = in.Diagnosis
		ev.Unreachable("globex.example.com:1")(in)
		in.Parts[0].Diagnosis = in.Diagnosis
	}
	s := newSim(t, policy.Sink{Name: "s", Type: policy.SinkAlertmanager, Match: policy.Match{Labels: "tenant=acme"}})
	s.publish(ev.Opened("shared", shared, ev.Preexisting, ev.Critical), ev.Opened("client", ev.Needs("shared"), ev.Label("tenant", "acme")))
	s.wait(time.Hour)
	roots := map[string]string{}
	for _, m := range s.sent {
		roots[m.Event.IncidentID()] = m.Root
	}
	if want := map[string]string{"shared": "", "client": "Deployment shop/shared"}; !maps.Equal(roots, want) {
		t.Errorf("got the roots %q", roots)
	}
}

func TestTheRootLabelOfAnEarlierEventHoldsNothingOfALaterLog(t *testing.T) {
	s := newSim(t, policy.Sink{Name: "s", Type: policy.SinkAlertmanager, Logs: new(policy.Switch(false))})
	opened := ev.Opened("a", ev.Diagnosed(event.MemoryLimitTooLow))
	s.publish(opened, ev.Updated("a", 2, ev.Unreachable("secret.example.com:1")))
	// As when the opening waited for a retry.
	if got := s.router.rootLabel(s.router.trackers["a"][0], opened.Incident); got != "" {
		t.Errorf("got %q", got)
	}
}
