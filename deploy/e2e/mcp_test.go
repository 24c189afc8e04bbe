package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// The SDK's client ends the session at any byte on standard output that is not the protocol's.
func TestAnAgentScansWithNoServerAndThenFindsTheRun(t *testing.T) {
	t.Parallel()
	u := newNewcomer(t, "")
	programs, err := harness.Release()
	harness.Must(t, err)
	server := exec.Command(filepath.Join(programs, "crashfeed"), "mcp", "--context", "e2e")
	server.Env = append(server.Env, u.env...)
	server.Env = append(server.Env, "CRASHFEED_SERVER=http://"+harness.FreeAddr(t))
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil)
	harness.Must(t, err)
	call := func(tool, arguments string, fails bool, piece string) error {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		harness.Must(t, err)
		if text := result.Content[0].(*mcp.TextContent).Text; result.IsError != fails || !strings.Contains(text, piece) {
			return fmt.Errorf("%s %s: want %s, got %s", tool, arguments, piece, text)
		}
		return nil
	}

	here := fmt.Sprintf(`{"namespace": %q}`, u.ns.Name)
	harness.Must(t, call("list_incidents", `{}`, true, "cannot reach the api"))
	harness.Must(t, call("scan", here, false, "Found no pods to check"))

	harness.StartReady(u.program("run", "-n", u.ns.Name))
	u.ns.Deploy(harness.Spec{Name: "checkout"}).Pods[0].Crash(harness.OOM)
	id := u.await("checkout", event.TypeOpened, 1).Incident.ID
	harness.Must(t, call("scan", here, false, `"cause":"OOMKilled"`))
	harness.Await(t, "the incident to be listed", func() error { return call("list_incidents", here, false, id) })
	harness.Must(t, call("list_incidents", `{"state": "resolved"}`, false, `"total":0`))
	harness.Must(t, call("list_incidents", `{"severity": "grave"}`, true, "severity"))
	harness.Must(t, call("get_incident", fmt.Sprintf(`{"id": %q}`, id), false, `"kind":"opened"`))
	harness.Must(t, call("list_outages", `{}`, false, `"outages":[]`))
	harness.Must(t, call("why", `{"name": "checkout"}`, false, id))
	harness.Must(t, session.Close())
}
