// Package kubeevents reports one cluster's crashes and incidents to that cluster, as Kubernetes Events.
package kubeevents

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/cursor"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

const (
	// settle lets notifications go first, and a burst of crashes become one write.
	settle       = 250 * time.Millisecond
	workers      = 4
	writeTimeout = service.StuckAfter - 10*time.Second
	// staleAfter is the API server's default lifetime of an Event.
	staleAfter = time.Hour
	// An API server that has just started refuses everyone for a moment.
	deniedTries = 6
	maxPending  = 20_000
)

// Config says whose Events are written, and how fast.
type Config struct {
	Kube    *rest.Config
	Cluster string
	// Namespaces is empty for all.
	Namespaces []string
	PerSecond  float64
}

func (c Config) covers(namespace string) bool {
	return len(c.Namespaces) == 0 || slices.Contains(c.Namespaces, namespace)
}

// Writer writes Kubernetes Events. One replica runs it for a cluster, so that the rate holds for the whole.
type Writer struct {
	config   Config
	clients  *kube.Clients
	api      *api
	log      *slog.Logger
	writes   *prometheus.CounterVec
	warnings rate.Sometimes
}

// New contacts nobody.
func New(config Config, log *slog.Logger, registerer prometheus.Registerer) (*Writer, error) {
	clients, err := kube.NewClients(config.Kube)
	if err != nil {
		return nil, err
	}
	w := &Writer{
		config: config, clients: clients, log: log, warnings: rate.Sometimes{First: 3, Interval: 30 * time.Second},
		api: &api{
			core: clients.Core, coversDefault: config.covers(metav1.NamespaceDefault), limiter: rate.NewLimiter(rate.Limit(config.PerSecond), workers),
			clusterScoped: map[string]bool{},
		},
		writes: promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "crashfeed_emitter_kubernetes_events_total",
			Help: "Writes of Kubernetes Events, by result: written, coalesced, failed (tried again) or dropped.",
		}, []string{"result"}),
	}
	for _, result := range []string{"written", "coalesced", "failed", "dropped"} {
		w.writes.WithLabelValues(result)
	}
	return w, nil
}

// CheckRights logs each missing right now, so that it is not first noticed at a crash.
func (w *Writer) CheckRights(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	namespaces := w.config.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		err := w.clients.Require(ctx, kube.Right{Verbs: []string{"create", "get", "patch"}, Resource: "events", Namespace: namespace})
		if _, denied := errors.AsType[*kube.DeniedError](err); denied {
			w.log.Warn("Kubernetes Events will not be written; grant the right, or set CRASHFEED_KUBERNETES_EVENTS=false", "error", err)
		} else if err != nil {
			w.log.Debug("could not ask for the right to write Kubernetes Events", "error", err)
			return
		}
	}
}

// CursorID is the same for every writer of one cluster and set of namespaces.
func (w *Writer) CursorID() cursor.ID {
	scope := strings.Join(append([]string{w.config.Cluster}, slices.Sorted(slices.Values(w.config.Namespaces))...), ",")
	return cursor.ID{Reader: cursor.KubernetesEvents + "-" + ledger.Token(scope), Cluster: w.config.Cluster, Count: 1}
}

// Run writes until ctx ends. What is unwritten then stays behind the cursor.
func (w *Writer) Run(ctx context.Context, stream cursor.Stream, reading func(*cursor.Reader)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b := newBacklog(w, stream.Task("Kubernetes Events: writing"))
	defer b.queue.ShutDown()
	defer b.task.End()
	reader, err := stream.Open(ctx, w.CursorID(), b)
	if err != nil {
		return err
	}
	var working sync.WaitGroup
	for range workers {
		working.Go(func() {
			for b.writeNext(ctx) {
				reader.Moved()
			}
		})
	}
	err = reader.Follow(ctx, func() { reading(reader) })
	stop()
	b.queue.ShutDown()
	working.Wait()
	if err := reader.Save(context.WithoutCancel(ctx)); err != nil {
		w.log.Debug("could not save a cursor", "error", err)
	}
	return err
}

