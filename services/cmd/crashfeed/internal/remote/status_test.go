package remote

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
)

func TestStatusFailsUntilThePipelineIsOK(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	var asked atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		status := client.Status{Health: client.Healthy}
		if asked.Add(1) <= 2 {
			status = client.Status{Health: client.Blind, Problems: []client.Problem{{Stage: client.Watcher, Reason: client.KubernetesUnavailable, Message: "prod is unseen"}}}
			status.Sinks = []client.SinkStatus{{Name: "well"}, {Name: "pager", FailingSince: time.Now(), Error: "403 Forbidden"}}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(status)
	}))
	defer api.Close()
	unwell := errors.New("unwell")
	ask := func(flags ...string) (string, error) {
		var out strings.Builder
		cmd := Status(unwell)
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		cmd.SetArgs(append(flags, "--server", api.URL))
		err := cmd.ExecuteContext(t.Context())
		return out.String(), err
	}
	if out, err := ask(); !errors.Is(err, unwell) || !strings.HasPrefix(out, "blind") || !strings.Contains(out, "watcher   KubernetesUnavailable   prod is unseen") ||
		!strings.Contains(out, "pager") || !strings.Contains(out, "403 Forbidden") || strings.Contains(out, "well  ") {
		t.Errorf("while blind: %q, %v", out, err)
	}
	if out, err := ask("--wait", "5m"); err != nil || !strings.HasPrefix(out, "ok") {
		t.Errorf("with --wait: %q, %v", out, err)
	}
}

func TestStatusShowsNoCountsThatItCannotKnow(t *testing.T) {
	for stage, want := range map[client.Stage]string{client.API: "blind\n", client.Emitter: "blind (sources: 0,"} {
		status := client.Status{Health: client.Blind, Problems: []client.Problem{{Stage: stage, Reason: client.NATSUnavailable}}}
		var out strings.Builder
		if err := render.Print(&out, render.Table, status, func(p *render.Printer) { describeStatus(p, status) }); err != nil || !strings.HasPrefix(out.String(), want) {
			t.Errorf("%s: got %q (%v), want %q", stage, &out, err, want)
		}
	}
}
