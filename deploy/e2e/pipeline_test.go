package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestCrashLoopIsOneIncident(t *testing.T) {
	inBothForms(t, "", func(t *testing.T, s *site, _ []*harness.Program) {
		healthy := s.ns.Deploy(harness.Spec{Name: "search", Replicas: 2, Probed: true})
		checkout := s.ns.Deploy(harness.Spec{Name: "checkout"})
		pod, oom := checkout.Pods[0], harness.OOM
		oom.Log = "connecting to postgres://shop:hunter2@db/shop"
		pod.Crash(oom)
		opened := s.await("checkout", event.TypeOpened, 1).Incident
		pod.Crash(oom)
		pod.BackOff()
		pod.Crash(oom)
		pod.BackOff()
		healthy.RolloutRestart()
		checkout.RolloutRestart()
		resolved := s.await("checkout", event.TypeResolved, 1).Incident
		s.flush()

		s.wantStory("checkout", "crash OOMKilled", "crash OOMKilled", "crash OOMKilled", "opened OOMKilled", "resolved recovered")
		s.wantStory("search")
		if opened.Workload.UID != checkout.UID || opened.Severity != event.Critical || resolved.ID != opened.ID || resolved.CrashCount != 3 {
			t.Errorf("opened %+v\nresolved %+v", opened, resolved)
		}
		if log := opened.Evidence.Log; !strings.Contains(log, "starting run 0") || !strings.Contains(log, "@db/shop") || strings.Contains(log, "hunter2") {
			t.Errorf("the log is %q, want the first run's without its password", log)
		}
		s.awaitKubeEvents(opened.ID,
			"Pod/"+pod.Name+" Warning OOMKilled[] x3", "Pod/"+pod.Name+" Normal Recovered[] x1",
			"Deployment/checkout Warning OOMKilled[] x3", "Deployment/checkout Normal Recovered[] x1")
		for _, e := range s.ns.Events() {
			// kubectl describe selects by UID and sorts by lastTimestamp.
			if on := e.InvolvedObject; on.Name == "checkout" && (string(on.UID) != checkout.UID || on.APIVersion != "apps/v1" || e.LastTimestamp.IsZero()) {
				t.Errorf("kubectl would not show %+v", e)
			}
			if strings.Contains(e.Message, "postgres") {
				t.Errorf("a Kubernetes Event holds log text: %s", e.Message)
			}
		}
	})
}

func TestEventsReachTheCustomOwner(t *testing.T) {
	inBothForms(t, "", func(_ *testing.T, s *site, _ []*harness.Program) {
		owner := s.ns.CustomOwner("Database", "orders")
		db := s.ns.Deploy(harness.Spec{Name: "db", Replicas: 3, Stateful: true, Owner: &owner})
		db.Pods[0].Crash(harness.OOM)
		db.Pods[2].Crash(harness.Failure)
		db.Pods[0].CrashAndRestart(harness.OOM)
		db.Pods[2].CrashAndRestart(harness.OOM)
		resolved := s.await("db", event.TypeResolved, 1).Incident

		want := []string{
			"Pod/db-0 Warning OOMKilled[0] x2", "Pod/db-0 Normal Recovered[0] x1",
			"Pod/db-2 Warning AbnormalExit[2] x1", "Pod/db-2 Warning OOMKilled[2] x1", "Pod/db-2 Normal Recovered[2] x1",
		}
		for _, target := range []string{"StatefulSet/db", "Database/orders"} {
			want = append(want, target+" Warning OOMKilled[0] x2", target+" Warning AbnormalExit[2] x1",
				target+" Warning OOMKilled[2] x1", target+" Normal Recovered[] x1")
		}
		s.awaitKubeEvents(resolved.ID, want...)
	})
}

func TestProbeFailures(t *testing.T) {
	t.Parallel()
	s := newSite(t, "unreadyAfter: 1s")
	s.startSeparate()
	hung, unready := s.ns.Deploy(harness.Spec{Name: "hung", Probed: true}), s.ns.Deploy(harness.Spec{Name: "unready", Probed: true})
	s.flush()
	hung.Pods[0].FailLiveness()
	unready.Pods[0].SetReady(false)
	s.await("unready", event.TypeOpened, 1)
	unready.Delete()
	s.await("unready", event.TypeResolved, 1)
	s.await("hung", event.TypeResolved, 1)

	s.wantStory("hung", "crash LivenessProbeFailed", "opened LivenessProbeFailed", "resolved recovered")
	s.wantStory("unready", "opened ReadinessProbeFailed", "resolved deleted")
}