// backlog holds the newest unwritten mark of each Event.
type backlog struct {
	*Writer
	queue workqueue.TypedRateLimitingInterface[string]
	freed chan struct{}
	task  *service.Task

	mu      sync.Mutex
	pending map[string]*pending
	memory  memory
}

type pending struct {
	mark
	// seq and since are those of the first event that is not yet written.
	seq   uint64
	since time.Time
}

func newBacklog(w *Writer, task *service.Task) *backlog {
	return &backlog{
		Writer: w, task: task, freed: make(chan struct{}, 1), pending: map[string]*pending{}, memory: memory{incidents: map[string]remembered{}},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](settle, 10*time.Second)),
	}
}

// Wants implements cursor.Handler.
func (*backlog) Wants(string) bool { return true }

// SetCurrent implements cursor.Handler.
func (*backlog) SetCurrent(bool) {}

// Handle implements cursor.Handler.
func (b *backlog) Handle(ctx context.Context, m cursor.Message) bool {
	about := m.Event.About()
	foreign := !b.config.covers(cmp.Or(about.Namespace, metav1.NamespaceDefault))
	if foreign || about.Cluster != b.config.Cluster || about.Cause == event.MonitorBlind {
		return true
	}
	for !b.add(m) {
		select {
		case <-ctx.Done():
			return false
		case <-b.freed:
		}
	}
	return true
}

func (b *backlog) add(m cursor.Message) (hadRoom bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.pending) >= maxPending {
		return false
	}
	marks := b.memory.marks(m.Event)
	if time.Since(m.At) > staleAfter {
		return true
	}
	for _, mark := range marks {
		name := mark.name()
		if p := b.pending[name]; p != nil {
			b.writes.WithLabelValues("coalesced").Inc()
			p.mark = mark.after(p.mark)
			continue
		}
		b.pending[name] = &pending{mark: mark, seq: m.Seq, since: m.At}
		b.queue.AddAfter(name, settle)
		b.task.Begin()
	}
	return true
}

// Progress implements cursor.Handler.
func (b *backlog) Progress() cursor.Progress {
	b.mu.Lock()
	defer b.mu.Unlock()
	progress := cursor.Progress{Waiting: len(b.pending), Full: len(b.pending) >= maxPending}
	for p := range maps.Values(b.pending) {
		if progress.Unsettled == 0 || p.seq < progress.Unsettled {
			progress.Unsettled, progress.Oldest = p.seq, p.since
		}
	}
	return progress
}

func (b *backlog) writeNext(ctx context.Context) bool {
	name, closed := b.queue.Get()
	if closed {
		return false
	}
	defer b.queue.Done(name)
	b.mu.Lock()
	taken := *b.pending[name]
	b.mu.Unlock()

	// Shorter than a task may stand still, so that an API server which hangs is not taken for a writer that does.
	writing, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := b.api.write(writing, taken.mark)
	if ctx.Err() != nil {
		return false
	}
	result := b.count(err, name, taken.since)
	if result == "failed" {
		// A restart would not bring the API server back, and would hold up the sinks.
		b.task.Block(client.KubernetesUnavailable, err)
		b.queue.AddRateLimited(name)
		return true
	}
	b.queue.Forget(name)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.task.Advance()
	if result == "written" && (b.pending[name].count > taken.count || b.pending[name].lead != taken.lead) {
		b.queue.AddAfter(name, settle)
		return true
	}
	if delete(b.pending, name); len(b.pending) == 0 {
		b.task.Idle()
	}
	await.Wake(b.freed)
	return true
}

// count notes the result of a write in the metrics and the log, and returns it.
func (b *backlog) count(err error, name string, since time.Time) string {
	result := "failed"
	switch _, denied := errors.AsType[*kube.DeniedError](err); {
	case errors.Is(err, errNotInDefault):
		return ""
	case err == nil:
		result = "written"
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), time.Since(since) > staleAfter,
		denied && b.queue.NumRequeues(name) >= deniedTries:
		result = "dropped"
	}
	b.writes.WithLabelValues(result).Inc()
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		b.warnings.Do(func() { b.log.Warn("cannot write a Kubernetes Event", "error", err) })
	}
	return result
}
