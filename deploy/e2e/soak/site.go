package soak

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

const (
	// retention stands in for the hours and days that streams, history and Kubernetes Events are kept.
	retention = 2 * time.Minute
	kibibyte  = 1 << 10
)

// site is the four services, on servers of their own.
type site struct {
	*harness.Install
	t        testing.TB
	kube     *harness.Kube
	services map[string]*harness.Program
}

var diagnosisRights = []rbacv1.PolicyRule{
	harness.Allow("list watch", "", "persistentvolumeclaims persistentvolumes resourcequotas serviceaccounts"),
	harness.Allow("list watch", "storage.k8s.io", "storageclasses"),
}

func startSite(t testing.TB) *site {
	t.Helper()
	s := &site{t: t, kube: harness.StartKube(t), services: map[string]*harness.Program{}}
	s.kube.Server.AddArgs("--event-ttl", retention.String())
	s.kube.Restart(t)
	// With a longer flapWindow, the lasting workloads would come to have recurring incidents, which never end.
	s.Install = harness.NewInstall(t, harness.Setup{Build: harness.Release, NATSNodes: 1, RecoverAfter: 10 * time.Second, Thresholds: "flapWindow: 5s"})
	s.AddPager("")
	s.AddChat()
	policy, err := os.ReadFile(s.Policy)
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(s.Policy, fmt.Appendf(policy, "history: {keep: %s}\n", retention), 0o600))
	s.StartServers()
	rights := slices.Concat(harness.WatcherRights, harness.WatcherClusterRights, harness.EmitterRights, diagnosisRights)
	login := s.kube.Namespace(t, "crashfeed").Account("crashfeed", harness.LeaseRights, rights)
	// On a busy machine, a watcher would lose the default Lease.
	s.Env = append(s.Env, "KUBECONFIG="+s.kube.Kubeconfig(t, login), "CRASHFEED_LEASE_DURATION=1m")
	for _, name := range []string{harness.Watcher, harness.Classifier, harness.Emitter, harness.API} {
		s.services[name] = s.Service(name)
		harness.StartReady(s.services[name])
	}
	harness.AwaitSynced(t, s.services[harness.API], 1)
	s.NATS.Await("the streams to take a shorter age", s.shortenStreams)
	return s
}

const bucketPrefix = "KV_"

// shortenStreams leaves the buckets as they are, and a stream with no maximum age, since the services must clear those themselves.
func (s *site) shortenStreams(ctx context.Context) (err error) {
	streams := s.NATS.JetStream.ListStreams(ctx)
	for stream := range streams.Info() {
		if config := stream.Config; config.MaxAge > 0 && !strings.HasPrefix(config.Name, bucketPrefix) {
			config.MaxAge, config.Duplicates = retention, min(config.Duplicates, retention)
			_, updateErr := s.NATS.JetStream.UpdateStream(ctx, config)
			err = errors.Join(err, updateErr)
		}
	}
	return errors.Join(err, streams.Err())
}

// told counts the events of a type that have reached the webhook.
func (s *site) told(kind event.Type) int {
	return len(slices.DeleteFunc(s.Webhook.Accepted(), func(d harness.Delivery) bool { return d.Event.Type != kind }))
}

func (s *site) sample() sample {
	s.t.Helper()
	values := sample{}
	for name, program := range s.services {
		heap := gauge{name: name + ": heap", unit: "KiB", slack: 384}
		program.Await("to show its metrics", func() error {
			bytes, heapErr := program.Metric("go_memstats_heap_alloc_bytes")
			goroutines, err := program.Metric("go_goroutines")
			values[heap], values[gauge{name: name + ": goroutines", slack: 2}] = bytes/kibibyte, goroutines
			return errors.Join(heapErr, err)
		})
	}
	s.Redis.Await("to show its keys", func() (err error) {
		values[gauge{name: "Redis", unit: "KiB", slack: 16}], err = s.redisKibibytes()
		return err
	})
	s.NATS.Await("the sizes of the streams", func(ctx context.Context) error {
		streams := s.NATS.JetStream.ListStreams(ctx)
		for stream := range streams.Info() {
			values[streamGauge(stream.Config.Name)] = float64(stream.State.Bytes) / kibibyte
		}
		return streams.Err()
	})
	return values
}

func streamGauge(name string) gauge {
	bucket, isBucket := strings.CutPrefix(name, bucketPrefix)
	if !isBucket {
		return gauge{name: "stream " + name, unit: "KiB", slack: 64}
	}
	return gauge{name: "bucket " + bucket, unit: "KiB", slack: 16}
}

// redisKibibytes adds up the keys, and so leaves out the clients' buffers.
func (s *site) redisKibibytes() (float64, error) {
	keys, err := s.Redis.Client.Keys(s.t.Context(), "*").Result()
	var total int64
	for _, key := range keys {
		// A key that has gone meanwhile counts as nothing.
		total += s.Redis.Client.MemoryUsage(s.t.Context(), key, 0).Val()
	}
	return float64(total) / kibibyte, err
}
