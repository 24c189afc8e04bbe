//go:build upgrade

package upgrade

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// site is one install that watches one namespace. Beside the Install's webhook it has one for checkout's incidents,
// and a pager for ledger's.
type site struct {
	*harness.Install
	t     *testing.T
	ns    *harness.Namespace
	picky *harness.Webhook
	pager *harness.StandIn
	// api asks the programs that were started last.
	api *client.Client
}

func newSite(t *testing.T) *site {
	kube := harness.SharedKube(t)
	s := &site{t: t, ns: kube.Namespace(t, ""), picky: harness.StartWebhook(t)}
	s.Install = harness.NewInstall(t, harness.Setup{NATSNodes: 1, RecoverAfter: 2 * time.Second})
	policy, err := os.ReadFile(s.Policy)
	harness.Must(t, err)
	policy = fmt.Appendf(policy, "  - {name: picky, type: webhook, url: %q, match: {workloads: [checkout]}}\n", s.picky.URL)
	harness.Must(t, os.WriteFile(s.Policy, policy, 0o600))
	s.pager = s.AddPager("match: {workloads: [ledger]}, rate: unlimited")
	login := s.ns.Account("crashfeed", slices.Concat(harness.WatcherRights, harness.LeaseRights, harness.EmitterRights), harness.WatcherClusterRights)
	s.Env = append(s.Env, "CRASHFEED_NAMESPACES="+s.ns.Name, "KUBECONFIG="+kube.Kubeconfig(t, login))
	return s
}

// form is a way to run crashfeed. Every build's programs get the same servers or directory, and the last serves the api.
type form func(*site) func(harness.Build) []*harness.Program

func services(s *site) func(harness.Build) []*harness.Program {
	s.StartServers()
	return func(build harness.Build) (programs []*harness.Program) {
		for _, stage := range []string{harness.Watcher, harness.Classifier, harness.Emitter, harness.API} {
			programs = append(programs, build.Program(s.t, "crashfeed-"+stage, nil, s.Env))
		}
		return programs
	}
}

func oneProcess(s *site) func(harness.Build) []*harness.Program {
	return s.run("CRASHFEED_DATA_DIR=" + harness.DataDir(s.t))
}

// oneProcessAtHome leaves it to each build to find the directory.
func oneProcessAtHome(s *site) func(harness.Build) []*harness.Program {
	return s.run("HOME=" + harness.DataDir(s.t))
}

func (s *site) run(place string) func(harness.Build) []*harness.Program {
	env := slices.DeleteFunc(slices.Clone(s.Env), func(variable string) bool { return strings.Contains(variable, "_URL=") })
	return func(build harness.Build) []*harness.Program {
		return []*harness.Program{build.Program(s.t, "crashfeed", []string{"run"}, append(env, place))}
	}
}

func (s *site) start(programs []*harness.Program) []*harness.Program {
	harness.StartReady(programs...)
	api := programs[len(programs)-1]
	harness.AwaitSynced(s.t, api, 1)
	s.api = api.Client()
	return programs
}

// story names the kinds of all that a webhook has accepted of a workload, repeats included.
func story(webhook *harness.Webhook, workload string) (kinds []string) {
	for _, delivery := range webhook.Accepted() {
		if delivery.Event.About().Workload.Name == workload {
			kinds = append(kinds, delivery.Event.Type.Kind())
		}
	}
	return kinds
}

func (s *site) awaitStory(webhook *harness.Webhook, workload string, want ...string) {
	s.t.Helper()
	harness.Await(s.t, "the story of "+workload, func() error {
		return harness.Want(fmt.Sprint(story(webhook, workload)), fmt.Sprint(want))
	})
}

func (s *site) awaitIncidents(n int) []event.Incident {
	s.t.Helper()
	incidents := awaitItems(s, "the incidents", n, func() (client.List[event.Incident], error) {
		return s.api.Incidents(s.t.Context(), client.HistoryQuery{}, client.Page{})
	})
	slices.SortFunc(incidents, func(a, b event.Incident) int { return strings.Compare(a.Path(), b.Path()) })
	return incidents
}

func awaitItems[T any](s *site, what string, n int, list func() (client.List[T], error)) (items []T) {
	s.t.Helper()
	harness.Await(s.t, what, func() error {
		answer, err := list()
		if items = answer.Items; err != nil {
			return err
		}
		return harness.Want(len(items), n)
	})
	return items
}

func same[T any](s *site, what string, got, want T) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
