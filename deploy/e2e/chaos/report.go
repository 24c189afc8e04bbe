package chaos

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// String is the report of a run.
func (v *verdict) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d faults:\n", len(v.did.faults))
	for _, f := range v.did.faults {
		fmt.Fprintf(&b, "  %s %5.1fs %s\n", f.from.Format(clock), f.to.Sub(f.from).Seconds(), f.name)
	}
	c := v.counts
	fmt.Fprintf(&b, "workloads:         %d, of which %d crashed\n", len(v.did.workloads), c.crashedWorkloads)
	fmt.Fprintf(&b, "container ends:    %d, of which %d had to be crash events\n", c.ends, c.owed)
	fmt.Fprintf(&b, "crash events:      %d, with %d missedRestarts; %d ends went unseen with their pods\n", c.crashes, c.missed, c.ends-c.crashes-c.missed)
	fmt.Fprintf(&b, "incidents:         %d: %d recovered, %d deleted, %d MonitorBlind\n", len(v.incidents), c.recovered, c.deleted, c.blind)
	fmt.Fprintf(&b, "webhook:           %d events, %d repeats\n", len(v.got.webhook)-c.repeats, c.repeats)
	fmt.Fprintf(&b, "pager:             %d pages, and %d triggers for several workloads\n", c.pages, c.outageTriggers)
	fmt.Fprintf(&b, "Kubernetes Events: %d\n", len(v.got.kubeEvents))
	for _, claim := range claims {
		broken := v.broken(claim)
		if len(broken) == 0 {
			fmt.Fprintf(&b, "ok     %s\n", claim)
			continue
		}
		const shown = 8
		fmt.Fprintf(&b, "BROKEN %s, %d times:\n", claim, len(broken))
		for _, detail := range broken[:min(shown, len(broken))] {
			fmt.Fprintf(&b, "         %s\n", detail)
		}
	}
	return b.String()
}

// dump puts the record and the outcome beside the logs, which a failed run keeps.
func (r *rig) dump(did *truth, got *outcome, v *verdict) {
	var record, violations strings.Builder
	for _, w := range did.workloads {
		for _, pod := range w.pods {
			for run, e := range pod.ends {
				fmt.Fprintf(&record, "%s/%s %s run %d %s: shown %s\n", w.namespace, pod.name, pod.uid, run, e.cause, span{e.write.to, e.goneAt})
			}
		}
		fmt.Fprintf(&record, "%s/%s well %s\n", w.namespace, w.name, w.well)
	}
	for _, violation := range v.violations {
		fmt.Fprintf(&violations, "%s: %s\n", violation.claim, violation.detail)
	}
	for name, text := range map[string]string{
		"record.txt": record.String(), "violations.txt": violations.String(),
		"stream.jsonl": jsonLines(r, got.stream), "webhook.jsonl": jsonLines(r, got.webhook), "kubernetes-events.jsonl": jsonLines(r, got.kubeEvents),
		"pager.jsonl": jsonLines(r, got.pager),
	} {
		harness.Must(r.t, os.WriteFile(filepath.Join(harness.LogDir(r.t), name), []byte(text), 0o600))
	}
}

func jsonLines[V any](r *rig, values []V) string {
	var b strings.Builder
	for _, value := range values {
		harness.Must(r.t, json.NewEncoder(&b).Encode(value))
	}
	return b.String()
}

func (s span) String() string {
	if s.to.IsZero() {
		return "from " + s.from.Format(clock)
	}
	return s.from.Format(clock) + " to " + s.to.Format(clock)
}
