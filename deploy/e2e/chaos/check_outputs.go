package chaos

import (
	"slices"
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func (v *verdict) checkWebhook() {
	sequences := map[string]uint64{}
	for _, message := range slices.Backward(v.got.stream) {
		sequences[message.Event.ID] = message.Sequence
	}
	accepted, passed := map[string]time.Time{}, map[string]uint64{}
	for _, delivery := range v.got.webhook {
		id, incident := delivery.Event.ID, delivery.Event.IncidentID()
		sequence, published := sequences[id]
		if !published {
			v.violate(allDelivered, "%s %s of %s is not in the stream", delivery.Event.Type.Kind(), id, delivery.Event.About().Path())
			continue
		}
		if _, again := accepted[id]; again && v.inFlightAtResume(delivery.At) {
			v.counts.repeats++
			continue
		}
		if incident != "" && sequence < passed[incident] {
			v.violate(inOrder, "the webhook got message %d after %d, at %s", sequence, passed[incident], delivery.At.Format(clock))
		}
		passed[incident] = max(passed[incident], sequence)
		if before, again := accepted[id]; again {
			v.counts.repeats++
			if !v.inFlightAtKill(span{before, delivery.At}) {
				v.violate(fewRepeats, "message %d was accepted at %s and %s", sequence, before.Format(clock), delivery.At.Format(clock))
			}
		}
		accepted[id] = delivery.At
	}
	for id, sequence := range sequences {
		if _, delivered := accepted[id]; !delivered {
			v.pending(allDelivered, "message %d never came", sequence)
		}
	}
}

// flightTime is how long an emitter may take to record a send, while NATS is there to record it in.
const flightTime = 3 * time.Second

// inFlightAtKill reports whether an emitter was killed between two sends, before it could have recorded the first.
func (v *verdict) inFlightAtKill(sends span) bool {
	landed := sends.from.Add(flightTime)
	for _, f := range v.did.faults {
		if f.stopsNATS && f.from.Before(landed) && f.to.Add(electionTime).After(landed) {
			landed = f.to.Add(electionTime)
		}
	}
	return slices.ContainsFunc(v.did.emitterKills, func(kill time.Time) bool {
		// The receiver may read a request after its sender has died, and a kill is noted a moment after it happened.
		return span{sends.from.Add(-time.Second), landed}.holds(span{kill, kill}) && kill.Before(sends.to.Add(time.Second))
	})
}

// inFlightAtResume reports whether a paused emitter had just gone on. It cannot call back the requests that it had begun.
func (v *verdict) inFlightAtResume(arrived time.Time) bool {
	return slices.ContainsFunc(v.did.emitterResumes, func(resumed time.Time) bool {
		return span{resumed, resumed.Add(time.Second)}.holds(span{arrived, arrived})
	})
}

// electionTime is how long after a node is back the buckets and consumers may still lack a leader.
const electionTime = 10 * time.Second

// tally names one Kubernetes Event. With no incident, as when the workload was already gone, each crash has its own on the pod.
type tally struct{ incident, target, index, reason string }

func (v *verdict) checkKubeEvents() {
	want := map[tally]int{}
	for _, message := range v.reported {
		crash, index := message.Event.Crash, ""
		if crash.InstanceIndex != nil {
			index = strconv.Itoa(*crash.InstanceIndex)
		}
		want[tally{crash.IncidentID, crash.PodUID, index, string(crash.Cause)}]++
		if crash.IncidentID != "" {
			want[tally{crash.IncidentID, crash.Workload.UID, index, string(crash.Cause)}]++
		}
	}
	got, recovered := map[tally]int{}, map[[2]string]bool{}
	for _, e := range v.got.kubeEvents {
		key := tally{e.Annotations[harness.IncidentAnnotation], string(e.InvolvedObject.UID), e.Labels[harness.IndexLabel], e.Reason}
		if e.Reason == harness.Recovered {
			recovered[[2]string{key.incident, key.target}] = true
			if h := v.incidents[key.incident]; h == nil || h.latest == nil || h.latest.Resolution != event.Recovered || e.Count != 1 {
				v.violate(countsExact, "%s says %d times that %s recovered", e.Name, e.Count, key.incident)
			}
			continue
		}
		if got[key] != 0 && key.incident != "" || got[key]+int(e.Count) > want[key] {
			v.violate(countsExact, "%s/%s counts %d %s on top of %d, for %d crashes", e.Namespace, e.Name, e.Count, e.Reason, got[key], want[key])
		}
		got[key] += int(e.Count)
	}
	for key, count := range want {
		if got[key] < count {
			v.pending(countsExact, "%+v counts %d of %d crashes", key, got[key], count)
		}
	}
	for id, h := range v.incidents {
		if len(h.crashes) > 0 && h.latest != nil && h.latest.Resolution == event.Recovered && !recovered[[2]string{id, h.latest.Workload.UID}] {
			v.pending(countsExact, "%s has no %s for %s", h.latest.Path(), harness.Recovered, id)
		}
	}
}

func (v *verdict) checkAPI() {
	restarts := map[string]int{}
	for _, pod := range v.got.pods {
		restarts[pod.UID] = pod.Restarts
	}
	for _, w := range v.did.workloads {
		for _, pod := range w.pods {
			if got, listed := restarts[pod.uid]; listed == pod.deleted || listed && got != pod.restarts {
				v.pending(apiAgrees, "%s: listed %t with %d restarts, but deleted %t with %d", pod.name, listed, got, pod.deleted, pod.restarts)
			}
		}
	}
	states := map[string]event.State{}
	for _, incident := range v.got.incidents {
		states[incident.ID] = incident.State
		if v.incidents[incident.ID] == nil {
			v.pending(apiAgrees, "%s of %s is not in the stream", incident.ID, incident.Path())
		}
	}
	for id, h := range v.incidents {
		if h.latest != nil && states[id] != h.latest.State {
			v.pending(apiAgrees, "%s of %s is %q, and in the stream %s", id, h.latest.Path(), states[id], h.latest.State)
		}
	}
}
