package state

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Trial is what the pods of one revision have shown of it.
type Trial struct {
	Hash      string    `json:"hash"`
	FirstSeen time.Time `json:"firstSeen"`
	// ReadySince is when one of them was first ready, and zero if none has been seen so.
	ReadySince time.Time `json:"readySince,omitzero"`
}

// Trial is nil for a revision of which no pod has been seen.
func (w *Workload) Trial(hash string) *Trial {
	if i := slices.IndexFunc(w.Trials, func(t Trial) bool { return t.Hash == hash }); i >= 0 {
		return &w.Trials[i]
	}
	return nil
}

func (p *Pod) noteTrial(now time.Time) {
	w := p.Workload
	if p.Revision == "" || !p.Is(IsLive) {
		return
	}
	if w.Trial(p.Revision) == nil {
		w.Trials = incident.KeepLast(w.Trials, Trial{Hash: p.Revision, FirstSeen: now}, incident.MaxRevisions)
	}
	if !p.Is(IsReady) {
		return
	}
	// The pod's own word counts only for the time before we looked, since its node's clock may be wrong.
	t, since := w.Trial(p.Revision), now
	if said := instant.Latest(p.Snapshot.Ready.Since, p.Created); p.Created.Before(t.FirstSeen) && !said.IsZero() && said.Before(now) {
		since = said
	}
	if t.ReadySince.IsZero() || since.Before(t.ReadySince) {
		t.ReadySince = since
	}
}

// rememberBadRevisions keeps the verdict on the suspects of an incident that has just ended.
func (w *Workload) rememberBadRevisions() {
	for _, hash := range w.Open.Suspects {
		w.BadRevisions = slices.DeleteFunc(w.BadRevisions, func(bad string) bool { return bad == hash })
		if hash != w.CurrentRevision() || w.Open.Resolution != event.Recovered {
			w.BadRevisions = incident.KeepLast(w.BadRevisions, hash, incident.MaxRevisions)
		}
	}
}

// IsStatefulSet is true for Kubernetes' own kind of that name, which does not replace a pod that is not ready.
func (w *Workload) IsStatefulSet() bool {
	return w.Ref.Kind == kindStatefulSet && w.Ref.APIVersion == "apps/v1"
}

// IsEarlierRevision is false for the current revision, and for one that is not known.
func (w *Workload) IsEarlierRevision(hash string) bool {
	return w.Spec != nil && slices.IndexFunc(w.Spec.Revisions, func(r snapshot.Revision) bool { return r.Hash == hash }) > 0
}
