package kubecache

import (
	"reflect"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// report is what an owner's object says of itself. Its fields are those of a snapshot.Workload.
type report struct {
	Created                              time.Time
	Desired                              int
	Suspended, Paused, Deleting, Lacking bool
	*details
}

// details is the part of a report that most owners leave empty.
type details struct {
	CreateFailure, PastDeadline *snapshot.Condition
	Cron                        *snapshot.Cron
	Running                     *snapshot.Run
	MaxRuntime                  time.Duration
	FailureRules                []snapshot.FailureRule
	FailedRun                   *snapshot.FailedRun
	LastSuccess                 time.Time
	Manager                     snapshot.Manager
}

var noDetails details

// trimmed lets go of details that are empty. The result is read-only.
func (r report) trimmed() report {
	if r.details == nil || reflect.ValueOf(r.details).Elem().IsZero() {
		r.details = &noDetails
	}
	return r
}

func (r *report) snapshot() snapshot.Workload {
	return snapshot.Workload{
		Created: r.Created, Desired: r.Desired, Suspended: r.Suspended, Paused: r.Paused, Deleting: r.Deleting, Lacking: r.Lacking,
		CreateFailure: r.CreateFailure, PastDeadline: r.PastDeadline, Cron: r.Cron, Running: r.Running, MaxRuntime: r.MaxRuntime,
		FailureRules: r.FailureRules, FailedRun: r.FailedRun, LastSuccess: r.LastSuccess, Manager: r.Manager,
	}
}
