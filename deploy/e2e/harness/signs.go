package harness

import (
	"errors"
	"fmt"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// What the programs show of themselves.
const (
	// Leading is 1 on the watcher that publishes, and 0 on a standby.
	Leading  = "crashfeed_watcher_leader"
	SetAside = "crashfeed_bus_set_aside_total"

	IncidentAnnotation = "crashfeed.io/incident"
	IndexLabel         = "crashfeed.io/instance-index"
	Recovered          = "Recovered"
)

// PartitionsOwned names a classifier's or an emitter's gauge. An emitter has a series for each sink.
func PartitionsOwned(service string) string { return "crashfeed_" + service + "_partitions_owned" }

// AwaitLeader waits until exactly one of two watchers leads.
func AwaitLeader(t testing.TB, a, b *Program) (leader, standby *Program) {
	t.Helper()
	Await(t, "one watcher to lead", func() error {
		aLeads, errA := a.Metric(Leading)
		bLeads, errB := b.Metric(Leading)
		if leader, standby = a, b; bLeads == 1 {
			leader, standby = b, a
		}
		return errors.Join(errA, errB, Want(aLeads+bLeads, 1))
	})
	return leader, standby
}

// AwaitSynced waits until the api says that so many sources have been listed in full, in every partition.
func AwaitSynced(t testing.TB, api *Program, sources int) (status client.Status) {
	t.Helper()
	Await(t, "synced sources", func() (err error) {
		if status, err = GetJSON[client.Status](api, "/api/v1/status"); err != nil {
			return err
		}
		for _, source := range status.Sources {
			if !source.Synced {
				return fmt.Errorf("%+v", source)
			}
		}
		return Want(len(status.Sources), sources)
	})
	return status
}
