package remote

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
)

func TestStatusFailsUntilThePipelineIsOK(t *testing.T) {
	var asked atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		status := client.Status{Health: client.Healthy}
		if asked.Add(1) <= 2 {
			status = client.Status{Health: client.Blind, Problems: []client.Problem{{Message: "prod is unseen"}}}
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
	if out, err := ask(); !errors.Is(err, unwell) || !strings.HasPrefix(out, "blind") || !strings.Contains(out, "prod is unseen") {
		t.Errorf("while blind: %q, %v", out, err)
	}
	if out, err := ask("--wait", "5m"); err != nil || !strings.HasPrefix(out, "ok") {
		t.Errorf("with --wait: %q, %v", out, err)
	}
}
