package server

import (
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestTheAnswerNamesTheAnnotationThatEndedAnIncident(t *testing.T) {
	const rule = "ignored by crashfeed.io/ignore-causes on the Deployment"
	w := client.WhyWorkload{
		Incidents: []client.WhyIncident{{Incident: event.Incident{State: event.Resolved, Resolution: event.Ignored}}},
		Verdicts:  []client.Verdict{{Rule: rule}},
	}
	if got := conclude(w, true); !strings.Contains(got, rule) {
		t.Error(got)
	}
}
