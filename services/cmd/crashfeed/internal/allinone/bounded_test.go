//go:build e2e && unix

package allinone

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
)

var churnPods = flag.Int("pods", 3000, "how many short-lived pods to churn")

const (
	// A wave lives for a minute, in namespaces of ten pods. In every crashEvery-th, three workloads crash.
	wavePods, namespacePods, crashEvery = 500, 10, 10
	historyEvents                       = 100

	// A sink remembers each incident for a day of the wall clock.
	bytesPerIncident = 1 << 10
	// Maps and buffers keep the size of their busiest moment.
	heapSlack      = 1 << 20
	goroutineSlack = 5
)

func TestChurnLeavesNothingBehind(t *testing.T) {
	c := startChurn(t)
	keys := c.awaitIdle()
	cold := measure()
	// The first pods fill the pools and open the connections.
	c.churn(2 * wavePods)
	c.settle(keys)
	base, incidentsBefore := measure(), c.crashed

	c.churn(*churnPods)
	busy, busyKeys := measure(), c.redisFields()
	c.settle(keys)
	incidents := c.crashed - incidentsBefore
	var end usage
	defer func() {
		t.Logf("%d pods, %d incidents: cold %v; base %v; busy %v; end %v", *churnPods, incidents, cold, base, busy, end)
		t.Logf("Redis: base and end %d keys, %d fields; busy %d keys, %d fields", len(keys), sum(keys), len(busyKeys), sum(busyKeys))
	}()
	servertest.Eventually(t, func() error {
		limit := usage{base.heap + heapSlack + uint64(incidents)*bytesPerIncident, base.goroutines + goroutineSlack}
		if end = measure(); end.heap > limit.heap || end.goroutines > limit.goroutines {
			return fmt.Errorf("%v, want at most %v", end, limit)
		}
		return nil
	})
	if sum(busyKeys) < sum(keys)+wavePods {
		t.Error("the churn did not reach Redis")
	}
	listed, err := c.Incidents(t.Context(), client.HistoryQuery{}, client.Page{Limit: 1})
	if must(t, err); listed.Total == 0 || listed.Total > historyEvents {
		t.Errorf("the api holds %d incidents, want 1 to %d", listed.Total, historyEvents)
	}
}

type usage struct {
	heap       uint64
	goroutines int
}

func (u usage) String() string { return fmt.Sprintf("%d KiB, %d goroutines", u.heap>>10, u.goroutines) }

func measure() usage {
	// The second collection empties the pools.
	goruntime.GC()
	goruntime.GC()
	var stats goruntime.MemStats
	goruntime.ReadMemStats(&stats)
	return usage{stats.HeapAlloc, goruntime.NumGoroutine()}
}

func sum(fields map[string]int64) (total int64) {
	for n := range maps.Values(fields) {
		total += n
	}
	return total
}

// churner plays a recording through a pipe as it writes it, so stream time stands wherever the script does.
type churner struct {
	*running
	*script
	redis *redis.Client
	// lasting is the owner that outlives its pods.
	lasting                   owner
	namespaces                int
	crashed                   int64
	crashes, opened, resolved atomic.Int64
}

func startChurn(t *testing.T) *churner {
	t.Helper()
	path := filepath.Join(t.TempDir(), "recording")
	must(t, syscall.Mkfifo(path, 0o600))
	c, redisAddress := &churner{}, servertest.Redis(t).Address
	c.redis = redis.NewClient(&redis.Options{Addr: redisAddress})
	t.Cleanup(func() { _ = c.redis.Close() })
	config := playing(t, path, func(e event.Event) int {
		if e.Type == event.TypeOpened {
			c.opened.Add(1)
		}
		if e.Type == event.TypeResolved {
			c.resolved.Add(1)
		}
		return http.StatusOK
	})
	config.OnEvent = func(e event.Event) error {
		if e.Crash != nil {
			c.crashes.Add(1)
		}
		return nil
	}
	// The servers are processes of their own, so the heap is the services' alone.
	config.NATS.URL, config.NATS.Partitions = "nats://"+servertest.NATS(t, `jetstream { store_dir: "$DIR", max_file_store: 4GB }`).Address, 16
	config.Redis.URL, config.API.HistoryEvents = "redis://"+redisAddress, historyEvents
	c.running = start(t, Run, config)

	// The player reads once to learn the length, and again to play.
	length, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	next := path + ".next"
	must(t, syscall.Mkfifo(next, 0o600))
	must(t, os.Rename(next, path))
	newScript(t, length).wait(365 * 24 * time.Hour)
	must(t, length.Close())
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	t.Cleanup(func() { _ = pipe.Close() })
	c.script = newScript(t, pipe)
	_, c.lasting = c.deployment("shop", "web", 1)
	c.pod("shop", "web-0", c.lasting)
	return c
}

