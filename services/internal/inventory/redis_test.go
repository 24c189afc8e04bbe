//go:build e2e

package inventory_test

import (
	"log/slog"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

func onRedis(t testing.TB) *store.Redis {
	s, err := store.OpenRedis(store.RedisConfig{URL: "redis://" + servertest.Redis(t).Address}, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func TestPagesAgreeOnRedis(t *testing.T) { checkPages(t, onRedis(t)) }

// The pods take several scans of their hash, which is rewritten meanwhile.
func TestAnInterruptedUpgradeOnRedis(t *testing.T) { checkInterruptedUpgrade(t, onRedis(t), 2500) }

func BenchmarkPageOf150000Pods(b *testing.B) {
	const pods, batch = 150_000, 5000
	s := onRedis(b)
	figure := func(section, name string) float64 {
		info := redis.NewInfoCmd(b.Context(), "INFO")
		must(b, s.Client().Process(b.Context(), info))
		value, err := strconv.ParseFloat(info.Item(section, name), 64)
		must(b, err)
		return value
	}
	load := func(count int) (redisMicros float64) {
		before := figure("CPU", "used_cpu_user")
		for first := 0; first < count; first += batch {
			some := make([]client.Pod, batch)
			for i := range some {
				some[i] = item(first + i)
			}
			add(b, s, some...)
		}
		return (figure("CPU", "used_cpu_user") - before) * 1e6 / float64(count)
	}
	created, updated := load(pods), load(pods/5)
	bytes := figure("Memory", "used_memory") / pods

	for _, test := range []struct {
		name  string
		query inventory.Query
	}{
		{"all", inventory.Query{}},
		{"second page", inventory.Query{Continue: list(b, s, inventory.Query{}).Continue}},
		{"most restarts", inventory.Query{Sort: "-restarts"}},
		{"label", inventory.Query{LabelSelector: "tier=web"}},
		{"namespace and status", inventory.Query{Namespaces: []string{"team-7"}, Status: "Running"}},
		{"workload", inventory.Query{Workload: selector.Stored("service-1234")}},
		{"two broad filters", inventory.Query{LabelSelector: "tier=web", Status: "Running"}},
	} {
		b.Run(test.name, func(b *testing.B) {
			var r *countingReader
			for b.Loop() {
				r = &countingReader{Reader: s}
				page := list(b, r, test.query)
				same(b, "length", min(100, max(page.Total, 1)), len(page.Items))
			}
			b.ReportMetric(float64(r.records), "records")
			b.ReportMetric(float64(r.entries), "entries")
			b.ReportMetric(bytes, "redis-bytes/pod")
			b.ReportMetric(created, "redis-µs/new-pod")
			b.ReportMetric(updated, "redis-µs/update")
		})
	}
}
