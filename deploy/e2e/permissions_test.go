package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// documented returns the code block of the servers' page that starts with those words.
func documented(t *testing.T, start string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/servers.md")
	harness.Must(t, err)
	block := regexp.MustCompile("```\n(" + start + "[^`]*)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("docs/servers.md has no block that starts with %q", start)
	}
	return string(block[1])
}

func TestTheDocumentedServerPermissionsAreEnough(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	nats := s.NATS.Nodes[0]
	nats.AddArgs("--config", harness.WriteFile(t, "nats.conf", `no_auth_user: admin
		authorization {users: [{user: admin, password: admin}, {user: crashfeed, password: password, permissions: {`+documented(t, "publish:")+`}}]}`))
	s.Redis.AddArgs(strings.Fields("--" + documented(t, "user crashfeed"))...)
	asAdmin := append(s.startSeparate(), s.Service(harness.API))
	harness.StartReady(asAdmin[len(asAdmin)-1])
	for _, program := range asAdmin {
		program.Stop()
	}

	s.Env = append(s.Env, "CRASHFEED_NATS_PRECREATED=true", "CRASHFEED_NATS_USER=crashfeed", "CRASHFEED_NATS_PASSWORD=password",
		"CRASHFEED_REDIS_USER=crashfeed", "CRASHFEED_REDIS_PASSWORD=password")
	api, first, second := s.Service(harness.API), s.pipeline(), s.pipeline()
	harness.StartReady(slices.Concat(first, second, []*harness.Program{api})...)
	pod := s.ns.Deploy(harness.Spec{Name: "checkout"}).Pods[0]
	pod.Crash(harness.OOM)
	s.await("checkout", event.TypeOpened, 1)
	for _, program := range first {
		program.Stop()
	}
	pod.Restart()
	resolved := s.await("checkout", event.TypeResolved, 1).Incident
	s.wantStory("checkout", "crash OOMKilled", "opened OOMKilled", "resolved recovered")
	harness.AwaitSynced(t, api, 1)
	awaitList(t, api, "incidents", describeIncident, resolved.ID+" resolved 1")
	awaitList(t, api, "pods?workload=checkout&sort=name", func(p client.Pod) string { return p.Status }, "Running")
	useEveryOtherRoute(t, api, s.ns.Name, resolved.ID)

	if refused := nats.LinesWith("Violation"); len(refused) > 0 {
		t.Errorf("NATS refused: %q", refused)
	}
	refused, err := s.Redis.Client.ACLLog(t.Context(), 10).Result()
	harness.Must(t, err)
	for _, entry := range refused {
		t.Errorf("Redis refused the %s %s", entry.Reason, entry.Object)
	}
}

func useEveryOtherRoute(t *testing.T, api *harness.Program, namespace, incidentID string) {
	t.Helper()
	c := api.Client()
	silence, err := c.AddSilence(t.Context(), client.SilenceRequest{
		Match: client.Matcher{Namespaces: []string{namespace}}, Duration: "1h", Author: "test", Comment: "a test",
	})
	harness.Must(t, err)
	harness.Must(t, c.ExpireSilence(t.Context(), silence.ID))
	for _, route := range []string{"incidents/" + incidentID, "claims", "report", "dead-letters", "why?namespace=" + namespace + "&name=checkout"} {
		api.AwaitOK("/api/v1/" + route)
	}
}
