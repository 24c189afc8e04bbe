package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Told is one request that a stand-in for a pager or a chat accepted.
type Told struct {
	At time.Time
	// Key names the alert, or the chat's first message.
	Key string
	// Starts is true if it wakes somebody or shows in the channel, and Ends if it resolves an alert.
	Starts, Ends bool
	Text         string
}

// StandIn plays a service that people read.
type StandIn struct {
	mu   sync.Mutex
	told []Told
}

// Told returns the accepted requests in order of arrival.
func (s *StandIn) Told() []Told {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.told)
}

// OpenAlerts returns the last trigger of each alert that is open after those requests.
func OpenAlerts(told []Told) map[string]Told {
	open := map[string]Told{}
	for _, request := range told {
		if open[request.Key] = request; request.Ends {
			delete(open, request.Key)
		}
	}
	return open
}

// AddPager adds a pagerduty sink to the policy, with those further keys. Its stand-in fails while the webhook does.
func (in *Install) AddPager(keys string) *StandIn {
	type request struct {
		Action  string `json:"event_action"`
		Key     string `json:"dedup_key"`
		Payload struct {
			Summary string `json:"summary"`
			Details struct {
				Message string `json:"message"`
			} `json:"custom_details"`
		} `json:"payload"`
	}
	s := new(StandIn)
	url := serve(in.t, s, func(w http.ResponseWriter, _ string, r request) {
		if in.Webhook.failing() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_, open := OpenAlerts(s.told)[r.Key]
		ends := r.Action == "resolve"
		s.told = append(s.told, Told{At: time.Now(), Key: r.Key, Starts: !ends && !open, Ends: ends, Text: r.Payload.Summary + "\n" + r.Payload.Details.Message})
		w.WriteHeader(http.StatusAccepted)
	})
	in.addSink("name: pager, type: pagerduty, routingKey: key, url: %q, %s", url, keys)
	return s
}

// AddChat adds a slack sink with a bot token to the policy.
func (in *Install) AddChat() *StandIn {
	type request struct {
		TS        string `json:"ts"`
		ThreadTS  string `json:"thread_ts"`
		Broadcast bool   `json:"reply_broadcast"`
		Blocks    []struct {
			Text struct {
				Text string `json:"text"`
			} `json:"text"`
		} `json:"blocks"`
	}
	s := new(StandIn)
	url := serve(in.t, s, func(w http.ResponseWriter, path string, r request) {
		ts := fmt.Sprint(len(s.told), ".1")
		told := Told{At: time.Now(), Key: r.TS + r.ThreadTS, Starts: strings.HasSuffix(path, "postMessage") && (r.ThreadTS == "" || r.Broadcast)}
		if told.Key == "" {
			told.Key = ts
		}
		for _, block := range r.Blocks {
			told.Text += block.Text.Text + "\n"
		}
		s.told = append(s.told, told)
		fmt.Fprintf(w, `{"ok": true, "channel": "C1", "ts": %q}`, ts)
	})
	in.addSink("name: chat, type: slack, token: xoxb-test, channel: ops, url: %q", url)
	return s
}

// serve calls answer under the stand-in's lock.
func serve[R any](t testing.TB, s *StandIn, answer func(w http.ResponseWriter, path string, request R)) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request R
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		answer(w, r.URL.Path, request)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (in *Install) addSink(keys string, args ...any) {
	policy, err := os.ReadFile(in.Policy)
	Must(in.t, err)
	Must(in.t, os.WriteFile(in.Policy, fmt.Appendf(policy, "  - {"+keys+"}\n", args...), 0o600))
}
