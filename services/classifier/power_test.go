package classifier_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/store"
	"github.com/crashfeed/crashfeed/services/internal/store/storetest"
)

const incidentsStream = "KV_" + bus.IncidentsBucket

func (r *rig) awaitNATS() {
	r.eventually("NATS is back", func() bool {
		_, err := r.bus.JS.AccountInfo(r.t.Context())
		return err == nil
	})
}

// told lists the stream's incident events as "workload kind".
func (r *rig) told() (told []string) {
	for _, e := range r.published() {
		if e.Incident != nil {
			told = append(told, e.Incident.Workload.Name+" "+e.Type.Kind())
		}
	}
	return told
}

func (r *rig) wantTold(want ...string) {
	r.t.Helper()
	if got := slices.Sorted(slices.Values(r.told())); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Errorf("told %q, want %q", got, want)
	}
}

// Each stream and the store reach the disk by themselves, so a power cut can set back any of them.
func TestWhatAPowerCutTakesIsToldOnce(t *testing.T) {
	t.Parallel()
	streams := []string{bus.EventsStream, incidentsStream, bus.SnapshotsStream}
	for _, memoryIs := range []string{"running", "kept", "older", "empty"} {
		for chosen := range 1 << len(streams) {
			lost := slices.DeleteFunc(slices.Clone(streams), func(name string) bool { return chosen>>slices.Index(streams, name)&1 == 0 })
			t.Run(fmt.Sprint("store ", memoryIs, ", lost ", lost), func(t *testing.T) {
				r, older, memory := newRig(t), storetest.New(t), storetest.New(t)
				r.Workload("Deployment", "steady", 1).Pod("steady-a").Start().Crash()
				healing := r.Workload("Deployment", "healed", 1).Pod("healed-a").Start().Crash()
				r.Wait(20 * time.Second)
				for _, each := range []store.Store{older, memory} {
					_, stop := r.start(each)
					r.List()
					r.settle(each)
					stop()
				}
				cutPower := r.server.Checkpoint(lost...)
				r.awaitNATS()

				_, stop := r.start(memory)
				healing.Start()
				r.Wait(150 * time.Second)
				r.Workload("Deployment", "new", 1).Pod("new-a").Start().Crash()
				r.Wait(20 * time.Second)
				r.settle(memory)
				want := []string{"steady opened", "healed opened", "healed resolved", "new opened"}
				r.wantTold(want...)

				if memoryIs != "running" {
					stop()
				}
				cutPower()
				r.awaitNATS()
				switch memoryIs {
				case "older":
					memory = older
				case "empty":
					memory = storetest.New(t)
				}
				if memoryIs != "running" {
					r.start(memory)
				}
				r.Restart()
				r.Wait(150 * time.Second)
				r.settle(memory)
				r.wantTold(want...)
				r.eventually("the bucket lists the two that are open", func() bool { return len(r.openIncidents()) == 2 })
			})
		}
	}
}

func TestEventsThatExpiredAreNotPublishedAgain(t *testing.T) {
	for limit, expire := range map[string]func(*rig){
		"age": func(r *rig) {
			r.configure(bus.EventsStream, func(c *jetstream.StreamConfig) { c.MaxAge = 100 * time.Millisecond })
			r.eventually("the events have expired", func() bool { return r.stream(bus.EventsStream).CachedInfo().State.Msgs == 0 })
		},
		"size": func(r *rig) {
			r.configure(bus.EventsStream, func(c *jetstream.StreamConfig) { c.MaxBytes = 64 << 10 })
			for range 70 {
				_, err := r.bus.JS.Publish(r.t.Context(), "crashfeed.events.prod.other.crash.1", make([]byte, 1<<10))
				r.check(err)
			}
		},
	} {
		t.Run(limit, func(t *testing.T) {
			r, memory := newRig(t), storetest.New(t)
			r.beginning()
			_, stop := r.start(memory)
			r.settle(memory)
			stop()
			expire(r)
			before := r.stream(bus.EventsStream).CachedInfo().State.LastSeq
			for _, each := range []store.Store{memory, storetest.New(t)} {
				r.check(r.stream(bus.SnapshotsStream).Purge(t.Context()))
				_, stop = r.start(each)
				r.Wait(5 * time.Second)
				r.settle(each)
				stop()
			}
			if after := r.stream(bus.EventsStream).CachedInfo().State.LastSeq; after != before {
				t.Errorf("%d events were published again", after-before)
			}
		})
	}
}
