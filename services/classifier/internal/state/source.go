package state

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Source is one watcher's share of a cluster: the time of its stream, and whether that has holes.
type Source struct {
	Cluster string            `json:"cluster"`
	Name    string            `json:"name"`
	Last    snapshot.Position `json:"last"`
	// Unbroken is the N since which nothing has been lost.
	Unbroken uint64 `json:"unbroken,omitempty"`
	// Synced is false from a gap or a new epoch to the next whole list. Gap means that no list will come unasked.
	Synced bool `json:"synced,omitempty"`
	Gap    bool `json:"gap,omitempty"`
	// CatchingUp means that the hole is in our own memory. The list that fills it comes after a backlog of old ticks.
	CatchingUp bool `json:"catchingUp,omitempty"`
	// EverSynced is true once a whole list has been judged. Rebuilt means that a lost memory had seen one,
	// and lasts until the list after the one that replaces that memory.
	EverSynced bool      `json:"primed,omitempty"`
	Rebuilt    bool      `json:"rebuilt,omitempty"`
	FirstSeen  time.Time `json:"firstSeen,omitzero"`
	// Listing is true from the first object of a full list to its end.
	Listing bool `json:"listing,omitempty"`
	// Began is when the first list ended, or the last one that had a new namespace.
	Began time.Time `json:"began,omitzero"`

	Now time.Time `json:"now,omitzero"`
	// Alive is the time up to which we have seen everything.
	Alive time.Time `json:"alive,omitzero"`
	// Blind is the last long stretch of time that was not watched.
	Blind struct {
		From  time.Time `json:"from,omitzero"`
		Until time.Time `json:"until,omitzero"`
	} `json:"blind,omitzero"`
	// Listening is when snapshots last resumed after a long silence.
	Listening time.Time `json:"listening,omitzero"`
	// Problem is the leader's reason for having no working watch, or once the leader is silent another replica's.
	Problem string `json:"problem,omitempty"`
	// StandbyProblem is the reason in an Unsynced note that came after the leader's last snapshot.
	StandbyProblem string `json:"standbyProblem,omitempty"`

	// These come from the last Synced. Context is quoted for a shell.
	Unseen     []string   `json:"unseen,omitempty"`
	Unlisted   []unlisted `json:"unlisted,omitempty"`
	Namespaces []string   `json:"namespaces,omitempty"`
	Context    string     `json:"context,omitempty"`

	Schedule schedule `json:"-"`
}

// Key names the source within a partition.
func (s *Source) Key() string { return s.Cluster + "/" + s.Name }

// Complete reports whether the source has no hole, and no list that is under way.
func (s *Source) Complete() bool { return s.Synced && !s.Listing }

// Source returns a source's record, and makes one if need be.
func (mem *Memory) Source(cluster, name string, rebuilding bool) *Source {
	src := mem.Sources[cluster+"/"+name]
	if src == nil {
		src = &Source{Cluster: cluster, Name: name, Rebuilt: rebuilding}
		mem.Sources[src.Key()] = src
	}
	return src
}

// Advance moves position and time on. It is false for a repeated or overtaken snapshot, which moves neither.
func (mem *Memory) Advance(src *Source, s *snapshot.Snapshot, blindAfter time.Duration) bool {
	if !src.Last.Before(s.Position) {
		return false
	}
	first := src.Last.N == 0
	switch {
	case s.Epoch != src.Last.Epoch || first:
		src.Synced, src.Gap, src.Unbroken = false, s.N != 1, s.N
		src.CatchingUp = first && src.Gap
	case s.N != src.Last.N+1:
		src.Synced, src.Gap, src.Unbroken, src.CatchingUp = false, true, s.N, false
	}
	src.Last, src.Listing, src.StandbyProblem = s.Position, src.Listing || s.Listed, ""

	if first {
		src.Now = time.Time{} // It was only a guess, from events or from another replica's note.
	}
	mem.followClock(src, s)
	if first || s.At.Sub(src.Now) >= blindAfter {
		src.Listening = s.At.UTC()
	}
	src.Now = instant.Latest(src.Now, s.At.UTC())
	if !src.Alive.IsZero() && (!src.Synced || s.Tick != nil && src.Now.Sub(s.Tick.Alive) >= blindAfter) && src.Now.Sub(src.Alive) >= blindAfter {
		if src.Alive.Sub(src.Blind.Until) >= blindAfter {
			src.Blind.From = src.Alive
		}
		src.Blind.Until = src.Now
	}
	if src.FirstSeen.IsZero() {
		src.FirstSeen = src.Now
	}
	mem.SaveSource(src)
	return true
}

// WithoutPods returns the namespaces whose pods the source cannot list, and since when that holds for the first of them.
func (s *Source) WithoutPods() (namespaces []string, since time.Time) {
	for _, u := range s.Unlisted {
		if u.Kind == KindPod {
			if namespaces = append(namespaces, u.Namespace); since.IsZero() || u.Since.Before(since) {
				since = u.Since
			}
		}
	}
	return namespaces, since
}

// SourceRef names a source as the workload that carries its MonitorBlind incident.
func SourceRef(src *Source) event.Ref {
	return event.Ref{APIVersion: "crashfeed.io/v1", Kind: KindSource, Name: src.Name}
}

// BlindWorkload returns the workload that carries a source's MonitorBlind incident, while one is open.
func (mem *Memory) BlindWorkload(src *Source) *Workload {
	if w := mem.WorkloadAt(WorkloadKey(src.Cluster, "", SourceRef(src))); w != nil && w.Open != nil {
		return w
	}
	return nil
}

// TakeTick notes up to when the watch has proved alive.
func (s *Source) TakeTick(tick *snapshot.Tick) {
	alive := Began(s.Now, true, instant.Latest(tick.Alive, s.FirstSeen)).UTC()
	if s.Synced {
		s.Alive = instant.Latest(s.Alive, alive)
	} else if s.CatchingUp {
		s.Listening = instant.Latest(s.Listening, alive)
	}
	s.Problem = text.Cut(tick.Problem, MaxMessage)
}

// MaxMessage is the most that is kept or quoted of a message from Kubernetes or a watcher.
const MaxMessage = 400

// Skip moves the record of a snapshot's object to its position, so that a list does not take the object for gone.
func (mem *Memory) Skip(src *Source, s *snapshot.Snapshot) {

	switch {
	case s.Synced != nil:
		src.Gap = true // Only another list can end this one.
	case s.Deleted && !s.Listed:
		src.Gap = true // Only a list can show that it is gone.
	case s.Pod != nil:
		if p := mem.Pod(src.Cluster, s.Pod.UID); p != nil {
			p.Seen = s.Position
			mem.SavePod(p)
		}
	case s.Workload != nil:
		if w := mem.WorkloadAt(WorkloadKey(src.Cluster, s.Workload.Namespace, s.Workload.Workload)); w != nil {
			w.Seen = s.Position
			mem.SaveWorkload(w)
		}
	case s.Node != nil:
		if n := mem.Nodes[src.Key()+"/"+s.Node.Name]; n != nil {
			n.Seen = s.Position
			mem.SaveNode(n)
		}
	}
}
