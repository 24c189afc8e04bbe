package watcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
)

// Input is saved kubectl output. Its Name is for error messages.
type Input struct {
	Name   string
	Reader io.Reader
}

// Scan is a cluster's state at one moment, in compact form.
type Scan struct {
	// Context is the kubeconfig context for the commands that findings advise, if it is known.
	Context string

	cluster   string
	compactor *kubecache.Compactor
	builder   *kubecache.Builder
	newest    time.Time
	synced    snapshot.Synced
	denied    []error
	// pods counts them by namespace. It has an entry for every namespace that is known to exist.
	pods map[string]int
}

func newScan(cluster string, p *policy.Policy) *Scan {
	compactor := kubecache.NewCompactor(p, false)
	return &Scan{cluster: cluster, compactor: compactor, builder: kubecache.New(compactor, kubecache.Options{}), pods: map[string]int{}}
}

// ScanFiles reads objects in any order. Of two with one name, the later counts.
func ScanFiles(inputs []Input, cluster string, p *policy.Policy) (*Scan, error) {
	s := newScan(cluster, p)
	for _, input := range inputs {
		if err := (objects.Dump{Object: s.add}).Read(input.Name, input.Reader); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// ScanCluster lists the namespaces, or with none the whole cluster. Only the right to list pods is a must.
func ScanCluster(ctx context.Context, config *rest.Config, namespaces []string, cluster string, p *policy.Policy) (*Scan, error) {
	client, err := apiwatch.NewClient(config)
	if err != nil {
		return nil, err
	}
	s := newScan(cluster, p)
	s.synced.Namespaces = namespaces
	// Pods come first, so that their owners, which are older, cannot be missed.
	for _, scope := range apiwatch.Scopes(namespaces) {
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
			s.synced.Unseen, s.denied = append(s.synced.Unseen, scope.Resource), append(s.denied, err)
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

// Newest returns the latest moment that the data records as past, or zero if it has none.
func (s *Scan) Newest() time.Time { return s.newest }

// Denied returns an error for each kind that a scan of a cluster had to do without.
func (s *Scan) Denied() []error { return s.denied }

// List emits the state as a full list of one partition, observed at the given time, and the Synced that closes it.
func (s *Scan) List(at time.Time, emit func(*snapshot.Snapshot) error) error {
	out := offline{cluster: s.cluster, emit: emit}
	s.synced.Context = s.Context
	s.builder.SetUnlisted(at, s.synced.Unlisted)
	return out.list(s.builder, at.UTC(), s.synced)
}
