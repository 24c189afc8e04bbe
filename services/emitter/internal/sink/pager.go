package sink

import (
	"encoding/json"
	"slices"
)

// resolvedHandle marks an incident whose alert a late trigger would open again.
const resolvedHandle Handle = "resolved"

// pagerState is what a pager's handle holds while the incident is open.
//
// A change to an alert that was acknowledged days ago wakes nobody. So when the workload has no ready pod again, that
// outage gets an alert of its own, beside the incident's. It ends with the incident, or when the next outage begins.
type pagerState struct {
	// DownAgain is the incident's count when the pager first heard of it, or of its latest outage.
	DownAgain int `json:"downAgain,omitempty"`
	// Outage is that count for the outage that has an alert of its own, or zero.
	Outage int `json:"outage,omitempty"`
	// Labels holds what an Alertmanager sink's labels came out as at the first send. It is nil before that.
	Labels map[string]string `json:"labels,omitzero"`
}

func pagerStateOf(handle Handle) (state pagerState) {
	_ = json.Unmarshal([]byte(handle), &state) // An empty handle is the zero state.
	return state
}

func (s pagerState) handle() Handle {
	encoded, _ := json.Marshal(s) // Numbers and strings always encode.
	if string(encoded) == "{}" {
		return ""
	}
	return Handle(encoded)
}

// after returns the state once a notice of an open incident has been sent.
func (s pagerState) after(n Notice) pagerState {
	switch count := n.Event.Incident.DownAgain; {
	case count <= s.DownAgain:
	case n.Escalates && (n.Outage != nil || n.Event.Incident.Pods.Ready == 0):
		s.DownAgain, s.Outage = count, count
	default:
		s.DownAgain = count
	}
	return s
}

// opened lists the outages whose alerts may be open, with zero for the incident's own. The latest may have been sent
// without our having stored that.
func (s pagerState) opened(n Notice) []int {
	outages := []int{0, s.Outage}
	if count := n.Event.Incident.DownAgain; count > s.DownAgain {
		outages = append(outages, count)
	}
	return slices.Compact(outages)
}
