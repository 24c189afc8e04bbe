package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestTenantsOfOneWorkloadAreKeptApart(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.Env = append(s.Env, "CRASHFEED_COMMAND_CONTEXT=prod eu")
	s.startSeparate()
	db, tenants := s.ns.Deploy(harness.Spec{Name: "db", Replicas: 2, Stateful: true}), []string{"acme", "globex"}
	for i, tenant := range tenants {
		db.Pods[i].Label("tenant", tenant)
		db.Pods[i].Crash(harness.Exit{Code: 1, Reason: "Error", Log: "fatal: no rows for " + tenant})
	}
	harness.Await(t, "each tenant's own log, and no other", func() error {
		told := s.told("db", event.TypeOpened, event.TypeUpdated)
		if len(told) == 0 {
			return harness.Want(len(told), 1)
		}
		for i, tenant := range tenants {
			view, ok := told[len(told)-1].Where(func(labels map[string]string) bool { return labels["tenant"] == tenant })
			text, err := view.MarshalJSON()
			harness.Must(t, err)
			command := fmt.Sprintf("kubectl --context 'prod eu' -n %s logs db-%d", s.ns.Name, i)
			if has := func(words string) bool { return strings.Contains(string(text), words) }; !ok || !has("no rows for "+tenant) || !has(command) || has(tenants[1-i]) {
				return fmt.Errorf("%s sees %s", tenant, text)
			}
		}
		return nil
	})

	s.ns.BarePod("boom").Crash(harness.Failure)
	harness.Must(t, harness.Want(s.await("boom", event.TypeOpened, 1).Incident.Severity, event.Warning))
}

func TestAnOpenIncidentHidesNoNewOutage(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.startSeparate()
	web := s.ns.Deploy(harness.Spec{Name: "web", Replicas: 2})
	web.Pods[0].Crash(harness.Failure)
	web.Pods[1].Crash(harness.Failure)
	web.Pods[0].Restart()
	// Another workload's recovery shows that this pod has been ready for recoverAfter.
	s.ns.Deploy(harness.Spec{Name: "timer"}).Pods[0].CrashAndRestart(harness.Failure)
	s.await("timer", event.TypeResolved, 1)
	before := len(s.told("web", event.TypeUpdated))
	web.Pods[0].Crash(harness.Failure)
	harness.Must(t, harness.Want(s.await("web", event.TypeUpdated, before+1).Incident.DownAgain, 1))
}
