package chaos

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func second(n int) time.Time { return time.Date(2026, 1, 1, 0, 0, n, 0, time.UTC) }

// flawless is a pod that ends at 0, 10 and 20 s and is well from 30 s. The watcher is away for the second end, and
// an emitter is killed as it sends the last event. Its stream is crash, opened, crash, resolved.
func flawless() (*truth, *outcome) {
	pod := &podRecord{name: "app-0", uid: "pod", restarts: 3}
	for run := range 3 {
		at := second(10 * run)
		pod.ends = append(pod.ends, &end{containerID: fmt.Sprint("run-", run), cause: event.OOMKilled, exitCode: 137, write: span{at, at}})
	}
	pod.ends[0].goneAt, pod.ends[1].goneAt = second(10), second(20)
	did := &truth{
		workloads:    []*workloadRecord{{namespace: "shop", name: "app", uid: "app", pods: []*podRecord{pod}, well: []span{{from: second(30)}}}},
		faults:       []injected{{fault{blinds: true}, span{second(5), second(15)}}},
		emitterKills: []time.Time{second(41)},
	}

	about := event.About{Namespace: "shop", Workload: event.Ref{Name: "app", UID: "app"}, Cause: event.OOMKilled}
	crash := func(run, missed int) event.Event {
		return event.Event{Type: event.TypeCrash, Crash: &event.Crash{
			About: about, PodUID: "pod", ContainerID: fmt.Sprint("run-", run), Run: run, MissedRestarts: missed, ExitCode: new(137), IncidentID: "i",
		}}
	}
	resolved := event.Incident{About: about, ID: "i", Version: 2, State: event.Resolved, Resolution: event.Recovered}
	got := &outcome{pods: []client.Pod{{UID: "pod", Restarts: 3}}, incidents: []event.Incident{resolved}}
	got.publish(1, crash(0, 0))
	got.publish(1, event.Event{Type: event.TypeOpened, Incident: &event.Incident{About: about, ID: "i", Version: 1, State: event.Open}})
	got.publish(21, crash(2, 1))
	got.publish(40, event.Event{Type: event.TypeResolved, Incident: &resolved})
	got.webhook = append(got.webhook, harness.Delivery{Event: got.stream[3].Event, At: second(50)})
	got.pager = []harness.Told{{At: second(2), Key: "i", Starts: true, Text: "shop/app OOMKilled"}, {At: second(41), Key: "i", Ends: true}}
	for _, target := range []types.UID{"pod", "app"} {
		for _, e := range []corev1.Event{{Reason: "OOMKilled", Count: 2}, {Reason: harness.Recovered, Count: 1}} {
			e.InvolvedObject.UID, e.ObjectMeta = target, metav1.ObjectMeta{Annotations: map[string]string{harness.IncidentAnnotation: "i"}}
			got.kubeEvents = append(got.kubeEvents, e)
		}
	}
	return did, got
}

func (o *outcome) publish(at int, e event.Event) {
	sequence := uint64(len(o.stream) + 1)
	e.ID = fmt.Sprint("event-", sequence)
	o.stream = append(o.stream, harness.Published{Event: e, Sequence: sequence, At: second(at)})
	o.webhook = append(o.webhook, harness.Delivery{Event: e, At: second(at)})
}

func TestCheckerPassesAFlawlessRun(t *testing.T) {
	if v := check(flawless()); len(v.violations) > 0 {
		t.Error(v)
	}
}