// Each program is stopped, and later killed, with an incident open. A crash happens while it is away.
func TestRestartRepeatsNothing(t *testing.T) {
	inBothForms(t, "", func(_ *testing.T, s *site, programs []*harness.Program) {
		pod := s.ns.Deploy(harness.Spec{Name: "checkout"}).Pods[0]
		pod.Crash(harness.OOM)
		s.await("checkout", event.TypeOpened, 1)
		crashes := 1
		for _, program := range programs {
			for _, end := range []func(){program.Stop, program.Kill} {
				s.flush() // A send that is in flight at a kill may repeat, and this way it is the marker's.
				end()
				pod.Crash(harness.OOM)
				crashes++
				harness.StartReady(program)
				s.await("checkout", event.TypeCrash, crashes)
			}
		}
		pod.Restart()
		resolved := s.await("checkout", event.TypeResolved, 1).Incident
		s.flush()

		s.wantStory("checkout", append(slices.Repeat([]string{"crash OOMKilled"}, crashes), "opened OOMKilled", "resolved recovered")...)
		count := "x" + strconv.Itoa(crashes)
		s.awaitKubeEvents(resolved.ID,
			"Pod/"+pod.Name+" Warning OOMKilled[] "+count, "Pod/"+pod.Name+" Normal Recovered[] x1",
			"Deployment/checkout Warning OOMKilled[] "+count, "Deployment/checkout Normal Recovered[] x1")
	})
}

func TestRetriesOutlastTheEmitter(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	emitter := s.startSeparate()[2]
	s.Webhook.Answer(http.StatusServiceUnavailable)
	s.ns.Deploy(harness.Spec{Name: "checkout"}).Pods[0].CrashAndRestart(harness.Failure)
	harness.Await(t, "a retry", func() error { return harness.Want(s.Webhook.Refused() >= 2, true) })
	emitter.Stop()
	s.Webhook.Answer(http.StatusOK)
	emitter.Start()

	s.await("checkout", event.TypeResolved, 1)
	s.wantStory("checkout", "crash AbnormalExit", "opened AbnormalExit", "resolved recovered")
}

func TestAnyStartOrder(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"watcher classifier emitter nats redis", "nats emitter classifier watcher redis", "redis nats watcher classifier emitter"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "")
			s.ns.Deploy(harness.Spec{Name: "checkout"}).Pods[0].Crash(harness.OOM)
			var programs []*harness.Program
			for name := range strings.FieldsSeq(order) {
				switch name {
				case "nats":
					s.NATS.Start()
				case "redis":
					s.Redis.Start()
				default:
					program := s.Service(name)
					program.Start()
					program.AwaitOK("/healthz")
					programs = append(programs, program)
				}
			}
			if opened := s.await("checkout", event.TypeOpened, 1).Incident; !opened.Preexisting {
				t.Errorf("what failed before the first list is not preexisting: %+v", opened)
			}
			for _, program := range programs {
				program.AwaitOK("/readyz")
				program.AwaitOK("/metrics")
				program.Stop()
			}
		})
	}
}

func TestWaitingForServersIsNotReadyAndStopsCleanly(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	for _, program := range append(s.pipeline(), s.Service(harness.API)) {
		program.Start()
		program.AwaitOK("/healthz")
		if _, err := program.Get("/readyz"); err == nil || !strings.Contains(err.Error(), "503") {
			t.Errorf("/readyz with no NATS: %v, want 503", err)
		}
		program.Stop()
	}
}

func TestRunOnRealServers(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.StartServers()
	run := harness.Release.Program(t, "crashfeed", []string{"run"}, s.Env)
	harness.StartReady(run)
	s.flush()

	if got := s.NATS.ReadEvents(0); len(got) < 2 || got[0].Event.About().Namespace != s.ns.Name {
		t.Errorf("the named NATS holds %+v, want the crash and its incident", got)
	}
	if s.Redis.Client.DBSize(t.Context()).Val() == 0 {
		t.Error("the named Redis is empty")
	}
	run.Stop()
}

func TestDryRunOnlyPrints(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	run := s.allInOne("--dry-run")
	harness.StartReady(run)
	s.ns.Deploy(harness.Spec{Name: "checkout"}).Pods[0].CrashAndRestart(harness.OOM)
	run.AwaitOutput("opened", s.ns.Name+"/checkout", "OOMKilled")
	run.AwaitOutput("resolved", s.ns.Name+"/checkout")
	run.Stop()

	if sent, written := s.Webhook.Accepted(), s.ns.Events(); len(sent)+len(written) > 0 {
		t.Errorf("it sent %+v and wrote %+v", sent, written)
	}
}
