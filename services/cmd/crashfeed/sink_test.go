package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// runWithPolicy runs the command with CRASHFEED_CONFIG naming a file of that content.
func runWithPolicy(t *testing.T, content string, args ...string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("CRASHFEED_CONFIG", path)
	var out bytes.Buffer
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&out)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestConfigCheck(t *testing.T) {
	const valid = `sinks: [{name: pager, type: pagerduty, routingKey: "${NO_SUCH_KEY}"}]`
	out, err := runWithPolicy(t, valid, "config", "check")
	if err != nil || !strings.Contains(out, "is valid") || !strings.Contains(out, "variable NO_SUCH_KEY is not set") {
		t.Errorf("without its secret: %q, %v", out, err)
	}
	for _, policy := range []string{valid, `heartbeat: {url: "${NO_SUCH_KEY}"}`} {
		if _, err := runWithPolicy(t, policy, "config", "check", "--secrets"); err == nil || !strings.Contains(err.Error(), "NO_SUCH_KEY") {
			t.Errorf("--secrets on %s gave %v", policy, err)
		}
	}
	_, err = runWithPolicy(t, "sinks:\n- name: a\n  type: stdout\n  remindEvry: 1h\n", "config", "check")
	if err == nil || !strings.Contains(err.Error(), "policy.yaml:4:") || !strings.Contains(err.Error(), `"remindEvery"`) {
		t.Errorf("a misspelt key gave %v", err)
	}
}

func TestConfigCheckRefusesAShoutrrrURLThatTheEmitterWould(t *testing.T) {
	_, err := runWithPolicy(t, `sinks: [{name: phone, type: shoutrrr, url: "ntfy://127.0.0.1/s3cr3t?prio=high"}]`, "config", "check")
	if err == nil || !strings.Contains(err.Error(), "sink phone: url: ") || strings.Contains(err.Error(), "s3cr3t") {
		t.Errorf("a misspelt option gave %v", err)
	}
	if _, err := runWithPolicy(t, `sinks: [{name: phone, type: shoutrrr, url: "ntfy://127.0.0.1/${NO_SUCH_TOPIC}"}]`, "config", "check"); err != nil {
		t.Errorf("without its secret: %v", err)
	}
}

func TestChannelBesideASlackWebhook(t *testing.T) {
	const content = `sinks: [{name: ops, type: slack, url: "http://127.0.0.1:0/", channel: "#ops"}]`
	if out, err := runWithPolicy(t, content, "config", "check"); err != nil || !strings.Contains(out, "Warning: sink ops: channel: it is ignored") {
		t.Errorf("config check: %q, %v", out, err)
	}
	if _, err := runWithPolicy(t, content, "sink", "test", "ops", "--channel", "#other"); err == nil || !strings.Contains(err.Error(), "cannot choose a channel") {
		t.Errorf("sink test: %v", err)
	}
}

func TestSinkTestResolvesItsPage(t *testing.T) {
	actions := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var page struct {
			Action string `json:"event_action"`
		}
		_ = json.NewDecoder(r.Body).Decode(&page)
		actions <- page.Action
	}))
	defer server.Close()
	content := `sinks: [{name: pager, type: pagerduty, routingKey: test-key, url: "` + server.URL + `", match: {minSeverity: critical}}]`

	out, err := runWithPolicy(t, content, "sink", "test", "pager")
	if err != nil || !strings.Contains(out, "and its resolve") || len(actions) != 2 || <-actions != "trigger" || <-actions != "resolve" {
		t.Errorf("got %q, %v", out, err)
	}
	t.Setenv("CRASHFEED_WEBHOOK_URL", server.URL)
	if out, err := runWithPolicy(t, content, "sink", "test", "webhook"); err != nil || len(actions) != 1 {
		t.Errorf("the variable's sink got %d requests: %q, %v", len(actions), out, err)
	}
	if _, err := runWithPolicy(t, content, "sink", "test", "pagr"); err == nil || !strings.Contains(err.Error(), "there are: pager") {
		t.Errorf("an unknown name gave %v", err)
	}
}
