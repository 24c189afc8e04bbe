package summary

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

const day = 24 * time.Hour

// rig stands in for the classifier, on a real NATS.
type rig struct {
	t      testing.TB
	nats   *bustest.Server
	bus    *bus.Bus
	policy *policy.Live
	events int
	// ahead is how far the replicas' clock runs ahead of the real one.
	ahead atomic.Int64
	open  sync.Map
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, nats: bustest.Start(t), policy: policy.Fixed(policy.Default())}
	r.bus = r.nats.Connect(1)
	return r
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

var start = time.Now().UTC().Truncate(time.Second)

func incident(id, namespace, name string, age time.Duration) *event.Incident {
	return &event.Incident{
		About: event.About{Cluster: "prod", Namespace: namespace, Workload: event.Ref{Kind: "Deployment", Name: name}, Cause: event.AbnormalExit},
		ID:    id, Version: 1, State: event.Open, Severity: event.Warning, OpenedAt: start.Add(-age), CrashCount: 1,
	}
}

func ended(inc *event.Incident, how event.Resolution, after time.Duration) *event.Incident {
	end := *inc
	end.Version, end.State, end.Resolution, end.ResolvedAt = inc.Version+1, event.Resolved, how, inc.OpenedAt.Add(after)
	return &end
}

func (r *rig) publish(incidents ...*event.Incident) {
	r.t.Helper()
	for _, inc := range incidents {
		r.events++
		e := event.Event{ID: fmt.Sprint("e", r.events), Type: event.TypeOpened, Time: inc.OpenedAt, Incident: inc}
		if r.open.Store(inc.ID, true); inc.State == event.Resolved {
			e.Type, e.Time = event.TypeResolved, inc.ResolvedAt
			r.open.Delete(inc.ID)
		}
		msg, err := bus.EventMessage(e, 0)
		check(r.t, err)
		_, err = r.bus.JS.PublishMsg(r.t.Context(), msg)
		check(r.t, err)
	}
}

// list puts an incident in the bucket of open ones.
func (r *rig) list(inc *event.Incident) {
	r.t.Helper()
	r.open.Store(inc.ID, true)
	data, err := event.Event{ID: inc.ID, Type: event.TypeOpened, Time: inc.OpenedAt, Incident: inc}.MarshalJSON()
	check(r.t, err)
	bucket, err := r.bus.Incidents(r.t.Context())
	check(r.t, err)
	_, err = bucket.Put(r.t.Context(), bus.IncidentKey(0, inc.ID), data)
	check(r.t, err)
}

func (r *rig) stream(name string) jetstream.Stream {
	r.t.Helper()
	stream, err := r.bus.JS.Stream(r.t.Context(), name)
	check(r.t, err)
	return stream
}

// stored counts the summaries on the stream.
func (r *rig) stored() (count int) {
	r.t.Helper()
	info, err := r.stream(bus.HistoryStream).Info(r.t.Context(), jetstream.WithSubjectFilter(incidentPrefix+">"))
	check(r.t, err)
	for _, messages := range info.State.Subjects {
		count += int(messages)
	}
	return count
}

type replica struct {
	*Index
	t    testing.TB
	stop func()
}

// start runs a replica. One that is solo writes whoever else does, as one does that has missed the end of its lease.
func (r *rig) start(solo bool) *replica {
	r.t.Helper()
	_, err := r.bus.History(r.t.Context())
	check(r.t, err)
	log := slog.New(slog.DiscardHandler)
	x := NewIndex(r.bus, r.policy, func(context.Context) (map[string]bool, error) {
		open := map[string]bool{}
		for id := range r.open.Range {
			open[id.(string)] = true
		}
		return open, nil
	}, log)
	x.now = func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { x.Run(ctx, service.NewEnv(log).Health, solo) })
	stop := func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return &replica{x, r.t, stop}
}

func everything(by client.ReportBy) Query {
	return Query{
		Since: start.Add(-1000 * day), Until: start.Add(1000 * day), By: by, Limit: 1000,
		Workloads: func(client.WorkloadName) bool { return true }, Teams: func(string) bool { return true },
	}
}

// report waits for one that covers every event.
func (r *replica) report(q Query) (found client.Report) {
	r.t.Helper()
	eventually(r.t, "a whole report", func() bool {
		ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Second)
		defer cancel()
		var err error
		found, err = r.Report(ctx, q)
		return err == nil && !found.CatchingUp
	})
	return found
}

func (r *replica) total() client.ReportFigures { return r.report(everything(client.ByNamespace)).Total }

func counts(groups []client.ReportGroup) (all []string) {
	for _, g := range groups {
		all = append(all, fmt.Sprint(g.Name, " ", g.Incidents))
	}
	return all
}
