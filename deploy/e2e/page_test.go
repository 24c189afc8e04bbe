//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/internal/browsertest"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// watchedSite is the four services, with a browser that is signed in to the api.
type watchedSite struct {
	*site
	*browsertest.Browser
	emitter, api *harness.Program
}

func watch(t *testing.T, s *site) watchedSite {
	t.Helper()
	programs, api := s.startSeparate(), s.Service(harness.API)
	harness.StartReady(api)
	b := browsertest.Open(t)
	b.Load("http://" + api.Addr + "/#/sign-in?token=" + harness.Token)
	b.Sees("No open incidents")
	return watchedSite{site: s, Browser: b, emitter: programs[2], api: api}
}

// loop has a pod crash and wait for its restart.
func loop(pod *harness.Pod) {
	pod.Crash(harness.OOM)
	pod.BackOff()
}

func (s watchedSite) seesCrashes(n int) {
	s.t.Helper()
	s.Await(fmt.Sprintf("document.querySelector('dd[data-key=Crashes]')?.textContent === '%d'", n))
}

func TestPageFollowsAnIncidentWhosePodIsReplaced(t *testing.T) {
	t.Parallel()
	s := watch(t, newSite(t, ""))
	cart := s.ns.Deploy(harness.Spec{Name: "cart", Replicas: 2})
	first, other := cart.Pods[0], cart.Pods[1]
	// The other pod stays down, or the incident would end in the moment for which the new one is well.
	loop(first)
	loop(other)
	s.Press("a.incident")
	s.Sees("0 of 2 ready", "Container app of "+first.Name+" crashed")
	s.seesCrashes(2)

	second := cart.Replace(0)
	s.Sees("1 of 2 ready")
	loop(second)
	s.Sees("0 of 2 ready", "Container app of "+second.Name+" crashed", "Container app of "+first.Name+" crashed")
	s.seesCrashes(3)
	s.Await(fmt.Sprintf("![...document.querySelectorAll('.command')].some(command => command.innerText.includes(%q))", first.Name))
	s.Screenshot("replaced")
	s.Press(".heading a[href^='#/pods']")
	s.Sees(second.Name, "2 pods")
	s.Lacks(first.Name)

	s.Visit("incidents")
	second.Restart()
	other.Restart()
	s.Sees("recovered", "3 crashes", "ended ", "1 incident")
	s.wantStory("cart", "crash OOMKilled", "crash OOMKilled", "crash OOMKilled", "opened OOMKilled", "resolved recovered")
}

func TestPageSaysWhenAServerIsAwayAndThenCatchesUp(t *testing.T) {
	t.Parallel()
	s := watch(t, newSite(t, ""))
	pod := s.ns.Deploy(harness.Spec{Name: "cart"}).Pods[0]
	loop(pod)
	s.Press("a.incident")
	s.seesCrashes(1)
	s.AwaitLive(true)
	s.Await("(window.neverReloaded = true)")

	for n, server := range []struct {
		name, says  string
		stop, start func()
	}{
		{"nats", "NATS does not answer", s.NATS.Nodes[0].Kill, s.NATS.Start},
		{"redis", "store cannot be read", s.Redis.Stop, s.Redis.Start},
	} {
		server.stop()
		s.Sees("crashfeed is blind", server.says)
		s.AwaitLive(false)
		pod.Restart()
		loop(pod)
		s.seesCrashes(n + 1)
		s.Screenshot("without-" + server.name)

		server.start()
		s.seesCrashes(n + 2)
		s.AwaitLive(true)
		s.Await("document.getElementById('banner').textContent === '' && window.neverReloaded")
	}
}

func TestAnAckFromThePageOutlastsARestartAndStopsTheReminders(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	pager := site.AddPager("remindEvery: 1s, group: off, match: {minSeverity: info}")
	s := watch(t, site)
	triggers := func(id string) int {
		return len(slices.DeleteFunc(pager.Told(), func(told harness.Told) bool { return told.Key != id }))
	}
	awaitTriggers := func(id string, least int) {
		t.Helper()
		harness.Await(t, "reminders of "+id, func() error { return harness.Want(min(triggers(id), least), least) })
	}
	// The reminders of the incident that nobody acknowledges are the test's clock.
	ids := map[string]string{}
	for _, name := range []string{"taken", "untaken"} {
		loop(s.ns.Deploy(harness.Spec{Name: name}).Pods[0])
		ids[name] = s.await(name, event.TypeOpened, 1).Incident.ID
	}
	taken, untaken := ids["taken"], ids["untaken"]
	awaitTriggers(taken, 2)

	s.Visit("incidents/" + taken)
	s.Choose("Acknowledge")
	s.Fill("by", "ops")
	s.Fill("comment", "rolling back")
	s.Choose("Acknowledge")
	s.Await("/acknowledged by ops.*rolling back/i.test(document.querySelector('.timeline').innerText)")
	awaitTriggers(untaken, triggers(untaken)+2)

	for _, program := range []*harness.Process{s.emitter.Process, s.api.Process, s.NATS.Nodes[0]} {
		program.Kill()
	}
	s.AwaitLive(false)
	before := triggers(taken)
	s.NATS.Start()
	harness.StartReady(s.emitter, s.api)
	awaitTriggers(untaken, triggers(untaken)+3)
	harness.Must(t, harness.Want(triggers(taken), before))
	s.Visit("incidents")
	s.Sees("acknowledged by ops", "2 incidents")

	s.Visit("incidents/" + taken)
	s.Choose("Take back")
	awaitTriggers(taken, before+1)
}
