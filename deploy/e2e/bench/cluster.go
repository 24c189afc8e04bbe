package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// kubelets is how many requests are in flight while the cluster is seeded, and in a storm.
const kubelets = 16

// cluster is a real API server that holds a shape. A crash strikes the first pod of a workload.
type cluster struct {
	shape
	t          testing.TB
	kube       *harness.Kube
	kubeconfig string
}

func seedCluster(t testing.TB, of shape) *cluster {
	t.Helper()
	c := &cluster{shape: of, t: t, kube: harness.StartKube(t)}
	c.kubeconfig = c.kube.Kubeconfig(t, c.kube.Admin("default"))
	c.inParallel(c.namespaces, func(n int) error { return c.create("/api/v1", "namespaces", c.namespace(n)) })
	c.inParallel(c.nodes(), func(n int) error { return c.create("/api/v1", "nodes", c.node(n)) })
	harness.Must(t, c.create("/apis/storage.k8s.io/v1", "storageclasses", c.class()))
	c.inParallel(c.workloads(), c.createWorkload)
	return c
}

func (c *cluster) inParallel(count int, do func(int) error) {
	c.t.Helper()
	var group errgroup.Group
	group.SetLimit(kubelets)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	harness.Must(c.t, group.Wait())
}

func (c *cluster) createWorkload(w int) error {
	deployment := c.deployment(w)
	err := errors.Join(
		c.create("/api/v1", "configmaps", c.configMap(w)), c.create("/api/v1", "services", c.service(w)),
		c.create("/api/v1", "persistentvolumes", c.volume(w)), c.create("/api/v1", "persistentvolumeclaims", c.claim(w)),
		c.create("/apis/apps/v1", "deployments", deployment))
	if err != nil {
		return err
	}
	set := c.replicaSet(deployment, w)
	err = c.create("/apis/apps/v1", "replicasets", set)
	for p := w * c.perWorkload; p < (w+1)*c.perWorkload && err == nil; p++ {
		err = c.create("/api/v1", "pods", c.pod(set, p, healthy))
	}
	return err
}

var withStatus = []string{"deployments", "replicasets", "pods", "persistentvolumes", "persistentvolumeclaims"}

// create gives the object the UID that the server chose, and then writes its status, which a creation leaves out.
func (c *cluster) create(group, resource string, o object) error {
	if o.GetNamespace() != "" {
		group = path.Join(group, "namespaces", o.GetNamespace())
	}
	send := func(request *rest.Request, accept string) ([]byte, error) {
		return request.SetHeader("Content-Type", runtime.ContentTypeProtobuf).SetHeader("Accept", accept).Body(encodeObject(o)).DoRaw(c.t.Context())
	}
	o.SetUID("")
	answer, err := send(c.kube.Client.Post().AbsPath(group, resource), "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
	var stored struct{ Metadata struct{ UID types.UID } }
	if err == nil {
		err = json.Unmarshal(answer, &stored)
	}
	if o.SetUID(stored.Metadata.UID); err == nil && slices.Contains(withStatus, resource) {
		answer, err = send(c.kube.Client.Put().AbsPath(group, resource, o.GetName(), "status"), runtime.ContentTypeProtobuf)
	}
	if err != nil {
		return fmt.Errorf("create %s %s: %w: %q", resource, o.GetName(), err, answer)
	}
	return nil
}

// set patches the status of a workload's first pod, and notes the moment before.
func (c *cluster) set(w int, f form, sent *sightings) error {
	return c.setPod(w*c.perWorkload, f, sent)
}

func (c *cluster) setPod(p int, f form, sent *sightings) error {
	w := p / c.perWorkload
	patch, err := json.Marshal(map[string]corev1.PodStatus{"status": c.status(p, f)})
	if err != nil {
		return err
	}
	request := c.kube.Client.Patch(types.MergePatchType).AbsPath("/api/v1/namespaces", c.namespaceOf(w), "pods", c.podName(p), "status").Body(patch)
	sent.note(w)
	return request.Do(c.t.Context()).Error()
}

// setAtOnce changes the first so many workloads as fast as the server takes it.
func (c *cluster) setAtOnce(count int, f form) *sightings {
	c.t.Helper()
	sent := new(sightings)
	c.inParallel(count, func(w int) error { return c.set(w, f, sent) })
	return sent
}

func (c *cluster) setInTurn(count int, every time.Duration, f form) *sightings {
	c.t.Helper()
	sent, turn := new(sightings), time.NewTicker(every)
	defer turn.Stop()
	var group errgroup.Group
	for w := range count {
		<-turn.C
		group.Go(func() error { return c.set(w, f, sent) })
	}
	harness.Must(c.t, group.Wait())
	return sent
}

// watchBare is the baseline: a JSON watch of all pods on a connection of its own, which only looks for the name.
func (c *cluster) watchBare() (seen *sightings, stop func()) {
	c.t.Helper()
	config := rest.CopyConfig(c.kube.Config)
	config.NextProtos = []string{"http/1.1"}
	client, err := rest.HTTPClientFor(config)
	harness.Must(c.t, err)
	ctx, stop := context.WithCancel(c.t.Context())
	url := config.Host + "/api/v1/pods?watch=true&resourceVersion=" + c.kube.PodsVersion(c.t)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	harness.Must(c.t, err)
	response, err := client.Do(request)
	harness.Must(c.t, err)
	seen = new(sightings)
	go func() {
		defer response.Body.Close()
		for changes := bufio.NewScanner(response.Body); changes.Scan(); {
			seen.noteText(changes.Text())
		}
	}()
	return seen, stop
}

// serveLogs gives every node the address of a kubelet that answers each request for a log with that text.
func (c *cluster) serveLogs(text string) {
	c.t.Helper()
	kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }))
	c.t.Cleanup(kubelet.Close)
	addr := kubelet.Listener.Addr().(*net.TCPAddr)
	patch := fmt.Appendf(nil, `{"status": {"addresses": [{"type": "InternalIP", "address": %q}], "daemonEndpoints": {"kubeletEndpoint": {"Port": %d}}}}`,
		addr.IP, addr.Port)
	c.inParallel(c.nodes(), func(n int) error {
		return c.kube.Client.Patch(types.MergePatchType).AbsPath("/api/v1/nodes", nodeName(n), "status").Body(patch).Do(c.t.Context()).Error()
	})
}

