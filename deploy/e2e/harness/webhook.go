package harness

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Hang is a status for Webhook.Answer: no answer until the next one is set, and then a broken connection.
const Hang = 0

// Delivery is an event that the webhook accepted.
type Delivery struct {
	Event event.Event
	At    time.Time
}

// Webhook receives CloudEvents.
type Webhook struct {
	URL string
	t   testing.TB

	mu       sync.Mutex
	status   int
	changed  chan struct{}
	accepted []Delivery
	refused  int
}

// StartWebhook starts a receiver that accepts every event.
func StartWebhook(t testing.TB) *Webhook {
	w := &Webhook{t: t, status: http.StatusOK, changed: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(w.receive))
	t.Cleanup(func() {
		w.Answer(http.StatusOK)
		server.Close()
	})
	w.URL = server.URL
	return w
}

// Answer sets the status of every answer from now on. Only with 200 is an event accepted.
func (w *Webhook) Answer(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.changed)
	w.status, w.changed = status, make(chan struct{})
}

// Accepted returns the accepted events in order of arrival, repeats included.
func (w *Webhook) Accepted() []Delivery {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.accepted)
}

// Refused counts the requests that were not accepted.
func (w *Webhook) Refused() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.refused
}

func (w *Webhook) receive(response http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return // The sender was killed.
	}
	var e event.Event
	if err := json.Unmarshal(body, &e); err != nil {
		w.t.Errorf("the webhook got no CloudEvent: %v: %s", err, body)
		return
	}
	status, changed := w.record(e)
	switch status {
	case Hang:
		select {
		case <-changed:
		case <-request.Context().Done():
		}
		panic(http.ErrAbortHandler)
	case http.StatusTooManyRequests:
		response.Header().Set("Retry-After", "1")
	}
	response.WriteHeader(status)
}

func (w *Webhook) record(e event.Event) (status int, changed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.status == http.StatusOK {
		w.accepted = append(w.accepted, Delivery{Event: e, At: time.Now()})
	} else {
		w.refused++
	}
	return w.status, w.changed
}

func (w *Webhook) failing() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.status != http.StatusOK
}
