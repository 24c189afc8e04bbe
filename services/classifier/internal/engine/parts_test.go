package engine_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// wantEvidenceApart expects each log, which reads "secret of" and a tenant, only under that tenant's label.
func wantEvidenceApart(t fatalf, inc *event.Incident) {
	t.Helper()
	logs := map[string]string{inc.Evidence.Log: inc.Labels["tenant"]}
	if len(inc.Parts) > 0 {
		if diff := cmp.Diff(inc.Of(inc.Parts), inc); diff != "" {
			t.Fatalf("the incident is not the sum of its parts:\n%s", diff)
		}
		logs = nil
	}
	check := func(log, tenant string) {
		if log != "" && log != "secret of "+tenant {
			t.Fatalf("%q is under the tenant %q in %s", log, tenant, must(json.Marshal(inc))(t))
		}
	}
	for log, tenant := range logs {
		check(log, tenant)
	}
	for _, part := range inc.Parts {
		check(part.Evidence.Log, part.Labels["tenant"])
	}
}

// incidents returns the events of incidents that a story gives, the same with and without restores.
func incidents(t *testing.T, s *story.Story) []event.Event {
	t.Helper()
	events := classify(s.Snapshots)
	wantSame(t, "a restored engine", events, runRestored(t, policy.Default(), s.Snapshots))
	return slices.DeleteFunc(events, func(ev event.Event) bool { return ev.Crash != nil })
}

func ofTenant(events []event.Event, tenant string) (seen []event.Event) {
	for _, ev := range events {
		if view, ok := ev.Where(func(labels map[string]string) bool { return labels["tenant"] == tenant }); ok {
			seen = append(seen, view)
		}
	}
	return seen
}

func crashAs(p *story.Pod, tenant string) {
	p.ExitLogged(len(tenant)).Log("secret of " + tenant)
}

func TestEachTenantSeesOnlyItsOwnPods(t *testing.T) {
	t.Parallel()
	s := story.New()
	w, pods := s.Workload("StatefulSet", "db", 3), map[string]*story.Pod{}
	tenants := []string{"acme", "globex", "initech"}
	for _, tenant := range tenants {
		pods[tenant] = w.Pod("db-"+tenant, story.Label("tenant", tenant)).Start()
	}
	crashAs(pods["acme"], "acme")
	pods["globex"].Warn("Unhealthy", "Liveness probe failed: globex is unwell")
	crashAs(pods["globex"], "globex")
	pods["initech"].Warn("Evicted", "initech takes too much")
	pods["acme"].Start()
	pods["globex"].Start()
	pods["initech"].Exit(137, "Error").Finish("Failed", "Evicted", "initech takes too much")
	w.Pod("db-new").Start()
	s.Wait(3 * minute)

	events := classify(s.Snapshots)
	for _, tenant := range tenants {
		seen := ofTenant(events, tenant)
		text := string(must(json.Marshal(seen))(t))
		for _, other := range tenants {
			if got := strings.Contains(text, other); got != (other == tenant) {
				t.Errorf("%s is told of %s: %t, in %s", tenant, other, got, text)
			}
		}
		last := seen[len(seen)-1].Incident
		if last.Resolution != event.Recovered || last.CrashCount != 1 || tenant != "initech" && last.Evidence.Log != "secret of "+tenant {
			t.Errorf("%s is last told %+v", tenant, last)
		}
	}
	if got := len(incidents(t, s)); got != 4 {
		t.Errorf("%d events, want one for each tenant and the end:\n%s", got, transcript(events))
	}
}

func TestEvidenceStaysUnderTheLabelsThatItWasSeenWith(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s, story.Label("tenant", "acme"))
	crashAs(p, "acme")
	story.Label("tenant", "globex")(p)
	p.WaitFor("CrashLoopBackOff", "")
	s.Wait(minute)
	if seen := ofTenant(incidents(t, s), "globex"); len(seen) > 0 {
		t.Errorf("globex is told of a crash that was acme's:\n%s", transcript(seen))
	}
	crashAs(p.Start(), "globex")
	events := incidents(t, s)
	wantEvidenceApart(t, events[len(events)-1].Incident)
	if seen := ofTenant(events, "globex"); len(seen) != 1 || seen[0].Incident.Evidence.Log != "secret of globex" {
		t.Errorf("globex is told:\n%s", transcript(seen))
	}
}

func TestAnEndThatWaitsToBeJudgedKeepsItsLabels(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s, story.Probed, story.Label("tenant", "acme"))
	p.ExitLogged(143).Log("secret of acme") // It waits for a Killing Event.
	story.Label("tenant", "globex")(p)
	p.Update()
	s.Wait(minute)
	events := classify(s.Snapshots)
	wantSame(t, "a restored engine", events, runRestored(t, policy.Default(), s.Snapshots))
	if len(ofTenant(events, "acme")) != 2 || len(ofTenant(events, "globex")) > 0 {
		t.Errorf("want the crash and its incident for acme alone:\n%s", transcript(events))
	}
}

