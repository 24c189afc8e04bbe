package e2e

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

var victims = flag.Int("victims", 40, "workloads that fail on one dead dependency, 20 to a namespace")

func TestOneDeadDependencyIsOnePage(t *testing.T) {
	t.Parallel()
	const (
		address   = "10.200.0.7:5432"
		groupWait = time.Minute
		fullSize  = 1000
	)
	kube := harness.StartKube(t)
	in := harness.NewInstall(t, harness.Setup{Build: harness.Release, NATSNodes: 1, RecoverAfter: 2 * time.Second})
	pager, chat := in.AddPager(""), in.AddChat()
	if *victims < fullSize {
		// Fewer workloads get as much less of the log budget, so that most incidents still open before their log has come.
		policy, err := os.ReadFile(in.Policy)
		harness.Must(t, err)
		harness.Must(t, os.WriteFile(in.Policy, fmt.Appendf(policy, "logs: {perSecond: %d, burst: 5}\n", max(2, *victims/20)), 0o600))
	}
	in.StartServers()
	rights := slices.Concat(harness.WatcherRights, harness.WatcherClusterRights, harness.EmitterRights)
	in.Env = append(in.Env, "KUBECONFIG="+kube.Kubeconfig(t, kube.Namespace(t, "crashfeed").Account("crashfeed", harness.LeaseRights, rights)))

	pods := make([][]*harness.Pod, (*victims+19)/20)
	inEachNamespace := func(do func(i int)) {
		// More writers than this starve a small API server, until the watcher loses its lease.
		const writers = 5
		var crew sync.WaitGroup
		for first := range writers {
			crew.Go(func() {
				for i := first; i < len(pods); i += writers {
					do(i)
				}
			})
		}
		crew.Wait()
	}
	inEachNamespace(func(i int) {
		ns := kube.Namespace(t, fmt.Sprint("team-", i))
		for n := i; n < *victims; n += len(pods) {
			pods[i] = append(pods[i], ns.Deploy(harness.Spec{Name: fmt.Sprint("app-", n)}).Pods[0])
		}
	})
	media := kube.Namespace(t, "media")
	hungry, buggy := media.Deploy(harness.Spec{Name: "hungry"}).Pods[0], media.Deploy(harness.Spec{Name: "buggy"}).Pods[0]
	api := in.Service(harness.API)
	harness.StartReady(in.Service(harness.Watcher), in.Service(harness.Classifier), in.Service(harness.Emitter), in.Service(harness.Emitter), api)
	harness.AwaitSynced(t, api, 1)

	t.Cleanup(func() {
		opened, pending, diagnosed := 0, 0, map[string]bool{}
		for _, d := range in.Webhook.Accepted() {
			if d.Event.Incident != nil && d.Event.Incident.Diagnosis != nil {
				diagnosed[d.Event.Incident.ID] = true
			}
			if d.Event.Type == event.TypeOpened {
				if opened++; d.Event.Incident.Evidence.LogPending {
					pending++
				}
			}
		}
		t.Logf("%d incidents opened, %d of them before their log had come; %d were diagnosed; the pager got %d requests", opened, pending, len(diagnosed), len(pager.Told()))
	})
	began := time.Now()
	inEachNamespace(func(i int) {
		for n, pod := range pods[i] {
			pod.Crash(harness.Exit{Code: 1, Reason: "Error", Log: "fatal: dial tcp " + address + ": connect: connection refused"})
			if i == 0 && n == len(pods[i])*3/4 {
				hungry.Crash(harness.OOM)
				buggy.Crash(harness.Exit{Code: 2, Reason: "Error", Log: "panic: assignment to entry in nil map\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:12 +0x1d"})
			}
		}
	})
	crashed := time.Since(began)
	about := func(s *harness.StandIn, words string) []harness.Told {
		return slices.DeleteFunc(s.Told(), func(told harness.Told) bool { return !strings.Contains(told.Text, words) })
	}
	for _, s := range []*harness.StandIn{pager, chat} {
		harness.Await(t, "a message that counts every victim", func() error {
			counted := 0
			latest := harness.OpenAlerts(about(s, "team-"))
			for _, told := range latest {
				members := 1
				if _, census, found := strings.Cut(told.Text, "One outage of "); found {
					_, _ = fmt.Sscan(census, &members)
				}
				counted += members
			}
			return harness.Want(counted, *victims)
		})
	}

	// Each wait is measured from the incident's first event, as the webhook got it, and so leaves out the time in the pipeline.
	for name, most := range map[string]time.Duration{"hungry": groupWait / 6, "buggy": groupWait + groupWait/6} {
		harness.Await(t, "a page for "+name, func() error { return harness.Want(len(about(pager, "media/"+name)) > 0, true) })
		page, delivered := about(pager, "media/"+name)[0], in.Webhook.Accepted()
		opened := delivered[slices.IndexFunc(delivered, func(d harness.Delivery) bool {
			return d.Event.Incident != nil && d.Event.Incident.Workload.Name == name
		})]
		t.Logf("%s was paged %s after its incident opened, at %s", name, page.At.Sub(opened.At), page.At.Sub(began))
		if !page.Starts || strings.Contains(page.Text, "team-") || page.At.Sub(opened.At) > most {
			t.Errorf("%s must get its own page within %s: %+v", name, most, page)
		}
	}

	inEachNamespace(func(i int) {
		for _, pod := range pods[i] {
			pod.Restart()
		}
	})
	harness.Await(t, "the outage's page to end, and no other", func() error { return harness.Want(len(harness.OpenAlerts(pager.Told())), 2) })
	starts := func(s *harness.StandIn) int {
		return len(slices.DeleteFunc(about(s, "team-"), func(told harness.Told) bool { return !told.Starts }))
	}
	t.Logf("%d workloads crashed within %s, and the first page came after %s. %d pages in %d triggers; %d new chat messages in %d requests",
		*victims, crashed, about(pager, "team-")[0].At.Sub(began), starts(pager), len(about(pager, "team-")), starts(chat), len(about(chat, "team-")))
	if starts(pager) > 2 || starts(chat) > 3 || len(about(pager, address)) == 0 {
		t.Errorf("want at most 2 pages that name %s, and 3 new chat messages; the pager got %+v", address, pager.Told())
	}
}
