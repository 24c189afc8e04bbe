package emitter_test

import (
	"fmt"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
)

func TestAnEndedIncidentIsNotAnnouncedFromTheBucket(t *testing.T) {
	t.Parallel()
	// The stream is searched in one way for a few namespaces, and in another for many.
	for _, namespaces := range []int{1, 20} {
		t.Run(fmt.Sprint(namespaces, " namespaces"), func(t *testing.T) {
			t.Parallel()
			r, h := newRig(t), newHook(t)
			file := sinks(h.sink("ops"))
			running := r.start(file)
			var want []string
			var outdated []event.Event
			for i := range namespaces {
				name := fmt.Sprint("over", i)
				in := func(in *event.Incident) { in.Namespace = name }
				r.publish(ev.Opened(name, in), ev.Resolved(name, 2, in))
				want, outdated = append(want, name+"-1", name+"-2"), append(outdated, ev.Opened(name, in))
			}
			h.expect(want...)
			running.stop()

			// The records made room in a full bucket, and a killed NATS brought the entries back.
			told, err := r.bus.JS.Stream(t.Context(), "KV_TOLD")
			must(t, err)
			must(t, told.Purge(t.Context()))
			for _, e := range outdated {
				r.listAsOpen(e)
			}
			// This one's events have expired, and another incident's resolve has its subject.
			r.listAsOpen(ev.Opened("open", func(in *event.Incident) { in.Namespace = "over0" }))
			running = r.start(file)
			r.awaitOutcome("open", client.Delivered)
			// All that one list brings is sent together, and a stop waits for it.
			running.stop()
			h.expect(append(want, "open-1")...)
		})
	}
}

func TestCrashesLeaveTheRecordsOfManyOpenIncidentsWhole(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	running := r.start(sinks(h.sink("ops", "events: [crash, incident]")))
	var want []string
	// More than the lane keeps whole in memory, and the first of them well before the others.
	for i := range 80 {
		name := fmt.Sprint("w", i)
		r.publish(ev.Opened(name, func(in *event.Incident) { in.Evidence.Log = "the log of " + name }))
		r.awaitOutcome(name, client.Delivered)
		want = append(want, name+"-1")
	}
	r.publish(ev.Crash("w0", 1))
	h.expect(append(want, "w0-crash-1")...)
	running.stop()

	told, err := r.bus.JS.Stream(t.Context(), "KV_TOLD")
	must(t, err)
	stored, err := told.GetLastMsgForSubject(t.Context(), "$KV.TOLD.ops.*.w0")
	must(t, err)
	page, err := route.PageKind.Decode(stored.Data)
	must(t, err)
	if m := page.Members[0]; len(m.Crashes) != 1 || m.Latest.Incident.Evidence.Log != "the log of w0" {
		t.Errorf("the record has the crashes %v and the incident %+v", m.Crashes, m.Latest.Incident)
	}
}
