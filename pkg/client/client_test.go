package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestImportsNeitherKubernetesNorRedis(t *testing.T) {
	imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	must(t, err)
	for path := range strings.Lines(string(imports)) {
		if strings.Contains(path, "k8s.io") || strings.Contains(path, "redis") || strings.Contains(path, "crashfeed/services") {
			t.Errorf("imports %s", path)
		}
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := New(server.URL, Options{})
	must(t, err)
	return c
}

func TestStreamResumesAfterTheLastWholeEvent(t *testing.T) {
	frame := func(id string) string {
		data, _ := opened(id).MarshalJSON()
		return fmt.Sprintf("id: at-%s\ndata: %s\n", id, data)
	}
	answers := []string{": idle\n\n", frame("a") + "\n" + frame("b"), "busy", "data: garbage\n\n" + frame("b") + "\n", "refused"}
	asked := make(chan string, len(answers))
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		answer := answers[len(asked)]
		asked <- r.URL.Query().Get("since") + r.Header.Get("Last-Event-ID")
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Date", "Sun, 09 Sep 2001 01:46:40 GMT")
		if status, ok := map[string]int{"busy": 503, "refused": 401}[answer]; ok {
			w.WriteHeader(status)
		}
		_, _ = fmt.Fprint(w, answer)
	})
	var got []string
	err := c.Stream(t.Context(), StreamQuery{}, func(_ context.Context, e event.Event) error { got = append(got, e.ID); return nil })
	if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Status != 401 {
		t.Fatalf("got %v, want the refusal", err)
	}
	for range answers {
		got = append(got, <-asked)
	}
	if diff := cmp.Diff([]string{"a", "b", "", "2001-09-09T01:46:40Z", "at-a", "at-a", "at-b"}, got); diff != "" {
		t.Errorf("events, then where each connection began (-want +got):\n%s", diff)
	}
}

func TestStreamSaysThatTheAPIWaitsAndGoesOn(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		data, _ := opened("a").MarshalJSON()
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprintf(w, ": waiting: NATS is not connected\nid: 1\ndata: %s\n\n", data)
	})
	var got []string
	enough := errors.New("enough")
	err := c.Stream(t.Context(), StreamQuery{Interrupted: func(err error) { got = append(got, err.Error()) }},
		func(_ context.Context, e event.Event) error { got = append(got, e.ID); return enough })
	if diff := cmp.Diff([]string{"waiting: NATS is not connected", "a"}, got); diff != "" || !errors.Is(err, enough) {
		t.Errorf("ended with %v (-want +got):\n%s", err, diff)
	}
}

func TestWhatIsNotTheAPIIsAnError(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			http.Redirect(w, r, "/login", http.StatusFound)
		}
		_, _ = fmt.Fprint(w, "<html>Log in</html>")
	})
	if _, err := c.Status(t.Context()); err == nil || !strings.Contains(err.Error(), "is it crashfeed's api?") {
		t.Errorf("got %v for a login page", err)
	}
	if err := c.ExpireSilence(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "302") {
		t.Errorf("got %v for a redirect", err)
	}
}
