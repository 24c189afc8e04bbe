package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestAPIShowsPodsAndIncidents(t *testing.T) {
	inBothForms(t, "", func(t *testing.T, s *site, programs []*harness.Program) {
		watcher, api := programs[0], programs[0]
		if len(programs) > 1 {
			api = s.Service(harness.API)
			harness.StartReady(api)
		}
		db := s.ns.Deploy(harness.Spec{Name: "db", Replicas: 2, Stateful: true})
		db.Pods[1].Crash(harness.OOM)
		db.Pods[1].Crash(harness.OOM)
		db.Pods[1].BackOff()
		opened := s.await("db", event.TypeOpened, 1).Incident

		awaitPods(t, api, "", "db-0 1/1 Running 0", "db-1 0/1 CrashLoopBackOff 1")
		awaitPods(t, api, "status=CrashLoopBackOff&workload=db&namespace="+s.ns.Name, "db-1 0/1 CrashLoopBackOff 1")
		awaitList(t, api, "incidents?state=open", describeIncident, opened.ID+" open 2")
		awaitList(t, api, "crashes?incident="+opened.ID, func(c client.Crash) string { return c.ContainerID }, db.Pods[1].RunID(0), db.Pods[1].RunID(1))
		harness.Await(t, "the delivery in the timeline", func() error {
			detail, err := harness.GetJSON[client.IncidentDetail](api, "/api/v1/incidents/"+opened.ID)
			if !slices.ContainsFunc(detail.Deliveries, func(d client.Delivery) bool { return d.Sink == "hook" && d.Outcome == client.Delivered }) {
				return fmt.Errorf("%+v (%w)", detail.Deliveries, err)
			}
			return nil
		})

		watcher.Stop()
		db.Delete()
		harness.StartReady(watcher)
		awaitPods(t, api, "")
		awaitList(t, api, "incidents", describeIncident, opened.ID+" resolved 2")
	})
}

func describeIncident(i event.Incident) string {
	return fmt.Sprint(i.ID, " ", i.State, " ", i.CrashCount)
}

// awaitPods takes each pod as kubectl's NAME, READY, STATUS and RESTARTS.
func awaitPods(t *testing.T, api *harness.Program, query string, want ...string) {
	t.Helper()
	awaitList(t, api, "pods?"+query, func(p client.Pod) string { return fmt.Sprint(p.Name, " ", p.Ready, " ", p.Status, " ", p.Restarts) }, want...)
}

func awaitList[V any](t *testing.T, api *harness.Program, path string, describe func(V) string, want ...string) {
	t.Helper()
	slices.Sort(want)
	harness.Await(t, path, func() error {
		list, err := harness.GetJSON[client.List[V]](api, "/api/v1/"+path)
		if err != nil {
			return err
		}
		var got []string
		for _, item := range list.Items {
			got = append(got, describe(item))
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("-want +got:\n%s", diff)
		}
		return harness.Want(list.Total, len(want))
	})
}
