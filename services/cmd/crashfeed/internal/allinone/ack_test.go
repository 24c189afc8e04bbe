package allinone

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
)

func TestARestartBetweenAnAckAndItsReminder(t *testing.T) {
	t.Parallel()
	var paged journal
	pagerDuty := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var page struct {
			Action string `json:"event_action"`
			Key    string `json:"dedup_key"`
		}
		if err := json.NewDecoder(r.Body).Decode(&page); err != nil {
			t.Error(err)
		}
		paged.add(page.Action + " " + page.Key)
		w.WriteHeader(http.StatusAccepted)
	}))
	t.Cleanup(pagerDuty.Close)

	var crashing, stillDown bytes.Buffer
	s := newScript(t, &crashing)
	s.wait(time.Minute)
	var objects []runtime.Object
	for _, name := range []string{"taken", "left"} {
		deployment, set := s.deployment("shop", name, 1)
		pod := s.pod("shop", name+"-0", set)
		s.wait(time.Minute)
		s.crash(pod)
		objects = append(objects, deployment, set, pod)
	}
	s.wait(time.Minute)
	s = newScript(t, &stillDown)
	for _, object := range objects {
		s.write(watch.Added, object)
	}

	data := t.TempDir()
	run := func(recording *bytes.Buffer, remindEvery time.Duration) *running {
		play := filepath.Join(t.TempDir(), "recording.jsonl")
		must(t, os.WriteFile(play, recording.Bytes(), 0o600))
		config := playing(t, play, func(event.Event) int { return http.StatusOK })
		p, err := policy.Parse("policy.yaml", fmt.Appendf(nil, "sinks: [{name: pager, type: pagerduty, routingKey: k, url: %q, rate: unlimited}]", pagerDuty.URL))
		must(t, err)
		p.Sinks[0].RemindEvery = remindEvery
		config.Embedded.DataDir, config.Policy = data, policy.Fixed(p)
		r := start(t, Run, config)
		r.awaitReady(t)
		return r
	}
	await := func(line string, times int) {
		t.Helper()
		servertest.Eventually(t, func() error {
			if len(paged.with(line)) < times {
				return fmt.Errorf("want %q %d times in %q", line, times, paged.with(""))
			}
			return nil
		})
	}

	before := run(&crashing, time.Hour)
	await("trigger", 2)
	ids := map[string]string{}
	servertest.Eventually(t, func() error {
		list, err := before.Incidents(t.Context(), client.HistoryQuery{}, client.Page{})
		for _, in := range list.Items {
			ids[in.Workload.Name] = in.ID
		}
		return errors.Join(err, differ(2, len(ids)))
	})
	given, err := before.AckIncident(t.Context(), ids["taken"], client.AckRequest{By: "ops", Comment: "rolling back"})
	must(t, err)
	await("acknowledge "+ids["taken"], 1)
	before.stop()
	triggers := len(paged.with("trigger " + ids["taken"]))

	// The reminders are overdue from the start. Those of the incident that nobody took show that they go out.
	after := run(&stillDown, 50*time.Millisecond)
	await("trigger "+ids["left"], len(paged.with("trigger "+ids["left"]))+3)
	must(t, differ(triggers+1, len(paged.with(ids["taken"]))))
	servertest.Eventually(t, func() error {
		detail, err := after.Incident(t.Context(), ids["taken"])
		held := slices.ContainsFunc(detail.Deliveries, func(d client.Delivery) bool { return d.Outcome == client.Acknowledged })
		return errors.Join(err, differ(&given, detail.Ack), differ(true, held))
	})

	must(t, after.UnackIncident(t.Context(), ids["taken"]))
	await("trigger "+ids["taken"], triggers+1)
	must(t, differ(1, len(paged.with("acknowledge"))))
}
