package emitter_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink/slacktest"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

func TestFirstInstallMissesNothingAndARestartRepeatsNothing(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	file := sinks(h.sink("ops", "events: [crash, incident]"))
	r.publish(ev.Crash("a", 1), ev.Opened("a"), ev.Opened("b"), ev.Resolved("b", 2))
	first := r.start(file)
	h.expect("a-crash-1", "a-1", "b-1", "b-2")
	first.stop()

	// As after a kill: the cursor is older than what was sent. The classifier repeats itself, too.
	must(t, r.ledger.Cursors.Remove(t.Context(), "ops.>"))
	must(t, r.ledger.Cursors.Remove(t.Context(), "_rosters.>"))
	r.publish(ev.Crash("a", 1), ev.Opened("a"), ev.Opened("b"), ev.Resolved("b", 2), ev.Resolved("a", 2))
	r.start(file)
	h.expect("a-crash-1", "a-1", "a-2", "b-1", "b-2")
}

func TestANewSinkStartsFromNowPlusTheOpenIncidents(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	r.start("{}").stop()
	r.publish(ev.Opened("over"), ev.Resolved("over", 2), ev.Opened("open"))
	r.listAsOpen(ev.Opened("open"))
	r.start("{}", func(c *emitter.Config, _ *service.Env) { c.WebhookURL = h.url + "/$x?${y}" })
	h.expect("open-1")
	r.publish(ev.Resolved("open", 2))
	h.expect("open-1", "open-2")
}

func TestADryRunAndASpokeLeaveEverythingToTheRealEmitter(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	file := sinks(h.sink("ops"))
	r.publish(ev.Opened("a"), ev.Resolved("a", 2))
	r.start(file, func(c *emitter.Config, _ *service.Env) {
		c.DryRun, c.KubernetesEvents, c.KubernetesEventsPerSecond = true, true, 1
	})
	r.start(file, func(c *emitter.Config, _ *service.Env) { c.Sinks = false })
	if n, err := r.ledger.Cursors.Count(t.Context()); n != 0 || err != nil {
		t.Fatalf("%d cursors were left (%v)", n, err)
	}
	r.start(file)
	h.expect("a-1", "a-2")
}

