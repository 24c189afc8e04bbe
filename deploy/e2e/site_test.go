package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// site is an install of crashfeed that watches one namespace of the shared cluster, with the least rights.
type site struct {
	*harness.Install
	t       *testing.T
	kube    *harness.Kube
	ns      *harness.Namespace
	markers int
}

func newSite(t *testing.T, thresholds string) *site {
	t.Helper()
	s := &site{t: t, kube: harness.SharedKube(t)}
	s.ns = s.kube.Namespace(t, "")
	s.Install = harness.NewInstall(t, harness.Setup{Build: harness.Release, NATSNodes: 1, RecoverAfter: 2 * time.Second, Thresholds: thresholds})
	s.Env = append(s.Env, "CRASHFEED_NAMESPACES="+s.ns.Name, s.kubeconfig(s.ns.Account("crashfeed", namespaceRights, harness.WatcherClusterRights)))
	return s
}

var namespaceRights = slices.Concat(harness.WatcherRights, harness.LeaseRights, harness.EmitterRights)

func (s *site) kubeconfig(login harness.Login) string {
	return "KUBECONFIG=" + s.kube.Kubeconfig(s.t, login)
}

// pipeline prepares a watcher, a classifier and an emitter.
func (s *site) pipeline() []*harness.Program {
	return []*harness.Program{s.Service(harness.Watcher), s.Service(harness.Classifier), s.Service(harness.Emitter)}
}

// startSeparate starts the servers and the three programs.
func (s *site) startSeparate() []*harness.Program {
	s.StartServers()
	programs := s.pipeline()
	harness.StartReady(programs...)
	return programs
}

// allInOne prepares crashfeed run on its embedded servers.
func (s *site) allInOne(flags ...string) *harness.Program {
	env := slices.DeleteFunc(slices.Clone(s.Env), func(variable string) bool { return strings.Contains(variable, "_URL=") })
	return harness.Release.Program(s.t, "crashfeed", append([]string{"run", "--data-dir", harness.DataDir(s.t)}, flags...), env)
}

// inBothForms runs a test on the three programs, and on crashfeed run.
func inBothForms(t *testing.T, thresholds string, test func(*testing.T, *site, []*harness.Program)) {
	t.Parallel()
	t.Run("separate", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, thresholds)
		test(t, s, s.startSeparate())
	})
	t.Run("run", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, thresholds)
		run := s.allInOne()
		harness.StartReady(run)
		test(t, s, []*harness.Program{run})
	})
}

// told returns what the webhook was told of a workload, repeats included.
func (s *site) told(workload string, types ...event.Type) []event.Event {
	var events []event.Event
	for _, delivery := range s.Webhook.Accepted() {
		if e := delivery.Event; e.About().Workload.Name == workload && (len(types) == 0 || slices.Contains(types, e.Type)) {
			events = append(events, e)
		}
	}
	return events
}

// await waits for the n-th event of a type about a workload.
func (s *site) await(workload string, eventType event.Type, n int) event.Event {
	s.t.Helper()
	harness.Await(s.t, fmt.Sprintf("%s number %d of %s", eventType.Kind(), n, workload), func() error {
		if len(s.told(workload, eventType)) < n {
			return fmt.Errorf("the webhook has %q", story(s.told(workload)))
		}
		return nil
	})
	return s.told(workload, eventType)[n-1]
}

// flush sends a crash of its own through the namespace's partition. Whatever came before it has then been judged.
func (s *site) flush() {
	s.t.Helper()
	s.markers++
	marker := s.ns.Deploy(harness.Spec{Name: fmt.Sprintf("marker-%d", s.markers)})
	marker.Pods[0].Crash(harness.Failure)
	s.await(marker.Name, event.TypeOpened, 1)
}

// wantStory compares all that the webhook was told of a workload, less the updates, with crashes first.
func (s *site) wantStory(workload string, want ...string) {
	s.t.Helper()
	got := story(slices.Concat(s.told(workload, event.TypeCrash), s.told(workload, event.TypeOpened, event.TypeResolved)))
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("what the webhook was told of %s (-want +got):\n%s", workload, diff)
	}
}

func story(events []event.Event) (lines []string) {
	for _, e := range events {
		detail := string(e.About().Cause)
		if e.Type == event.TypeResolved {
			detail = string(e.Incident.Resolution)
		}
		lines = append(lines, e.Type.Kind()+" "+detail)
	}
	return lines
}

// awaitKubeEvents waits until an incident's Kubernetes Events are exactly these, as "Kind/name Type Reason[index] xCount".
func (s *site) awaitKubeEvents(incidentID string, want ...string) {
	s.t.Helper()
	slices.Sort(want)
	harness.Await(s.t, "the Kubernetes Events", func() error {
		var got []string
		for _, e := range s.ns.Events() {
			if on := e.InvolvedObject; e.Annotations[harness.IncidentAnnotation] == incidentID {
				got = append(got, fmt.Sprintf("%s/%s %s %s[%s] x%d", on.Kind, on.Name, e.Type, e.Reason, e.Labels[harness.IndexLabel], e.Count))
			}
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("-want +got:\n%s", diff)
		}
		return nil
	})
}
