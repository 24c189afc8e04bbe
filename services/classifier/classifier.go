// Package classifier turns snapshots into crash and incident events, each exactly once.
package classifier

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/worker"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/share"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// Run works this replica's share of the partitions until ctx ends. Replicas can share only a store in Redis.
func Run(ctx context.Context, env service.Env, memory store.Writer) error {
	leases := share.Solo(env.Log)
	if redis, ok := memory.(*store.Redis); ok {
		task := env.Health.Task(client.Classifier, "leases")
		defer task.End()
		leases = share.OnRedis(store.Scripts{Client: redis.Client()}, "classifier", env.Log).Reporting(task)
	}
	shared := &worker.Shared{
		Bus: env.Bus, Store: memory, Policy: env.Policy, Log: env.Log, Health: env.Health,
		Metrics: worker.NewMetrics(env.Metrics), Stream: &worker.StreamWatch{}, Step: (*engine.Engine).Step,
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { shared.Stream.Run(ctx, env.Bus) })

	status := &partitionStatus{problems: map[int]error{}}
	env.Health.Check("classifier", status.ready)
	units := make([]string, env.Bus.Partitions)
	for partition := range units {
		units[partition] = strconv.Itoa(partition)
	}
	share.Run(ctx, leases, units, func(ctx context.Context, unit string) {
		partition := slices.Index(units, unit)
		shared.Metrics.Owned.Inc()
		defer shared.Metrics.Owned.Dec()
		status.set(partition, errors.New("loading"))
		defer status.set(partition, nil)
		worker.Work(ctx, shared, partition, func(err error) { status.set(partition, err) })
	})
	return nil
}

// partitionStatus holds why each owned partition is not being consumed. A replica that owns none is ready.
type partitionStatus struct {
	mu       sync.Mutex
	problems map[int]error
}

func (s *partitionStatus) set(partition int, problem error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.problems[partition] = problem; problem == nil {
		delete(s.problems, partition)
	}
}

func (s *partitionStatus) ready() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.problems) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(s.problems)))
	return fmt.Errorf("partition %d: %w", first, s.problems[first])
}
