//go:build e2e

package classifier_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/classifier/internal/worker"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// BenchmarkRebuild reports the peak resident memory of a classifier that finds Redis empty and a week of 300,000 events in NATS.
// Run it with -benchtime 1x.
func BenchmarkRebuild(b *testing.B) {
	for _, workloads := range []int{2000, 100_000} {
		b.Run(fmt.Sprint(workloads, " workloads"), func(b *testing.B) {
			check := func(err error) {
				b.Helper()
				if err != nil {
					b.Fatal(err)
				}
			}
			env := service.NewEnv(slog.New(slog.DiscardHandler))
			server := servertest.NATS(b, `jetstream { store_dir: "$DIR" }`)
			var err error
			env.Bus, err = bus.Connect(b.Context(), bus.Config{URL: server.Address, EventsMaxBytes: 1 << 30}, bus.Options{})
			check(err)
			defer env.Bus.Close()
			check(env.Bus.Ensure(b.Context()))
			check(publishWeek(b.Context(), env.Bus, 100_000, workloads))
			memory, err := store.OpenRedis(store.RedisConfig{URL: "redis://" + servertest.Redis(b).Address}, env.Log)
			check(err)
			defer func() { _ = memory.Close() }()

			debug.FreeOSMemory()
			check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // The peak starts again from here.
			b.ResetTimer()
			ctx, stop := context.WithCancel(b.Context())
			var running sync.WaitGroup
			defer running.Wait()
			defer stop()
			running.Go(func() { service.SpareMemory(ctx, service.Roomy) })
			running.Go(func() { _ = classifier.Run(ctx, env, memory) })
			for partition := 0; partition < env.Bus.Partitions; time.Sleep(20 * time.Millisecond) {
				head, err := memory.Head(ctx, partition)
				check(errors.Join(err, env.Health.Alive()))
				if head.Checkpoint.Sequence > 0 {
					partition++
				}
			}
			status, err := os.ReadFile("/proc/self/status")
			check(err)
			var kibibytes float64
			_, peak, _ := strings.Cut(string(status), "VmHWM:")
			_, err = fmt.Sscan(peak, &kibibytes)
			check(err)
			b.ReportMetric(kibibytes/1024, "peak-MiB")
		})
	}
}

// publishWeek publishes a crash, an opening and a resolve for each incident, and then a tick on each partition.
func publishWeek(ctx context.Context, b *bus.Bus, incidents, workloads int) error {
	s := story.New()
	s.Workload("Deployment", "web", 1).Pod("web-a").Start().Crash().Start()
	s.Wait(5 * time.Minute)
	var pattern []event.Event
	err := classifier.Replay(policy.Default(), func(step func(*snapshot.Snapshot) error) (err error) {
		for _, snap := range s.Snapshots {
			err = errors.Join(err, step(snap))
		}
		return err
	}, func(e event.Event) error { pattern = append(pattern, e); return nil })
	if err != nil {
		return err
	}
	const week = 7 * 24 * time.Hour
	serials := make([]int, b.Partitions)
	for i := range incidents {
		at, id, name := time.Now().Add(-week+week/time.Duration(incidents)*time.Duration(i)), fmt.Sprintf("%020d", i), fmt.Sprint("web-", i%workloads)
		partition := i % workloads % b.Partitions
		for n, e := range pattern {
			if e.ID, e.Time = fmt.Sprint(id, "-", n), at; e.Crash != nil {
				e.Crash.Workload.Name, e.Crash.IncidentID, e.Crash.PodUID, e.Crash.FinishedAt = name, id, "pod-"+id, at
			} else if e.Incident.Workload.Name, e.Incident.ID, e.Incident.OpenedAt = name, id, at; e.Type == event.TypeResolved {
				e.Incident.ResolvedAt = at
			}
			msg, err := bus.EventMessage(e, partition)
			if err != nil {
				return err
			}
			serials[partition]++
			msg.Header.Set("Crashfeed-Origin", fmt.Sprintf("1 %d 0 0", serials[partition]))
			if _, err := b.JS.PublishMsgAsync(msg, jetstream.WithStallWait(time.Minute)); err != nil {
				return err
			}
		}
	}
	<-b.JS.PublishAsyncComplete()
	for partition := range b.Partitions {
		err = errors.Join(err, worker.Publish(ctx, b, partition, s.Snapshots[len(s.Snapshots)-1]))
	}
	return err
}
