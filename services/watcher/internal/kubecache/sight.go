package kubecache

import (
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// SetUnlisted says which kinds cannot be followed. What is kept of them still gives a pod its workload, labels and
// ignore annotation, which seldom change, but no longer speaks for replicas, conditions or revisions.
// A full list must follow.
func (b *Builder) SetUnlisted(now time.Time, unlisted []snapshot.Unlisted) {
	b.advance(now)
	b.unlisted = make(map[snapshot.Unlisted]bool, len(unlisted))
	for _, u := range unlisted {
		b.unlisted[u] = true
	}
	b.index.touchKind(kindPlacement)
	for _, n := range inOrder(b.nodes) {
		if stale := !b.sees(KindNode, ""); stale != n.stale {
			n.stale = stale
			for _, p := range n.pods {
				b.rejoin(p)
			}
		}
	}
	for _, s := range inOrder(b.spaces) {
		if !b.sees(KindJob, s.name) {
			for _, o := range s.allOwners() {
				b.guessCronJob(o)
			}
		}
	}
}

// sees is false for a kind that is unlisted in the namespace.
func (b *Builder) sees(kind, namespace string) bool {
	return len(b.unlisted) == 0 || !b.unlisted[snapshot.Unlisted{Kind: kind}] && !b.unlisted[snapshot.Unlisted{Kind: kind, Namespace: namespace}]
}

// stale reports whether what is kept of an owner may be out of date.
func (b *Builder) stale(o *owner) bool { return !b.sees(o.ref.Kind, o.space.name) && builtin(o.ref) }

// currentRevisions leaves out the ReplicaSets and ControllerRevisions that are stale: the newest may be missing.
func (b *Builder) currentRevisions(o *owner) []snapshot.Revision {
	if !slices.ContainsFunc(o.telling(), b.stale) {
		return o.revisions()
	}
	current := *o
	current.children, current.tellers = slices.DeleteFunc(slices.Clone(o.telling()), b.stale), nil
	return current.revisions()
}

// scheduledName is how the CronJob controller names a Job: it appends the minutes from 1970 to the scheduled time.
var scheduledName = regexp.MustCompile(`^(.+)-(\d{8})$`)

// guessCronJob puts a Job that cannot be seen under the CronJob that its name implies.
func (b *Builder) guessCronJob(o *owner) {
	if o.ref.Kind != KindJob || o.object != nil || o.parent != nil || !b.stale(o) {
		return
	}
	match := scheduledName.FindStringSubmatch(o.ref.Name)
	if match == nil {
		return
	}
	// A date or a build number at the end of a name does not stand for a time near the present.
	const day = 24 * time.Hour
	minutes, _ := strconv.ParseInt(match[2], 10, 64)
	age := b.now.Sub(time.Unix(60*minutes, 0))
	ref := event.Ref{Kind: KindCronJob, Name: match[1]}
	if age > -day && age < 400*day && (o.space.find(ref) != nil || !b.sees(KindCronJob, o.space.name)) {
		b.setParent(o, &ref)
		b.rejoinBelow(o)
	}
}
