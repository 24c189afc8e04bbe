package watcher

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/bundle"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
)

// Scan is a cluster's state at one moment, in compact form.
type Scan struct {
	// Context is the kubeconfig context for the commands that findings advise, if it is known.
	Context string

	cluster   string
	policy    *policy.Policy
	compactor *kubecache.Compactor
	builder   *kubecache.Builder
	newest    time.Time
	synced    snapshot.Synced
	warnings  []error
	// damaged is set if part of a bundle could not be read.
	damaged bool
	taken   bundle.Taken
	// heartbeats is set if a node was ready, and so had reported within minutes.
	heartbeats bool
	logs       scanLogs
	// pods counts them by namespace. It has an entry for every namespace that is known to exist.
	pods map[string]int
	// kinds counts the objects that were read from files, for the first maxKindsNamed kinds and one more.
	kinds map[schema.GroupKind]int
}

func newScan(cluster string, p *policy.Policy) *Scan {
	compactor := kubecache.NewCompactor(p, false)
	return &Scan{cluster: cluster, policy: p, compactor: compactor, builder: kubecache.New(compactor, kubecache.Options{}), pods: map[string]int{}}
}

// ScanCluster lists the namespaces, or with none the whole cluster. Only the right to list pods is a must.
func ScanCluster(ctx context.Context, config *rest.Config, namespaces []string, cluster string, p *policy.Policy) (*Scan, error) {
	client, err := apiwatch.NewClient(config)
	if err != nil {
		return nil, err
	}
	s := newScan(cluster, p)
	s.synced.Namespaces, s.logs.client = namespaces, client.Core
	// Pods come first, so that their owners, which are older, cannot be missed.
	for _, scope := range apiwatch.Scopes(namespaces) {
		if scope.OnlyChanges {
			continue
		}
		_, err := client.List(ctx, scope, s.add)
		switch _, denied := errors.AsType[*kube.DeniedError](err); {
		case scope.Optional:
			s.builder.SetComplete(time.Time{}, scope.Kind, scope.Namespace, err == nil)
			continue
		case err == nil:
			continue
		case scope.Kind == kubecache.KindPod || !denied && !apiwatch.Unserved(err):
			return nil, err
		case !slices.Contains(s.synced.Unseen, scope.Resource):
			s.synced.Unseen, s.warnings = append(s.synced.Unseen, scope.Resource), append(s.warnings, err)
		}
		s.synced.Unlisted = append(s.synced.Unlisted, snapshot.Unlisted{Kind: scope.Kind, Namespace: scope.Namespace})
	}
	for _, name := range namespaces {
		switch _, exists := s.pods[name]; {
		case exists:
		case !slices.Contains(s.synced.Unlisted, snapshot.Unlisted{Kind: kubecache.KindNamespace}):
			return nil, fmt.Errorf("namespace %q does not exist%s", name, s.nearestNamespace(name))
		default:
			if err := client.CheckNamespace(ctx, name); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

// RequireNamespaces returns an error for one of which the files hold nothing.
func (s *Scan) RequireNamespaces(namespaces []string) error {
	for _, name := range namespaces {
		if _, exists := s.pods[name]; !exists {
			return fmt.Errorf("the input holds nothing of namespace %q%s", name, s.nearestNamespace(name))
		}
	}
	return nil
}

func (s *Scan) nearestNamespace(name string) string {
	return text.Nearest(name, slices.Sorted(maps.Keys(s.pods)))
}

// SawPod reports whether there is one in these namespaces, or with none given, anywhere.
func (s *Scan) SawPod(namespaces []string) bool {
	for name, pods := range s.pods {
		if pods > 0 && (len(namespaces) == 0 || slices.Contains(namespaces, name)) {
			return true
		}
	}
	return false
}

func (s *Scan) add(object runtime.Object) error {
	if t := objects.Newest(object); t.After(s.newest) {
		s.newest = t
	}
	compact := s.compactor.Compact(object)
	switch o := object.(type) {
	case *corev1.Pod:
		s.pods[compact.Key().Namespace]++
	case *corev1.Node:
		s.heartbeats = s.heartbeats || slices.ContainsFunc(o.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && !c.LastHeartbeatTime.IsZero()
		})
	case *corev1.Namespace:
		s.noteNamespace(o.Name)
	case metav1.Object:
		s.noteNamespace(o.GetNamespace())
	}
	s.builder.Take(time.Time{}, compact, false)
	return nil
}

func (s *Scan) noteNamespace(name string) {
	if _, known := s.pods[name]; !known && name != "" {
		s.pods[name] = 0
	}
}

// Warnings says what the scan had to do without.
func (s *Scan) Warnings() []error { return s.warnings }

// List emits the state as a full list of one partition, observed at the given time, with the logs that have been read.
// It may be called again.
func (s *Scan) List(at time.Time, emit func(*snapshot.Snapshot) error) error {
	at = at.UTC()
	out := offline{cluster: s.cluster, emit: emit}
	s.builder.SetOutput(nil)
	s.synced.Context = s.Context
	s.builder.SetUnlisted(at, s.synced.Unlisted)
	s.builder.JoinServices()
	out.list(s.builder, at)
	// An end is judged at Synced, with its log. The log of a run that goes on needs the incident that Synced opens.
	s.sendLogs(at, false)
	out.synced(at, s.synced)
	s.sendLogs(at, true)
	return out.err
}