func TestCheckerFindsEachFlaw(t *testing.T) {
	unproved := slices.Clone(claims)
	unreachable := &event.Diagnosis{Culprit: event.Culprit{Kind: event.KindEndpoint, Name: "db:1"}}
	for name, c := range map[string]struct {
		breaks claim
		flaw   func(*truth, *outcome)
	}{
		"an end that never was":       {noneInvented, func(_ *truth, o *outcome) { o.stream[0].Event.Crash.ContainerID = "other" }},
		"a wrong cause":               {noneInvented, func(_ *truth, o *outcome) { o.stream[0].Event.Crash.Cause = event.AbnormalExit }},
		"a crash under a second id":   {noneTwice, func(_ *truth, o *outcome) { o.publish(60, o.stream[0].Event) }},
		"a miss with no fault":        {noneLost, func(d *truth, _ *outcome) { d.faults[0].blinds = false }},
		"a miss of what stayed shown": {noneLost, func(d *truth, _ *outcome) { d.workloads[0].pods[0].ends[1].goneAt = second(35) }},
		"the last end dropped":        {noneLost, func(_ *truth, o *outcome) { o.stream = slices.Delete(o.stream, 2, 3) }},
		"a miss not counted":          {restCounted, func(_ *truth, o *outcome) { o.stream[2].Event.Crash.MissedRestarts = 0 }},
		"a miss invented":             {restCounted, func(_ *truth, o *outcome) { o.stream[0].Event.Crash.MissedRestarts = 1 }},
		"opened again":                {openedOnce, func(_ *truth, o *outcome) { o.publish(60, o.stream[1].Event) }},
		"a second incident meanwhile": {openedOnce, func(_ *truth, o *outcome) {
			twin := *o.stream[1].Event.Incident
			twin.ID = "twin"
			o.stream[2].Event.Crash.IncidentID = twin.ID
			o.stream = slices.Insert(o.stream, 2, harness.Published{Event: event.Event{Type: event.TypeOpened, Incident: &twin}})
		}},
		"never resolved":              {noneLeftOpen, func(_ *truth, o *outcome) { o.stream = o.stream[:3] }},
		"recovered too soon":          {resolvedTruly, func(_ *truth, o *outcome) { o.stream[3].At = second(31) }},
		"recovered on an old spell":   {resolvedTruly, func(d *truth, _ *outcome) { d.workloads[0].well = []span{{second(2), second(10)}} }},
		"deleted, but still there":    {resolvedTruly, func(_ *truth, o *outcome) { o.stream[3].Event.Incident.Resolution = event.Deleted }},
		"a version skipped":           {inOrder, func(_ *truth, o *outcome) { o.stream[3].Event.Incident.Version = 3 }},
		"overtaken at the webhook":    {inOrder, func(_ *truth, o *outcome) { o.webhook[1], o.webhook[2] = o.webhook[2], o.webhook[1] }},
		"not delivered":               {allDelivered, func(_ *truth, o *outcome) { o.webhook = o.webhook[1:] }},
		"delivered, but not stored":   {allDelivered, func(_ *truth, o *outcome) { o.webhook[0].Event.ID = "lost" }},
		"a repeat with no kill":       {fewRepeats, func(d *truth, _ *outcome) { d.emitterKills = nil }},
		"a repeat of a recorded send": {fewRepeats, func(d *truth, _ *outcome) { d.emitterKills[0] = second(48) }},
		"a repeat long after a pause": {fewRepeats, func(d *truth, _ *outcome) { d.emitterKills, d.emitterResumes = nil, []time.Time{second(48)} }},
		"a count too low":             {countsExact, func(_ *truth, o *outcome) { o.kubeEvents[2].Count = 1 }},
		"a count too high":            {countsExact, func(_ *truth, o *outcome) { o.kubeEvents[0].Count = 3 }},
		"no Recovered":                {countsExact, func(_ *truth, o *outcome) { o.kubeEvents = o.kubeEvents[:3] }},
		"a deleted pod still listed":  {apiAgrees, func(d *truth, _ *outcome) { d.workloads[0].pods[0].deleted = true }},
		"never paged":                 {allPaged, func(_ *truth, o *outcome) { o.pager = nil }},
		"a page left open":            {pagesEnd, func(_ *truth, o *outcome) { o.pager = o.pager[:1] }},
		"a page ended too soon":       {pagesEnd, func(_ *truth, o *outcome) { o.pager[1].At = second(35) }},
		"a first page held back": {firstPageSoon, func(_ *truth, o *outcome) {
			o.stream[1].Event.Incident.Diagnosis, o.pager[0] = unreachable, harness.Told{At: second(30), Key: "i", Text: "shop/app cannot reach db:1"}
		}},
		"a leaver stays folded": {leaversPaged, func(_ *truth, o *outcome) {
			update := *o.stream[1].Event.Incident
			o.stream[1].Event.Incident.Diagnosis = unreachable
			o.stream = slices.Insert(o.stream, 2, harness.Published{Event: event.Event{Type: event.TypeUpdated, Incident: &update}, At: second(21)})
		}},
		"strangers on one page": {neverMerged, func(_ *truth, o *outcome) {
			stranger := *o.stream[1].Event.Incident
			stranger.ID, stranger.Namespace, o.pager[0].Text = "other", "bank", "shop/app, bank/app"
			o.publish(2, event.Event{Type: event.TypeOpened, Incident: &stranger})
		}},
		"still open in the api": {apiAgrees, func(_ *truth, o *outcome) { o.incidents[0].State = event.Open }},
	} {
		did, got := flawless()
		c.flaw(did, got)
		if v := check(did, got); len(v.broken(c.breaks)) == 0 {
			t.Errorf("%s does not break %q:\n%s", name, c.breaks, v)
		}
		unproved = slices.DeleteFunc(unproved, func(other claim) bool { return other == c.breaks })
	}
	if len(unproved) > 0 {
		t.Errorf("no flaw breaks %q", unproved)
	}
}
