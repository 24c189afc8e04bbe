package watcher

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
	"github.com/crashfeed/crashfeed/services/watcher/internal/rollout"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

// rolloutTick is the pace of ticks for a RolloutObserver, which owes its verdicts within seconds.
const rolloutTick = 250 * time.Millisecond

// RolloutStatus is what a workload's controller says of its rollout.
type RolloutStatus = rollout.Status

// RolloutObserver is told what a Role in a namespace lets one see, one call at a time. First come the statuses of
// all workloads, then a full list of snapshots, and then changes of both.
type RolloutObserver interface {
	Status(*RolloutStatus)
	// Snapshot ends the feed by returning an error.
	Snapshot(*snapshot.Snapshot) error
}

// RolloutKinds names the kinds that have a RolloutStatus.
func RolloutKinds() (kinds []string) {
	for _, kind := range rollout.Kinds {
		kinds = append(kinds, kind.Kind)
	}
	return kinds
}

// ErrEmptyManifest is wrapped by the error of ManifestWorkloads for a manifest with no object at all.
var ErrEmptyManifest = objects.ErrEmptyManifest

// ManifestWorkloads returns the metadata of a manifest's objects of the RolloutKinds. The name is for error messages.
func ManifestWorkloads(name string, r io.Reader) ([]metav1.PartialObjectMetadata, error) {
	return objects.ReadManifest(name, r, rollout.Kinds)
}

// rolloutFeed turns objects into calls of a RolloutObserver, for a cluster and a recording alike.
type rolloutFeed struct {
	observer  RolloutObserver
	compactor *kubecache.Compactor
	redactor  *redact.Redactor
	builder   *kubecache.Builder
	out       offline
	statuses  map[kubecache.Key]*RolloutStatus
	listed    bool
}

func newRolloutFeed(p *policy.Policy, observer RolloutObserver, fetchLog func(kubecache.LogRequest) bool) *rolloutFeed {
	compactor := kubecache.NewCompactor(p, false)
	return &rolloutFeed{
		observer: observer, compactor: compactor, redactor: p.Redactor(), builder: kubecache.New(compactor, kubecache.Options{FetchLog: fetchLog}),
		out: offline{cluster: "default", emit: observer.Snapshot}, statuses: map[kubecache.Key]*RolloutStatus{},
	}
}

// withStatus is the compact form of an object, with its rollout's status. Either may be nil.
type withStatus struct {
	kubecache.Object
	status *RolloutStatus
}

// Compact changes the object, and returns a withStatus. It is safe for concurrent use.
func (f *rolloutFeed) Compact(object runtime.Object) kubecache.Object {
	status := rollout.Of(object)
	if status != nil {
		const longest = 500
		for _, words := range []*string{&status.Waiting, &status.Paused, &status.Failure} {
			*words = text.Cut(f.redactor.Message(text.Line(*words)), longest)
		}
	}
	if m, ok := object.(metav1.Object); ok {
		// Our annotations say who is paged for what. They must not hide a failure from somebody who asks.
		maps.DeleteFunc(m.GetAnnotations(), func(key, _ string) bool { return strings.HasPrefix(key, "crashfeed.io/") })
		if status != nil && status.Scheduled {
			m.SetOwnerReferences(nil) // The Job is followed by itself, apart from its CronJob's other runs.
		}
	}
	return withStatus{f.compactor.Compact(object), status}
}

func statusKey(s *RolloutStatus) kubecache.Key {
	return kubecache.Key{Kind: s.Workload.Kind, Namespace: s.Namespace, Name: s.Workload.Name}
}

func (f *rolloutFeed) take(at time.Time, object kubecache.Object, deleted bool) {
	o, _ := object.(withStatus)
	f.builder.Take(at, o.Object, deleted)
	if o.status != nil {
		f.takeStatus(*o.status, deleted)
	}
}

func (f *rolloutFeed) takeStatus(s RolloutStatus, deleted bool) {
	if f.statuses[statusKey(&s)] = &s; deleted {
		s.Deleted = true
		delete(f.statuses, statusKey(&s))
	}
	if f.listed && f.out.err == nil {
		f.observer.Status(&s)
	}
}

// list begins the calls. Nothing outside a namespace is watched, so it is unlisted too.
func (f *rolloutFeed) list(at time.Time, synced snapshot.Synced) {
	for _, kind := range kubecache.Kinds {
		if kind.Clustered && kind.Optional {
			f.builder.SetComplete(at, kind.Kind, "", false)
		} else if kind.Clustered {
			synced.Unlisted = append(synced.Unlisted, snapshot.Unlisted{Kind: kind.Kind})
		}
	}
	byName := func(a, b kubecache.Key) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	}
	for _, key := range slices.SortedFunc(maps.Keys(f.statuses), byName) {
		f.observer.Status(f.statuses[key])
	}
	f.listed = true
	f.builder.SetUnlisted(at, synced.Unlisted)
	timeline.AwaitOwners(f.builder)
	f.out.list(f.builder, at)
	f.out.synced(at, synced)
}

func (f *rolloutFeed) tick(at time.Time, tick snapshot.Tick) error {
	f.builder.Release(at, at.Add(-timeline.OwnerWait))
	tick.Alive = f.builder.SentUpTo(tick.Alive)
	f.out.Send(&snapshot.Snapshot{At: at, Tick: &tick})
	return f.out.err
}
