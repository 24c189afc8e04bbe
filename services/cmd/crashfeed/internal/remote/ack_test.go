package remote

import (
	"strings"
	"testing"
)

func TestAnAckGoesToWhatItsIDStandsFor(t *testing.T) {
	for line, wants := range map[string][]string{
		"ack i1 --comment mine --by ops": {`POST /api/v1/incidents/i1/ack {"by":"ops","comment":"mine"}`, "incident i1 is acknowledged by ops (as shop): boom"},
		"snooze i1 --for 4h":             {`POST /api/v1/incidents/i1/ack {"duration":"4h"}`},
		"snooze i1":                      {"say how long it lasts"},
		"ack o1":                         {"POST /api/v1/outages/o1/ack", "outage o1 (StatefulSet data/db) is acknowledged"},
		"ack o1 --incident":              {"POST /api/v1/incidents/o1/ack"},
		"ack web":                        {"POST /api/v1/incidents/web/ack", "add --outage"},
		"ack web --outage":               {"POST /api/v1/outages/web/ack"},
		"ack i1 --outage":                {"404"},
		"unack i1":                       {"DELETE /api/v1/incidents/i1/ack", "incident i1 is not acknowledged"},
		"unack o1":                       {"DELETE /api/v1/outages/o1/ack"},
		"outages o1":                     {"Ack:", "acknowledged by ops (as shop)"},
	} {
		got := execute(t, line)
		for _, want := range wants {
			if !strings.Contains(got, want) || strings.ContainsAny(got, "\x1b\a\u009b\u202e") {
				t.Errorf("%s: want %q and no control character in %q", line, want, got)
			}
		}
	}
}
