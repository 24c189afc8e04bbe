package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// No server runs here: bad input must be refused before the wait for one.
func TestBadSettingsStopTheProgramWithOneLine(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	const run = "run"
	all := []string{harness.Watcher, harness.Classifier, harness.Emitter, harness.API, run}
	kubeUsers := []string{harness.Watcher, harness.Emitter, run}
	for _, c := range []struct {
		programs []string
		setting  string
		want     []string
	}{
		{all, "CRASHFEED_PARTITIONS=many", []string{"CRASHFEED_PARTITIONS"}},
		{all, "CRASHFEED_LOG_LEVEL=loud", []string{"CRASHFEED_LOG_LEVEL"}},
		{kubeUsers, "CRASHFEED_CLUSTER=prod.eu", []string{"CRASHFEED_CLUSTER"}},
		{[]string{harness.Classifier, harness.API, run}, "CRASHFEED_REDIS_URL=http://" + s.Redis.Addr, []string{"CRASHFEED_REDIS_URL"}},
		{all, "CRASHFEED_CONFIG=" + harness.WriteFile(t, "typo.yaml", "thresholds:\n  recoverAftr: 1s\n"), []string{"typo.yaml:2", "recoverAftr", "recoverAfter"}},
		{all, "CRASHFEED_CONFIG=" + filepath.Join(harness.DataDir(t), "absent.yaml"), []string{"absent.yaml"}},
		{kubeUsers, "KUBECONFIG=" + harness.WriteFile(t, "broken.kubeconfig", "clusters: [\n"), []string{"broken.kubeconfig"}},
		{kubeUsers, "CRASHFEED_CONTEXT=elsewhere", []string{"elsewhere"}},
	} {
		for _, name := range c.programs {
			var program *harness.Program
			if name == run {
				program = s.allInOne()
			} else {
				program = s.Service(name)
			}
			program.Start(c.setting)
			state, output := program.Wait(), program.Output()
			if state.ExitCode() < 1 || strings.Count(output, "\n") != 1 || len(program.LinesWith(c.want...)) != 1 {
				t.Errorf("%s with %s: %v and %q, want a failure and one line with %q", name, c.setting, state, output, c.want)
			}
		}
	}
}

func TestOtherPartitionCountIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.StartServers()
	harness.StartReady(s.Service(harness.Classifier))
	other := s.Service(harness.Watcher, "CRASHFEED_PARTITIONS=8")
	other.Start()
	if state := other.Wait(); state.Success() || len(other.LinesWith("CRASHFEED_PARTITIONS", "16")) != 1 {
		t.Errorf("%v and %q, want a failure that names the variable and the streams' count", state, other.Output())
	}
}

func TestMissingRightIsNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.StartServers()
	onlyLists := slices.Concat([]rbacv1.PolicyRule{harness.Allow("list", "", "pods"), harness.Allow("list watch", "", "events")}, harness.WatcherRights[1:], harness.LeaseRights)
	for i, c := range []struct {
		rights []rbacv1.PolicyRule
		want   string
	}{
		{onlyLists, "watch pods"},
		{harness.WatcherRights, "leases"},
	} {
		watcher := s.Service(harness.Watcher, s.kubeconfig(s.ns.Account(fmt.Sprint("watcher-", i), c.rights, harness.WatcherClusterRights)))
		watcher.Start()
		watcher.AwaitOutput("RBAC", c.want)
		watcher.Kill()
	}

	emitter := s.Service(harness.Emitter, s.kubeconfig(s.ns.Account("emitter", nil, nil)))
	harness.StartReady(s.Service(harness.Watcher), s.Service(harness.Classifier), emitter)
	s.flush() // The webhook does not wait for Kubernetes Events.
	emitter.AwaitOutput("RBAC", "create events")
}

func TestUndecodableMessagesAreSetAside(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	programs := s.startSeparate()
	classifier, emitter := programs[1], programs[2]
	s.flush()
	subject := s.NATS.ReadEvents(0)[0].Subject
	partition := subject[strings.LastIndex(subject, ".")+1:]
	for _, body := range []string{"\xff not JSON", "\xc1\x63 a newer format"} {
		s.NATS.Plant("crashfeed.snapshots."+partition, body)
		s.NATS.Plant(subject, body)
	}

	s.ns.Deploy(harness.Spec{Name: "checkout"}).Pods[0].Crash(harness.OOM)
	s.await("checkout", event.TypeOpened, 1)
	s.wantStory("checkout", "crash OOMKilled", "opened OOMKilled")
	classifier.AwaitMetric(harness.SetAside, 2)
	if count, err := emitter.Metric(harness.SetAside); count < 2 {
		t.Errorf("the emitter set %v aside (%v), want both", count, err)
	}
	if kept := s.NATS.Stream("SET_ASIDE").CachedInfo().State.Msgs; kept < 4 {
		t.Errorf("%d messages were kept, want all four", kept)
	}
}