func TestARebuildKeepsACrashUnderThePublishedLabels(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s, story.Label("tenant", "acme"))
	crashAs(p, "acme")
	story.Label("tenant", "globex")(p)
	p.WaitFor("CrashLoopBackOff", "")
	s.Wait(minute)
	// The stream has lost all that came before a new watcher's list, and that watcher fetches the log again.
	kept := len(s.Snapshots)
	s.Restart()
	p.Log("secret of acme")
	s.Wait(minute)
	cut := len(s.Snapshots)
	s.Restart()
	p.Log("secret of acme")
	s.Wait(minute)
	e := rebuilt(s.Snapshots[kept:cut], classify(s.Snapshots[:cut]))
	events := append(run(e, s.Snapshots[cut:]), e.OpenIncidents()...)
	if len(ofTenant(events, "acme")) == 0 || len(ofTenant(events, "globex")) > 0 {
		t.Errorf("want an open incident for acme alone:\n%s", transcript(events))
	}
}

func TestALogThatMissesItsPartsEventFollows(t *testing.T) {
	t.Parallel()
	s := story.New()
	w, acme := web(s, story.Label("tenant", "acme"))
	crashAs(acme, "acme")
	late := w.Pod("web-b", story.Label("tenant", "globex")).Start().ExitLogged(1)
	s.Wait(10 * second)
	late.Log("secret of globex")
	if seen := ofTenant(incidents(t, s), "globex"); len(seen) != 2 || seen[1].Incident.Evidence.Log != "secret of globex" {
		t.Errorf("globex is told:\n%s", transcript(seen))
	}
}

func TestANewVersionIsNewsOnlyWhenItsOwnPodsFail(t *testing.T) {
	t.Parallel()
	s := story.New()
	w := s.Workload("Deployment", "web", 2)
	var pods []*story.Pod
	release := func(version string) {
		w.Labels = map[string]string{"app.kubernetes.io/version": version}
		w.Update()
		for _, p := range pods {
			p.Update()
		}
	}
	release("1")
	pods = append(pods, w.Pod("web-a").Start().Crash(), w.Pod("web-b").WaitFor("ImagePullBackOff", ""))
	s.Wait(2 * minute)
	before := len(incidents(t, s))
	release("2")
	pods[0].Start().Crash()
	next := w.Pod("web-c").Start()
	s.Wait(2 * minute)
	if events := incidents(t, s); len(events) != before {
		t.Errorf("the release is news:\n%s", transcript(events))
	}
	next.Crash().Start().Crash()
	if events := incidents(t, s); len(events) != before+1 || len(events[before].Incident.Parts) != 2 {
		t.Errorf("want one update with a second part:\n%s", transcript(events))
	}
}

func TestAFailureOfTheWorkloadItselfReachesEveryTenantOnce(t *testing.T) {
	t.Parallel()
	s := story.New()
	w := s.Workload("Job", "import", 1)
	for _, tenant := range []string{"acme", "globex"} {
		crashAs(w.Pod("import-"+tenant, story.RunOnce, story.Label("tenant", tenant)).Start(), tenant)
	}
	w.FailedRun = &snapshot.FailedRun{Name: "import", UID: "job", Reason: "DeadlineExceeded", At: s.Now}
	w.Update()
	events := incidents(t, s)
	last := events[len(events)-1:]
	if inc := last[0].Incident; len(inc.Parts) != 2 || len(inc.Failures) != 3 || ofTenant(last, "globex")[0].Incident.Cause != event.DeadlineExceeded {
		t.Errorf("got %+v", inc)
	}
}

func TestEveryOneOfManyTenantsHearsOnce(t *testing.T) {
	t.Parallel()
	const tenants = 130
	for name, s := range map[string]*story.Story{"one by one": story.New(), "at first sight": story.Unseen()} {
		w := s.Workload("StatefulSet", "db", tenants)
		var pods []*story.Pod
		for i := range tenants {
			pods = append(pods, w.Pod(fmt.Sprint("db-", i), story.Label("tenant", fmt.Sprint(i))).Start().ExitLogged(1))
			pods[i].Log(strings.Repeat("<a long line of the log>\n", 300))
		}
		s.Restart()
		s.Wait(minute)
		e := engine.New(policy.Default(), engine.Options{})
		heard := map[string]bool{}
		for _, ev := range run(e, s.Snapshots) {
			if ev.Incident == nil {
				continue
			}
			heard[ev.Incident.Labels["tenant"]] = true
			for _, part := range ev.Incident.Parts {
				heard[part.Labels["tenant"]] = true
			}
			wantBounded(t, ev)
		}
		if delete(heard, ""); len(heard) != tenants {
			t.Errorf("%s: %d of %d tenants hear", name, len(heard), tenants)
		}
		s.Snapshots = nil
		for _, p := range pods {
			p.Start().Crash()
		}
		if events := slices.DeleteFunc(run(e, s.Snapshots), func(ev event.Event) bool { return ev.Crash != nil }); len(events) > 0 {
			t.Errorf("%s: their next crashes are news:\n%s", name, transcript(events))
		}
	}
}

func TestEachFailingContainerIsNamedAndIsNews(t *testing.T) {
	t.Parallel()
	s := story.New()
	w := s.Workload("Deployment", "web", 25)
	var p *story.Pod
	for i := range 25 {
		p = w.Pod(fmt.Sprint("web-", i), story.With("proxy", snapshot.Regular)).In("proxy").Start().In("app").Start().In("proxy").Crash()
	}
	before := len(incidents(t, s))
	p.In("app").Crash()
	events := incidents(t, s)
	if len(events) != before+1 || !slices.ContainsFunc(events[before].Incident.Failures, func(f event.Failure) bool { return f.Container == "app" }) {
		t.Errorf("want one update that names the container app:\n%s", transcript(events))
	}
}
