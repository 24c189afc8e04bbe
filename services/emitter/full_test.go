package emitter_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
)

// limit sets a stream's size.
func (r *rig) limit(name string, bytes int64) {
	r.t.Helper()
	stream, err := r.bus.JS.Stream(r.t.Context(), name)
	must(r.t, err)
	config := stream.CachedInfo().Config
	config.MaxBytes = bytes
	_, err = r.bus.JS.UpdateStream(r.t.Context(), config)
	must(r.t, err)
}

func (r *rig) messagesIn(name string) uint64 {
	r.t.Helper()
	stream, err := r.bus.JS.Stream(r.t.Context(), name)
	must(r.t, err)
	return stream.CachedInfo().State.Msgs
}

func TestNoFullBucketStopsDelivery(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	r.start("{}").stop()
	for _, name := range []string{"KV_TOLD", "KV_CURSORS", "KV_SILENCES", "KV_ACKS", "KV_DEAD_LETTERS", "DELIVERIES"} {
		r.limit(name, 1)
	}
	running := r.start(sinks(h.sink("ops")))
	r.publish(ev.Opened("a"), ev.Resolved("a", 2), ev.Opened("b"))
	h.expect("a-1", "a-2", "b-1")
	must(t, running.env.Health.Ready())

	r.limit("KV_TOLD", 1<<20)
	told, err := r.bus.JS.Stream(t.Context(), "KV_TOLD")
	must(t, err)
	// The resolved one has a record too, if the room came before its save.
	eventually(t, "the open incident's record", func() bool {
		_, err := told.GetLastMsgForSubject(t.Context(), "$KV.TOLD.ops.*.b")
		return err == nil
	})
}

func TestASinkThatFillsTheDeadLettersLeavesRoomForAnother(t *testing.T) {
	t.Parallel()
	r, noisy, other := newRig(t), newHook(t), newHook(t)
	r.limit("KV_DEAD_LETTERS", 40<<10)
	refuse := func(event.Event) int { return http.StatusBadRequest }
	noisy.answers(refuse)
	other.answers(refuse)
	running := r.start(sinks(noisy.sink("noisy", `match: {workloads: ["w*"]}`), other.sink("other", "match: {workloads: [x]}")))
	var all []string
	for i := range 100 {
		r.publish(ev.Opened(fmt.Sprint("w", i)))
		all = append(all, fmt.Sprintf("w%d-1", i))
	}
	if note := r.awaitOutcome("w99", client.Retrying); !strings.Contains(note.Reason, "no room") {
		t.Errorf("the note says %q", note.Reason)
	}
	r.publish(ev.Opened("x"))
	r.awaitOutcome("x", client.Dead)
	// The heartbeat goes by the same check.
	must(t, running.env.Health.Ready())

	noisy.answers(nil)
	noisy.expect(all...)
}

func TestRecordsOfIncidentsThatASinkDoesNotMatchAreRemoved(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	r.start("{}").stop()
	told, err := r.bus.JS.KeyValue(t.Context(), "TOLD")
	must(t, err)
	r.limit("KV_TOLD", 100<<10)
	for i := 0; err == nil; i++ {
		name := fmt.Sprint("w", i)
		stored := route.Page{Key: name, Members: []route.Member{{ID: name, Version: 1, Latest: new(ev.Opened(name)), Since: time.Now()}}}
		if i == 0 || i == 40 {
			stored.Members[0].Sent = 1
		}
		data, encodeErr := route.PageKind.Encode(&stored)
		must(t, encodeErr)
		_, err = told.Put(t.Context(), "bank.0."+name, data)
	}
	r.start(sinks(h.sink("bank", "match: {namespaces: [bank]}")))
	eventually(t, "only the records of what was announced", func() bool { return r.messagesIn("KV_TOLD") == 2 })
	r.publish(ev.Opened("elsewhere"), ev.Resolved("w2", 2), ev.Resolved("w0", 2), ev.Resolved("w40", 2))
	h.expect("w0-2", "w40-2")

	history, err := r.ledger.History(t.Context(), ev.Opened("elsewhere").Incident)
	if err != nil || len(history) != 1 || history[0].Reason != "match: namespace shop is not among [bank]" {
		t.Errorf("history = %+v, %v", history, err)
	}
}