// until moves stream time on while it waits.
func (c *churner) until(step time.Duration, check func() error) {
	c.t.Helper()
	servertest.Eventually(c.t, func() error {
		c.wait(step)
		return check()
	})
}

// awaitIdle returns Redis's fields once every partition has committed the first list.
func (c *churner) awaitIdle() map[string]int64 {
	c.until(time.Second, func() error {
		if _, err := c.get(c.t.Context(), "/readyz"); err != nil {
			return err
		}
		status, err := c.Status(c.t.Context())
		if err != nil || len(status.Sources) != 1 || !status.Sources[0].Synced {
			return errors.Join(err, fmt.Errorf("sources %v, want one that is synced", status.Sources))
		}
		for partition := range 16 {
			if c.redisFields()["crashfeed:{"+strconv.Itoa(partition)+"}:sources"] == 0 {
				return fmt.Errorf("partition %d has committed nothing", partition)
			}
		}
		pods, err := c.Pods(c.t.Context(), client.PodQuery{}, client.Page{})
		if err != nil || pods.Total != 1 {
			return errors.Join(err, fmt.Errorf("%d pods, want 1", pods.Total))
		}
		return nil
	})
	return c.redisFields()
}

func (c *churner) redisFields() map[string]int64 {
	ctx, fields := c.t.Context(), map[string]int64{}
	keys, err := c.redis.Keys(ctx, "*").Result()
	must(c.t, err)
	for _, key := range keys {
		// An incident's newest event stays for minutes of the wall clock after its end. The worker's own test sees it go.
		if strings.HasSuffix(key, ":newest") {
			continue
		}
		size := c.redis.HLen
		if strings.HasSuffix(key, ":index") {
			size = c.redis.ZCard
		}
		fields[key], err = size(ctx, key).Result()
		must(c.t, err)
	}
	return fields
}

func (c *churner) churn(pods int) {
	for range pods / wavePods {
		before := c.crashed
		c.wave()
		// One wave ahead at most, or the watcher's buffer would merge pods away.
		c.until(100*time.Millisecond, func() error {
			if got := c.crashes.Load(); got < before {
				return fmt.Errorf("%d crashes, want %d", got, before)
			}
			return nil
		})
	}
}

func (c *churner) wave() {
	var crashing []*corev1.Pod
	var all []runtime.Object
	for range wavePods / namespacePods {
		c.namespaces++
		ns := "ns-" + strconv.Itoa(c.namespaces)
		deployment, set := c.deployment(ns, ns+"-web", 4)
		job := &batchv1.Job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: c.meta(ns, ns+"-job", nil)}
		c.write(watch.Added, job)
		var pods []*corev1.Pod
		for i, of := range []owner{set, job, nil, set, set, set, job, nil, nil} {
			pods = append(pods, c.pod(ns, fmt.Sprintf("%s-pod-%d", ns, i), of))
		}
		pods = append(pods, c.pod("shop", ns+"-extra", c.lasting))
		if c.namespaces%crashEvery == 0 {
			crashing = append(crashing, pods[:3]...)
		}
		// One Event's pod never appears, and the others outlive what they are about.
		unseen := &corev1.Pod{TypeMeta: pods[0].TypeMeta, ObjectMeta: c.meta(ns, ns+"-unseen", nil)}
		warnings := []runtime.Object{c.warn(pods[3], "Unhealthy"), c.warn(unseen, "FailedMount")}
		for _, p := range pods {
			all = append(all, p)
		}
		all = append(append(all, set, deployment, job), warnings...)
	}
	c.wait(20 * time.Second)
	for _, p := range crashing {
		c.crash(p)
		all = append(all, c.warn(p, "BackOff"))
		c.crashed++
	}
	c.wait(40 * time.Second)
	for _, object := range all {
		c.write(watch.Deleted, object)
	}
}

// settle waits until the webhook has heard every incident end, and Redis holds the base and no more.
func (c *churner) settle(base map[string]int64) {
	c.t.Helper()
	c.until(time.Minute, func() error {
		if crashes, opened, resolved := c.crashes.Load(), c.opened.Load(), c.resolved.Load(); crashes != c.crashed || opened != c.crashed || resolved != c.crashed {
			return fmt.Errorf("%d crashes, %d opened and %d resolved, want %d of each", crashes, opened, resolved, c.crashed)
		}
		if diff := cmp.Diff(base, c.redisFields()); diff != "" {
			return fmt.Errorf("fields in Redis (-base +now):\n%s", diff)
		}
		return nil
	})
}
