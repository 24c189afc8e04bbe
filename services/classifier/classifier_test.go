package classifier_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/classifier/internal/worker"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store"
	"github.com/crashfeed/crashfeed/services/internal/store/storetest"
)

// rig is one partition on a real embedded NATS, fed from a story.
type rig struct {
	*story.Story
	t      *testing.T
	server *bustest.Server
	bus    *bus.Bus
	policy *policy.Policy
	sent   int
	// ahead is how far the clock that judges stuck tasks has been put forward.
	ahead atomic.Int64
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{Story: story.New(), t: t, server: bustest.Start(t), policy: policy.Default()}
	r.bus = r.server.Connect(1)
	// With the stream's dedup all but off, any repeat by the classifier shows.
	r.configure(bus.EventsStream, func(c *jetstream.StreamConfig) { c.Duplicates = 100 * time.Millisecond })
	return r
}

func (r *rig) configure(stream string, change func(*jetstream.StreamConfig)) {
	config := r.stream(stream).CachedInfo().Config
	change(&config)
	_, err := r.bus.JS.UpdateStream(r.t.Context(), config)
	r.check(err)
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) stream(name string) jetstream.Stream {
	stream, err := r.bus.JS.Stream(r.t.Context(), name)
	r.check(err)
	return stream
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("gave up waiting until ", what)
		}
	}
}

func (r *rig) start(memory store.Writer) (env service.Env, stop func()) {
	env = service.NewEnv(slog.New(slog.DiscardHandler))
	env.Bus, env.Policy = r.bus, policy.Fixed(r.policy)
	env.Health.Clock = func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := classifier.Run(ctx, env, memory); err != nil {
			r.t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return env, stop
}

// send publishes what the story has told since the last call.
func (r *rig) send() {
	for ; r.sent < len(r.Snapshots); r.sent++ {
		r.check(worker.Publish(r.t.Context(), r.bus, 0, r.Snapshots[r.sent]))
	}
}

// settle sends, and waits until the store has come to the end of the stream with nothing left to publish.
func (r *rig) settle(memory store.Writer) {
	r.t.Helper()
	r.send()
	r.eventually("the classifier has caught up", func() bool {
		info := r.stream(bus.SnapshotsStream).CachedInfo()
		head, err := memory.Head(r.t.Context(), 0)
		return err == nil && head.Checkpoint.Stream == info.Created.UnixNano() && head.Checkpoint.Sequence == info.State.LastSeq && len(head.Outbox) == 0
	})
}

func (r *rig) published() (events []event.Event) {
	stream := r.stream(bus.EventsStream)
	for sequence := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(r.t.Context(), sequence+1)
		r.check(err)
		var e event.Event
		if json.Unmarshal(msg.Data, &e) == nil {
			events = append(events, e)
		}
	}
	return events
}

// wantUndisturbed checks that the stream holds just what an engine with no servers to fail would have said.
func (r *rig) wantUndisturbed() {
	r.t.Helper()
	type said struct {
		ID            string
		Type          event.Type
		Count, Missed int
	}
	brief := func(e event.Event) said {
		if e.Crash != nil {
			return said{e.ID, e.Type, e.Crash.InstanceCount, e.Crash.MissedRestarts}
		}
		return said{e.ID, e.Type, e.Incident.CrashCount, 0}
	}
	var want, got []said
	r.check(classifier.Replay(r.policy, func(step func(*snapshot.Snapshot) error) error {
		for _, s := range r.Snapshots {
			r.check(step(s))
		}
		return nil
	}, func(e event.Event) error { want = append(want, brief(e)); return nil }))
	for _, e := range r.published() {
		got = append(got, brief(e))
	}
	if diff := cmp.Diff(want, got); diff != "" || len(want) == 0 {
		r.t.Errorf("published events (-want +got):\n%s", diff)
	}
}

