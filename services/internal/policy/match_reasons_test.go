package policy

import (
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestRoutingByReason(t *testing.T) {
	down := &event.Diagnosis{Reason: event.DependencyDown}
	part := func(d *event.Diagnosis, failures ...event.Failure) event.Part {
		return event.Part{Cause: failures[0].Cause, Failures: failures, Diagnosis: d}
	}
	incident := func(parts ...event.Part) event.Event {
		return event.Event{Incident: new(event.Incident).Of(parts)}
	}
	app, sidecar := event.Failure{Cause: event.AbnormalExit, Container: "app"}, event.Failure{Cause: event.OOMKilled, Container: "proxy"}
	for name, c := range map[string]struct {
		event             event.Event
		matched, excluded bool
	}{
		"that reason":               {incident(part(down, app)), true, true},
		"no diagnosis yet":          {incident(part(nil, app)), false, false},
		"another reason":            {incident(part(&event.Diagnosis{Reason: event.DiskFull}, app)), false, false},
		"a crash":                   {event.Event{Crash: &event.Crash{}}, false, false},
		"other pods fail otherwise": {incident(part(down, app), part(nil, app)), true, false},
		"another container fails":   {incident(part(down, app, sidecar)), true, false},
		"a rule's cause too":        {incident(part(down, app, event.Failure{Cause: "Mine"})), true, false},
	} {
		m := Match{Reasons: []event.Reason{event.DependencyDown}}
		_, unmatched := Route{Match: m}.Compile().Select(c.event)
		_, excluded := Route{Exclude: &m}.Compile().Select(c.event)
		if (unmatched == "") != c.matched || (excluded != "") != c.excluded {
			t.Errorf("%s: match says %q, and exclude %q", name, unmatched, excluded)
		}
	}
}

func TestMistakesInReasonsAndGroupingAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"type: stdout, match: {reasons: [DependencyDwn]}":           "DependencyDown",
		"type: stdout, exclude: {reasons: [OOMKilled]}":             `"OOMKilled" is not the reason of any diagnosis`,
		"type: stdout, group: off":                                  "type stdout takes no group",
		"type: pagerduty, routingKey: k, groupWait: 1h":             "groupWait: must be between",
		"type: pagerduty, routingKey: k, group: off, groupWait: 5s": "groupWait: has no effect",
	} {
		if _, err := Parse("p.yaml", []byte("sinks: [{name: s, "+keys+"}]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q in it", keys, err, want)
		}
	}
}
