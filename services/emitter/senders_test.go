package emitter_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink/slacktest"
)

// These tests hold what the router and a sender can only do together.

// recordingService keeps the bodies of the requests that it accepts, which are all unless there is a token.
type recordingService[T any] struct {
	url    string
	mu     sync.Mutex
	bodies []T
}

func newRecordingService[T any](t *testing.T, token string) *recordingService[T] {
	s := &recordingService[T]{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body T
		raw, _ := io.ReadAll(r.Body)
		if r.Header.Get("Authorization") != token || json.Unmarshal(raw, &body) != nil {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.bodies = append(s.bodies, body)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *recordingService[T]) await(t *testing.T, what string, holds func(T) bool) (bodies []T) {
	t.Helper()
	eventually(t, what, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		bodies = slices.Clone(s.bodies)
		return slices.ContainsFunc(bodies, holds)
	})
	return bodies
}

func TestEscalationReachesTheSlackChannel(t *testing.T) {
	r, slack := newRig(t), slacktest.New(t)
	r.start(fmt.Sprintf("sinks: [{name: ops, type: slack, url: '%s', token: %s, channel: '#ops', rate: unlimited}]", slack.APIURL(), slacktest.Token))
	r.publish(eventtest.Opened("cart"), eventtest.Updated("cart", 2), eventtest.Updated("cart", 3, eventtest.Critical))
	eventually(t, "three messages", func() bool { return len(slack.Messages()) == 3 })
	if got := slack.Messages(); !strings.Contains(got[0].Text, "critical") || got[1].Broadcast || !got[2].Broadcast {
		t.Errorf("%+v", got)
	}
}

func TestLaterOutageOpensItsOwnPagerDutyAlert(t *testing.T) {
	type page struct {
		Action string `json:"event_action"`
		Key    string `json:"dedup_key"`
	}
	r, pager := newRig(t), newRecordingService[page](t, "")
	r.start(fmt.Sprintf("sinks: [{name: pager, type: pagerduty, url: '%s', routingKey: key, rate: unlimited}]", pager.url))
	downAgain := func(in *event.Incident) { in.Severity, in.DownAgain = event.Critical, 1 }
	r.publish(eventtest.Opened("cart", eventtest.Critical), eventtest.Updated("cart", 2, downAgain), eventtest.Resolved("cart", 3, downAgain))
	want := []page{{"trigger", "cart"}, {"trigger", "cart-down-1"}, {"resolve", "cart"}, {"resolve", "cart-down-1"}}
	if got := pager.await(t, "the last resolve", func(p page) bool { return p == want[3] }); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}

	// A pager that first hears of an incident during such an outage needs only one alert.
	r.publish(eventtest.Updated("db", 2, downAgain))
	if got := pager.await(t, "a page for db", func(p page) bool { return strings.HasPrefix(p.Key, "db") }); got[len(got)-1].Key != "db" {
		t.Errorf("got %v", got)
	}
}

func TestAlertOutlastsARotationAndARestart(t *testing.T) {
	type alerts []struct{ Labels, Annotations map[string]string }
	r, manager := newRig(t), newRecordingService[alerts](t, "new-token")
	token := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(token, []byte("old-token"), 0o600))
	config := fmt.Sprintf("sinks: [{name: am, type: alertmanager, url: '%s', headers: {Authorization: '${file:%s}'}, labels: {began: '{{.Severity}}'}}]", manager.url, token)
	first := r.start(config)
	r.publish(eventtest.Opened("cart"))
	if refused := r.awaitOutcome("cart", client.Retrying); !strings.Contains(refused.Reason, "401") {
		t.Errorf("%+v", refused)
	}
	must(t, os.WriteFile(token, []byte("new-token"), 0o600))
	r.awaitOutcome("cart", client.Delivered)
	first.stop()

	r.start(config)
	r.publish(eventtest.Resolved("cart", 2, eventtest.Critical))
	got := manager.await(t, "the resolve", func(a alerts) bool { return strings.Contains(a[0].Annotations["summary"], "recovered") })
	if opened, resolved := got[0][0].Labels, got[len(got)-1][0].Labels; opened["began"] != "warning" || !maps.Equal(opened, resolved) {
		t.Errorf("opened with %v, resolved with %v", opened, resolved)
	}
}

func TestWhatWasDownBeforeIsOnePageAcrossARestart(t *testing.T) {
	t.Parallel()
	type page struct {
		Action string `json:"event_action"`
		Key    string `json:"dedup_key"`
	}
	r, pager := newRig(t), newRecordingService[page](t, "")
	config := fmt.Sprintf("sinks: [{name: pager, type: pagerduty, url: '%s', routingKey: key}]", pager.url)
	old := func(in *event.Incident) { in.Severity, in.Preexisting = event.Critical, true }
	first := r.start(config)
	r.publish(eventtest.Opened("cart", old), eventtest.Opened("db", old))
	r.awaitOutcome("cart", client.Digested)
	r.awaitOutcome("db", client.Digested)
	first.stop()

	r.start(config)
	r.publish(eventtest.Resolved("cart", 2, old), eventtest.Opened("new"))
	pager.await(t, "the page that follows the first member's end", func(p page) bool { return p.Key == "new" })
	r.publish(eventtest.Resolved("db", 2, old))
	got := pager.await(t, "the resolve", func(p page) bool { return p.Action == "resolve" })
	if !slices.Equal(got, []page{{"trigger", got[0].Key}, {"trigger", "new"}, {"resolve", got[0].Key}}) {
		t.Errorf("got %v", got)
	}
}

func TestASlowWebhookMayHaveTheEventAndGetsTheResolve(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	// The first request is never answered while the emitter waits for it.
	released := make(chan struct{})
	defer close(released)
	var stalled atomic.Bool
	h.answers(func(event.Event) int {
		if stalled.CompareAndSwap(false, true) {
			<-released
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	r.start(sinks(h.sink("ops", "timeout: 2s")))
	r.publish(eventtest.Opened("cart"))
	if note := r.awaitOutcome("cart", client.Retrying); !note.MayHaveArrived || !strings.Contains(note.Reason, "timeout") {
		t.Errorf("%+v", note)
	}
	r.publish(eventtest.Resolved("cart", 2))
	h.expect("cart-1", "cart-2")
}