func (r *rig) openIncidents() []string {
	bucket, err := r.bus.Incidents(r.t.Context())
	r.check(err)
	keys, err := bucket.Keys(r.t.Context())
	if !errors.Is(err, jetstream.ErrNoKeysFound) {
		r.check(err)
	}
	return keys
}

// beginning leaves one incident resolved and one open.
func (r *rig) beginning() *story.Pod {
	r.Workload("Deployment", "healed", 1).Pod("healed-a").Start().Crash().Start()
	p := r.Workload("Deployment", "web", 1).Pod("web-a").Start().Crash().Start().Crash()
	r.Wait(150 * time.Second)
	return p
}

// ending answers a resync, and has the open incident crash again and recover.
func (r *rig) ending(p *story.Pod) {
	r.List()
	p.Start().Crash().Start()
	r.Wait(150 * time.Second)
}

func TestRestartRepeatsNothing(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	p := r.beginning()
	_, stop := r.start(memory)
	r.settle(memory)
	stop()
	if open := r.openIncidents(); len(open) != 1 {
		t.Errorf("open incidents in the bucket: %v, want one", open)
	}
	r.ending(p)
	r.start(memory)
	r.settle(memory)
	r.wantUndisturbed()
	if open := r.openIncidents(); len(open) != 0 {
		t.Errorf("open incidents in the bucket: %v, want none", open)
	}
}

// flaky loses the replies of commits that carry events, and fails every other clearing of the outbox.
type flaky struct {
	store.Writer
	commits, clears atomic.Int64
}

var errLost = errors.New("connection lost")

func (f *flaky) Commit(ctx context.Context, partition int, batch store.Batch) error {
	turn := int64(0)
	if len(batch.Head.Outbox) > 0 {
		turn = f.commits.Add(1)
	}
	if turn%3 == 1 {
		return errLost
	}
	if err := f.Writer.Commit(ctx, partition, batch); err != nil || turn%3 != 2 {
		return err
	}
	return errLost
}

func (f *flaky) ClearOutbox(ctx context.Context, partition int, at store.Checkpoint) error {
	if f.clears.Add(1)%3 != 0 {
		return errLost
	}
	return f.Writer.ClearOutbox(ctx, partition, at)
}

func TestCommitsOfUnknownOutcomeLoseAndRepeatNothing(t *testing.T) {
	r, memory := newRig(t), &flaky{Writer: storetest.New(t)}
	p := r.beginning()
	r.start(memory)
	r.settle(memory)
	r.ending(p)
	r.settle(memory)
	r.wantUndisturbed()
}

func TestTwoWorkersOnOnePartitionAgree(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	config := r.stream(bus.EventsStream).CachedInfo().Config
	config.Duplicates = bus.DedupWindow // Both may publish one outbox.
	_, err := r.bus.JS.UpdateStream(t.Context(), config)
	r.check(err)
	r.start(memory)
	r.start(memory)
	p := r.beginning()
	r.settle(memory)
	r.ending(p)
	r.settle(memory)
	r.wantUndisturbed()
}

func TestLostMemoryIsRebuiltFromNATS(t *testing.T) {
	spoil := func(key string, value []byte) func(*rig, store.Store) store.Store {
		return func(r *rig, current store.Store) store.Store {
			head, err := current.Head(r.t.Context(), 0)
			r.check(err)
			r.check(current.Commit(r.t.Context(), 0, store.Batch{
				Expect: head.Checkpoint, Head: store.Head{Checkpoint: store.Checkpoint{Stream: head.Checkpoint.Stream, Sequence: head.Checkpoint.Sequence, Commit: 1}},
				Writes: []store.Write{{Table: store.Engine, Key: key, Value: value}},
			}))
			return current
		}
	}
	losses := map[string]func(*rig, store.Store) store.Store{
		"emptied":        func(r *rig, _ store.Store) store.Store { return storetest.New(r.t) },
		"older":          nil,
		"damaged":        spoil("p/prod/x", []byte{1, '{'}),
		"partly evicted": spoil("s/prod/all", nil),
	}
	for loss, lose := range losses {
		for _, snapshots := range []string{"kept", "expired"} {
			t.Run(loss+", snapshots "+snapshots, func(t *testing.T) {
				r, older, memory := newRig(t), store.Store(storetest.New(t)), storetest.New(t)
				r.Wait(10 * time.Second)
				_, stop := r.start(older)
				r.settle(older)
				stop()
				p := r.beginning()
				_, stop = r.start(memory)
				r.settle(memory)
				stop()

				if snapshots == "expired" {
					r.check(r.stream(bus.SnapshotsStream).Purge(t.Context()))
				}
				if lose != nil {
					older = lose(r, memory)
				}
				r.start(older)
				r.ending(p)
				r.settle(older)
				r.wantUndisturbed()
			})
		}
	}
}