func TestRetriesOutlastARestartAndDelayNothingElse(t *testing.T) {
	t.Parallel()
	r, flaky, fine := newRig(t), newHook(t), newHook(t)
	flaky.answers(func(e event.Event) int {
		if e.IncidentID() == "a" {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	file := sinks(flaky.sink("flaky"), fine.sink("fine"))
	first := r.start(file)
	r.publish(ev.Opened("a"), ev.Resolved("a", 2), ev.Opened("b"))
	fine.expect("a-1", "a-2", "b-1")
	flaky.expect("b-1")
	if note := r.awaitOutcome("a", client.Retrying); !strings.Contains(note.Reason, "500") {
		t.Errorf("the note says %q", note.Reason)
	}
	eventually(t, "the lag", func() bool { return first.metric(t, "crashfeed_emitter_lag_events") == 2 })
	first.stop()
	backlog, err := r.ledger.Backlog(t.Context())
	if err != nil || len(backlog) != 2 || backlog[0].Pending != 0 || backlog[1].Pending != 2 {
		t.Errorf("backlog = %+v, %v", backlog, err)
	}

	flaky.answers(nil)
	r.start(file)
	flaky.expect("a-1", "a-2", "b-1")
	fine.expect("a-1", "a-2", "b-1")
}

func TestADeadLetterCanBeResentWhileNoEmitterRuns(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	h.answers(func(event.Event) int { return http.StatusBadRequest })
	first := r.start(sinks(h.sink("ops")))
	r.publish(ev.Opened("a"), ev.Resolved("a", 2), ev.Opened("b"))
	r.awaitOutcome("a", client.Skipped)
	r.awaitOutcome("b", client.Dead)
	letters, err := r.ledger.DeadLetters(t.Context())
	if err != nil || len(letters) != 2 || !strings.Contains(letters[0].Reason, "400") {
		t.Fatalf("dead letters = %+v, %v", letters, err)
	}
	slices.SortFunc(letters, func(a, b client.DeadLetter) int { return strings.Compare(a.Event.ID, b.Event.ID) })
	h.answers(nil)
	must(t, r.ledger.ResendDeadLetter(t.Context(), letters[1].ID, "ops"))
	h.expect("b-1")
	first.stop()

	must(t, r.ledger.ResendDeadLetter(t.Context(), letters[0].ID, "ops"))
	r.start(sinks(h.sink("ops")))
	h.expect("a-1", "a-2", "b-1")
	eventually(t, "the letters to go", func() bool {
		n, err := r.ledger.CountDeadLetters(t.Context())
		return n == 0 && err == nil
	})
}

func TestExpiringASilenceAnnouncesWhatIsStillOpen(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	silence, err := r.ledger.AddSilence(t.Context(), client.Silence{
		Match: client.Matcher{Workloads: []string{"a"}}, Author: "ops", ExpiresAt: time.Now().Add(time.Hour),
	})
	must(t, err)
	r.start(sinks(h.sink("ops")))
	r.publish(ev.Opened("a"), ev.Opened("b"))
	if note := r.awaitOutcome("a", client.Silenced); !strings.Contains(note.Reason, silence.ID) {
		t.Errorf("the note says %q", note.Reason)
	}
	h.expect("b-1")
	_, err = r.ledger.ExpireSilence(t.Context(), silence.ID, "ops")
	must(t, err)
	h.expect("a-1", "b-1")
}

func TestGarbageIsSetAside(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	for _, garbage := range []string{"{", `{"specversion":"1.0","id":"x","type":"crashfeed.incident.opened.v2","data":{}}`,
		`{"specversion":"1.0","id":"x","type":"crashfeed.incident.opened.v1","data":{}}`} {
		_, err := r.bus.JS.Publish(t.Context(), "crashfeed.events.prod.shop.opened.0", []byte(garbage))
		must(t, err)
	}
	r.publish(ev.Opened("a"))
	r.start(sinks(h.sink("ops")))
	h.expect("a-1")
	aside, err := r.bus.JS.Stream(t.Context(), bus.SetAsideStream)
	must(t, err)
	if n := aside.CachedInfo().State.Msgs; n != 3 {
		t.Errorf("%d messages were set aside, want 3", n)
	}
}

func TestReplicasShareASinkAndHandOverWithoutARepeat(t *testing.T) {
	t.Parallel()
	r, h, other := newRig(t), newHook(t), newHook(t)
	file := sinks(h.sink("ops"))
	a, b := r.start(file, shared), r.start(file, shared)
	r.start(sinks(other.sink("theirs")), shared)
	const owned = "crashfeed_emitter_partitions_owned"
	eventually(t, "an even split", func() bool { return a.metric(t, owned) == partitions/2 && b.metric(t, owned) == partitions/2 })

	var want []string
	var stopping sync.WaitGroup
	for i := range 100 {
		name := fmt.Sprint("w", i)
		r.publish(ev.Opened(name), ev.Resolved(name, 2))
		if want = append(want, name+"-1", name+"-2"); i == 50 {
			stopping.Go(a.stop)
		}
	}
	stopping.Wait()
	eventually(t, "the handover", func() bool { return b.metric(t, owned) == partitions })
	h.expect(want...)
	other.expect(want...)
}

func TestAStopFinishesTheSendsInFlightWhichAreConcurrent(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	var inFlight atomic.Int32
	release := make(chan struct{})
	h.answers(func(event.Event) int { inFlight.Add(1); <-release; return http.StatusOK })
	first := r.start(sinks(h.sink("ops")))
	r.publish(ev.Opened("a"), ev.Opened("b"), ev.Opened("c"))
	eventually(t, "three sends at once", func() bool { return inFlight.Load() == 3 })
	var stopping sync.WaitGroup
	stopping.Go(first.stop)
	close(release)
	stopping.Wait()
	r.publish(ev.Resolved("a", 2), ev.Resolved("b", 2), ev.Resolved("c", 2))
	r.start(sinks(h.sink("ops")))
	h.expect("a-1", "a-2", "b-1", "b-2", "c-1", "c-2")
}

func TestAReloadAddsASinkAndWidensAnother(t *testing.T) {
	t.Parallel()
	r, narrow, added := newRig(t), newHook(t), newHook(t)
	path := filepath.Join(t.TempDir(), "policy.yaml")
	must(t, os.WriteFile(path, []byte(sinks(narrow.sink("narrow", "match: {workloads: [b]}"))), 0o600))
	running := r.start("{}", func(_ *emitter.Config, env *service.Env) {
		var err error
		env.Policy, err = policy.Open(path, env.Log)
		must(t, err)
	})
	var watching sync.WaitGroup
	watching.Go(func() { running.env.Policy.Watch(t.Context()) })
	t.Cleanup(watching.Wait)
	r.publish(ev.Opened("a"), ev.Opened("b"))
	r.listAsOpen(ev.Opened("a"))
	narrow.expect("b-1")
	must(t, os.WriteFile(path, []byte(sinks(narrow.sink("narrow"), added.sink("added"))), 0o600))
	narrow.expect("a-1", "b-1")
	added.expect("a-1")
}

func TestDeliveryGoesOnAfterNATSRestartsAndAfterTheStreamIsReplaced(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	r.start(sinks(h.sink("ops")))
	r.publish(ev.Opened("a"), ev.Opened("b"))
	r.awaitOutcome("a", client.Delivered)
	r.awaitOutcome("b", client.Delivered)
	r.server.Restart()
	r.bus = r.server.Connect(partitions)
	r.publish(ev.Resolved("a", 2))
	h.expect("a-1", "a-2", "b-1")

	must(t, r.bus.JS.DeleteStream(t.Context(), bus.EventsStream))
	must(t, r.bus.Ensure(t.Context()))
	// The old stream had three events. Going on from there would meet c's end before its start.
	r.publish(ev.Opened("c"), ev.Opened("b"), ev.Resolved("b", 2), ev.Resolved("c", 2))
	h.expect("a-1", "a-2", "b-1", "b-2", "c-1", "c-2")
}

func TestASlackThreadSurvivesARestart(t *testing.T) {
	t.Parallel()
	r, slack := newRig(t), slacktest.New(t)
	file := sinks(fmt.Sprintf(`{name: chat, type: slack, url: %q, token: %q, channel: "#ops", channelFrom: channel}`, slack.APIURL(), slacktest.Token))
	first := r.start(file)
	r.publish(ev.Opened("a", ev.Label("channel", "#shop")))
	r.awaitOutcome("a", client.Delivered)
	first.stop()
	r.start(file)
	r.publish(ev.Resolved("a", 2))
	eventually(t, "a reply and an edit", func() bool { m := slack.Messages(); return len(m) == 2 && m[0].Edits == 1 })
	if m := slack.Messages(); m[1].ThreadTS != m[0].TS || m[1].Channel != m[0].Channel {
		t.Errorf("messages = %+v", m)
	}
}

func TestTheHeartbeatFollowsPulses(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var pings atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { pings.Add(1) }))
	t.Cleanup(server.Close)
	r.start(fmt.Sprintf("heartbeat: {url: %q}", server.URL))
	eventually(t, "a ping", func() bool {
		for p := range partitions {
			must(t, r.bus.PublishPulse(bus.Pulse{Partition: p}))
		}
		return pings.Load() > 0
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]emitter.Config{
		"CRASHFEED_CLUSTER":                      {Cluster: "a.b"},
		"CRASHFEED_WEBHOOK_URL":                  {Cluster: "a", WebhookURL: "hunter2"},
		"CRASHFEED_KUBERNETES_EVENTS_PER_SECOND": {Cluster: "a", KubernetesEvents: true},
	} {
		if err := config.Validate(); err == nil || !strings.HasPrefix(err.Error(), want+":") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

// BenchmarkEventToWebhook is the time from a publish to the webhook's handler, both on loopback.
func BenchmarkEventToWebhook(b *testing.B) {
	r, h := newRig(b), newHook(b)
	arrived := make(chan struct{}, 1)
	h.answers(func(event.Event) int { arrived <- struct{}{}; return http.StatusOK })
	r.start(sinks(h.sink("ops")))
	var took []time.Duration
	for i := 0; b.Loop(); i++ {
		msg, err := bus.EventMessage(ev.Opened(fmt.Sprint("w", i)), 0)
		must(b, err)
		began := time.Now()
		must(b, r.bus.Conn.PublishMsg(msg))
		<-arrived
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	b.ReportMetric(float64(took[len(took)/2].Microseconds()), "p50-µs")
}

func TestForFollowsTheListOfOpenIncidents(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	r.start(sinks(h.sink("ops", "for: 1h")))
	opened := ev.Opened("a")
	r.publish(opened)
	r.awaitOutcome("a", client.Held)
	// Only the list says that it has spent the hour failing.
	opened.Incident.AsOf, opened.Incident.FailedSeconds = time.Now(), 3600
	r.listAsOpen(opened)
	h.expect("a-1")
}