// startRun starts crashfeed run as a user would, with a webhook and the variables in env, and waits until it is at rest.
// Only a report with all of the words counts.
func startRun(t testing.TB, env []string, words ...string) (run *harness.Program, reports *sightings) {
	t.Helper()
	reports = new(sightings)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		text := string(body)
		if err == nil && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
			reports.noteText(text)
		}
	}))
	t.Cleanup(webhook.Close)
	run = installed.Program(t, "crashfeed", []string{"run", "--data-dir", harness.DataDir(t)},
		append([]string{"CRASHFEED_WEBHOOK_URL=" + webhook.URL}, env...))
	harness.StartReady(run)
	awaitRest(t, run.Process)
	return run, reports
}

func (c *cluster) startRun(words ...string) (*harness.Program, *sightings) {
	c.t.Helper()
	return startRun(c.t, []string{"KUBECONFIG=" + c.kubeconfig}, words...)
}

// sightings holds the times at which each workload was named.
type sightings struct {
	mu    sync.Mutex
	times map[int][]time.Time
}

func (s *sightings) note(w int) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.times == nil {
		s.times = map[int][]time.Time{}
	}
	s.times[w] = append(s.times[w], now)
}

func (s *sightings) noteText(text string) {
	if w, ok := workloadIn(text); ok {
		s.note(w)
	}
}

// count returns how many workloads were named, and how many more than once.
func (s *sightings) count() (named, repeated int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, times := range s.times {
		if len(times) > 1 {
			repeated++
		}
	}
	return len(s.times), repeated
}

// after waits until all that was sent has been seen. It returns each delay, and the time from the first sending to the last sighting.
func (s *sightings) after(t testing.TB, sent *sightings) (delays []time.Duration, span time.Duration) {
	t.Helper()
	harness.Await(t, "every crash to be seen", func() error {
		named, _ := s.count()
		return harness.Want(named, len(sent.times))
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	first, last := time.Now(), time.Time{}
	for w, times := range sent.times {
		from, to := times[0], s.times[w][0]
		delays = append(delays, to.Sub(from))
		if from.Before(first) {
			first = from
		}
		if to.After(last) {
			last = to
		}
	}
	return delays, last.Sub(first)
}
