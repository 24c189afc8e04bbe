package watcher

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/build"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
)

// Input is saved kubectl output. Its Name is for error messages.
type Input struct {
	Name   string
	Reader io.Reader
}

// Scan is a cluster's state at one moment, in compact form.
type Scan struct {
	cluster   string
	compactor *build.Compactor
	builder   *build.Builder
	newest    time.Time
	unseen    []string
	denied    []error
}

func newScan(cluster string, p *policy.Policy) *Scan {
	compactor := build.NewCompactor(p, false)
	return &Scan{cluster: cluster, compactor: compactor, builder: build.New(compactor, build.Options{})}
}

// ScanFiles reads objects in any order. Of two with one name, the later counts.
func ScanFiles(inputs []Input, cluster string, p *policy.Policy) (*Scan, error) {
	s := newScan(cluster, p)
	for _, input := range inputs {
		if err := objects.ReadDump(input.Name, input.Reader, s.add); err != nil {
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
	// Pods come first, so that their owners, which are older, cannot be missed.
	for _, scope := range apiwatch.Scopes(namespaces) {
		_, err := client.List(ctx, scope, s.add)
		switch _, denied := errors.AsType[*kube.DeniedError](err); {
		case err == nil:
		case scope.Kind == build.KindPod || !denied && !apiwatch.Unserved(err):
			return nil, err
		case !slices.Contains(s.unseen, scope.Name):
			s.unseen, s.denied = append(s.unseen, scope.Name), append(s.denied, err)
		}
	}
	return s, nil
}

func (s *Scan) add(object runtime.Object) error {
	if t := objects.Newest(object); t.After(s.newest) {
		s.newest = t
	}
	s.builder.Take(time.Time{}, s.compactor.Compact(object), false)
	return nil
}

// Newest returns the latest moment that the data records as past, or zero if it has none.
func (s *Scan) Newest() time.Time { return s.newest }

// Denied returns an error for each kind that a scan of a cluster had to do without.
func (s *Scan) Denied() []error { return s.denied }

// List emits the state as a full list of one partition, observed at the given time, and the Synced that closes it.
func (s *Scan) List(at time.Time, emit func(*snapshot.Snapshot) error) error {
	out := offline{cluster: s.cluster, emit: emit}
	return out.list(s.builder, at.UTC(), s.unseen)
}
