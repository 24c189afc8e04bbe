package main

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// crashingPod writes the recording of one pod.
type crashingPod struct {
	strings.Builder
	now      time.Time
	restarts int
}

func (p *crashingPod) line(change string, ready bool, state string) {
	status := fmt.Sprintf(`"restartCount": %d, "containerID": "c://%[1]d", "state": %s`, p.restarts, state)
	fmt.Fprintf(p, `{"at": %q, "type": %q, "object": %s}`+"\n", p.now.Format(time.RFC3339), change, startedPod("a", ready, status))
}

func (p *crashingPod) run(change string, d time.Duration) {
	p.line(change, true, fmt.Sprintf(`{"running": {"startedAt": %q}}`, p.now.Format(time.RFC3339)))
	p.now = p.now.Add(d)
}

func (p *crashingPod) crash(down time.Duration) {
	p.line("MODIFIED", false, fmt.Sprintf(`{"terminated": {"exitCode": 1, "containerID": "c://%d", "finishedAt": %q}}`, p.restarts, p.now.Format(time.RFC3339)))
	p.now, p.restarts = p.now.Add(down), p.restarts+1
}

func newCrashingPod() *crashingPod {
	p := &crashingPod{now: time.Date(2026, 1, 15, 10, 0, 0, 0, time.UTC)}
	p.run("ADDED", time.Minute)
	return p
}

func TestAWeekOfBriefCrashesPagesNobodyAndIsAFewMessages(t *testing.T) {
	p := newCrashingPod()
	for range 288 {
		p.crash(10 * time.Second)
		p.run("MODIFIED", 35*time.Minute)
	}
	config := writePolicy(t, `sinks: [{name: pager, type: pagerduty, routingKey: "${UNSET}", for: 5m}, {name: chat, type: slack, url: "${UNSET}"}]`)
	out, err := execute(t, p.String(), "replay", "-", "--config", config, "--notifications", "-o", "json")
	sent := map[string]int{}
	for line := range strings.Lines(out) {
		if n := decode[struct{ Sink, Outcome string }](t, line); n.Outcome == "delivered" {
			sent[n.Sink]++
		}
	}
	if err != nil || sent["pager"] != 0 || sent["chat"] != 9 || !strings.Contains(out, "Keeps coming back") {
		t.Errorf("error %v, and messages %v", err, sent)
	}
}

func TestAReplayGoesOnWhenItsClockStepsBack(t *testing.T) {
	p := newCrashingPod()
	p.crash(10 * time.Second)
	p.run("MODIFIED", -time.Hour)
	p.run("MODIFIED", 5*time.Minute)
	p.crash(0)
	out, err := execute(t, p.String(), "replay", "-", "-o", "json")
	if err != nil || strings.Count(out, "incident.resolved") != 1 || strings.Count(out, "incident.opened") != 2 {
		t.Errorf("error %v, want a recovery and a new incident in:\n%s", err, out)
	}
}