func TestANewerStoreIsRefusedUntouched(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	saved := store.Head{Checkpoint: store.Checkpoint{Commit: 7}}
	r.check(memory.Commit(t.Context(), 0, store.Batch{Head: saved, Writes: []store.Write{{Table: store.Engine, Key: "s/prod/all", Value: []byte{0xff}}}}))
	r.send()
	env, stop := r.start(memory)
	r.eventually("readiness names the format", func() bool {
		err := env.Health.Ready()
		return err != nil && strings.Contains(err.Error(), "a later release wrote this store")
	})
	stop()
	if head, _ := memory.Head(t.Context(), 0); head.Checkpoint != saved.Checkpoint {
		t.Errorf("checkpoint is %v, want it untouched", head.Checkpoint)
	}
}

func TestADeletedStreamIsMadeAnewAndAListRequested(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	var asked atomic.Bool
	unsubscribe, err := r.bus.SubscribeResync("prod", func(request bus.Resync) { asked.Store(request == bus.Resync{Source: "all"}) })
	r.check(err)
	defer unsubscribe()
	p := r.beginning()
	r.start(memory)
	r.settle(memory)

	r.check(r.bus.JS.DeleteStream(t.Context(), bus.SnapshotsStream))
	r.eventually("the stream is back", func() bool {
		_, err := r.bus.JS.Stream(t.Context(), bus.SnapshotsStream)
		return err == nil
	})
	r.Lose()
	r.Wait(5 * time.Second)
	r.send()
	r.eventually("a list is requested", asked.Load)
	r.ending(p)
	r.settle(memory)
	r.wantUndisturbed()
}

func TestGarbageIsSetAsideAndTheStreamGoesOn(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	p := r.beginning()
	r.send()
	garbage := []string{"", "\xff\x00", "\xc1\x63", "\xc1\x01\x00", "null"}
	for _, data := range garbage {
		_, err := r.bus.JS.Publish(t.Context(), bus.SnapshotSubject(0), []byte(data))
		r.check(err)
	}
	_, stop := r.start(memory)
	r.settle(memory)
	stop()
	if kept := r.stream("SET_ASIDE").CachedInfo().State.Msgs; kept != uint64(len(garbage)) {
		t.Errorf("%d messages were set aside, want %d", kept, len(garbage))
	}

	// Nor does a stranger's message at the end of the events hide how far we had come.
	_, err := r.bus.JS.Publish(t.Context(), "crashfeed.events.prod.shop.crash.0", []byte("hello"))
	r.check(err)
	emptied := storetest.New(t)
	r.start(emptied)
	r.ending(p)
	r.settle(emptied)
	r.wantUndisturbed()
}

func TestASilentSourceIsReportedOnceAndCanBeForgotten(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	r.policy.Thresholds.BlindAfter = 300 * time.Millisecond
	r.start(memory)
	r.settle(memory)
	r.eventually("MonitorBlind opens", func() bool { return len(r.published()) > 0 })
	r.check(classifier.Forget(t.Context(), r.bus, "prod", ""))
	r.settle(memory)

	var got []string
	for _, e := range r.published() {
		got = append(got, e.Type.Kind()+" "+string(e.Incident.Cause)+" "+string(e.Incident.Resolution))
	}
	if want := []string{"opened MonitorBlind ", "resolved MonitorBlind deleted"}; !slices.Equal(got, want) {
		t.Errorf("events: %q, want %q", got, want)
	}
	r.check(memory.Scan(t.Context(), 0, store.Sources, func(key string, _ []byte) error { return errors.New("source left: " + key) }))
}

// unanswered loses the first request for a stream, as NATS does during an election.
type unanswered struct {
	jetstream.JetStream
	void jetstream.JetStream
	lost atomic.Bool
}

func (u *unanswered) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	if name == bus.EventsStream && !u.lost.Swap(true) {
		return u.void.Stream(ctx, name)
	}
	return u.JetStream.Stream(ctx, name)
}

func TestLostRequestDoesNotStallThePartition(t *testing.T) {
	r := newRig(t)
	_, err := r.bus.Conn.SubscribeSync("void.>")
	r.check(err)
	void, err := jetstream.NewWithAPIPrefix(r.bus.Conn, "void", jetstream.WithDefaultTimeout(10*time.Millisecond))
	r.check(err)
	r.bus.JS = &unanswered{JetStream: r.bus.JS, void: void}
	memory := storetest.New(t)
	r.start(memory)
	r.beginning()
	r.settle(memory)
	r.wantUndisturbed()
}

// An engine that starts from a later list makes other events of it than the one that knew the past.
func TestARebuildFromPartOfTheSnapshotsOpensNothingTwice(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	p := r.beginning()
	_, stop := r.start(memory)
	r.settle(memory)
	r.check(r.stream(bus.SnapshotsStream).Purge(t.Context()))
	p.Start().Crash()
	r.sent = len(r.Snapshots) // Only the list shows this crash.
	r.List()
	r.settle(memory)
	stop()

	emptied := storetest.New(t)
	r.start(emptied)
	r.ending(p)
	r.settle(emptied)
	r.wantUndisturbed()
}

// The old snapshots start with a list that lacks the failing workload, which must not be taken for deleted.
func TestARestoreOfNATSRepeatsNothing(t *testing.T) {
	for name, snapshotsFirst := range map[string]bool{"backed up at rest": false, "snapshots backed up before the last events": true} {
		t.Run(name, func(t *testing.T) {
			r, memory := newRig(t), storetest.New(t)
			p := r.beginning()
			_, stop := r.start(memory)
			r.settle(memory)
			restore := bustest.BackUp(t, r.bus, bus.SnapshotsStream)
			if snapshotsFirst {
				r.Wait(time.Minute)
				p.Start().Crash()
				r.settle(memory)
			}
			stop()
			restore()

			emptied := storetest.New(t)
			r.Restart()
			p.Start().Crash().Start()
			r.Wait(150 * time.Second)
			r.send()
			r.start(emptied)
			r.settle(emptied)
			r.wantUndisturbed()
		})
	}
}

func TestTheListOfOpenIncidentsSaysHowTheyStand(t *testing.T) {
	r, memory := newRig(t), storetest.New(t)
	p := r.Workload("Deployment", "web", 1).Pod("web-a").Start().Crash()
	r.Wait(10 * time.Second)
	p.Start().Crash().Start()
	r.start(memory)
	r.settle(memory)
	bucket, err := r.bus.Incidents(t.Context())
	r.check(err)
	r.eventually("the list shows it recovering", func() bool {
		var listed event.Event
		entry, err := bucket.Get(t.Context(), r.openIncidents()[0])
		r.check(err)
		r.check(json.Unmarshal(entry.Value(), &listed))
		in := listed.Incident
		return in.Version == 1 && in.CrashCount == 2 && in.Pods.Ready == 1 && !in.RecoveringSince.IsZero()
	})
	r.wantUndisturbed()
}
