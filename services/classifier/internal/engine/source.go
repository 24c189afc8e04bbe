package engine

import (
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// source is one watcher's stream: its time, and whether it has holes.
type source struct {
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
	// Primed is true once a whole list has been judged. Rebuilt means that a lost memory had seen one.
	Primed    bool      `json:"primed,omitempty"`
	Rebuilt   bool      `json:"rebuilt,omitempty"`
	FirstSeen time.Time `json:"firstSeen,omitzero"`
	// Listing is true from the first object of a full list to its end.
	Listing bool `json:"listing,omitempty"`
	// Began is when the first list ended, or the last one that had a new namespace.
	Began time.Time `json:"began,omitzero"`

	Now time.Time `json:"now,omitzero"`
	// Alive is the time up to which we have seen everything.
	Alive time.Time `json:"alive,omitzero"`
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

	agenda agenda
}

func (s *source) key() string { return s.Cluster + "/" + s.Name }

// complete reports whether the source has no hole, and no list that is under way.
func (s *source) complete() bool { return s.Synced && !s.Listing }

func (e *Engine) source(cluster, name string) *source {
	src := e.sources[cluster+"/"+name]
	if src == nil {
		src = &source{Cluster: cluster, Name: name, Rebuilt: e.rebuild != nil}
		e.sources[src.key()] = src
	}
	return src
}

// advance moves position and time on. It is false for a repeated or overtaken snapshot, which moves neither.
func (e *Engine) advance(src *source, s *snapshot.Snapshot) bool {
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
	e.followClock(src, s)
	if first || s.At.Sub(src.Now) >= e.limits().BlindAfter {
		src.Listening = s.At.UTC()
	}
	src.Now = latest(src.Now, s.At.UTC())
	if src.FirstSeen.IsZero() {
		src.FirstSeen = src.Now
	}
	e.saveSource(src)
	return true
}

func (e *Engine) observeTick(src *source, s *snapshot.Snapshot) {
	alive := e.began(true, latest(s.Tick.Alive, src.FirstSeen)).UTC()
	if src.Synced {
		src.Alive = latest(src.Alive, alive)
	} else if src.CatchingUp {
		src.Listening = latest(src.Listening, alive)
	}
	src.Problem = text.Cut(s.Tick.Problem, maxDetail)
	e.wakeDue(src)
	e.judgeSight(src)
}

func (e *Engine) observeSynced(src *source, s *snapshot.Snapshot) {
	if s.Synced.From < src.Unbroken {
		src.Gap = true // Part of the list was lost.
		return
	}
	src.Synced, src.Gap, src.CatchingUp, src.Listing = true, false, false, false
	sightChanged := src.takeSight(s.Synced)
	if !src.Primed {
		src.Primed, src.Alive, src.Began = true, src.Now, src.Now
		e.step.firstList = !src.Rebuilt
	}
	e.sweep(src, snapshot.Position{Epoch: s.Epoch, N: s.Synced.From}, sightChanged)
	e.wakeDue(src)
}

func (e *Engine) wakeDue(src *source) {
	if src.Synced {
		for _, p := range src.agenda.duePods(src.Now) {
			e.review(p)
		}
	}
	for _, w := range src.agenda.dueWorkloads(src.Now) {
		e.touch(w)
	}
}

// SourceState is what the shell needs to know of a source.
type SourceState struct {
	Cluster, Name string
	Last          snapshot.Position
	// NeedsList is true when only a resync request will bring a full list.
	NeedsList bool
	// ReportSilence is true if a Silent snapshot would open MonitorBlind here.
	ReportSilence bool
}

// Sources describes the sources that the engine knows.
func (e *Engine) Sources() []SourceState {
	states := make([]SourceState, 0, len(e.sources))
	for _, src := range inOrder(e.sources) {
		states = append(states, SourceState{
			Cluster: src.Cluster, Name: src.Name, Last: src.Last, NeedsList: src.Gap,
			ReportSilence: e.reportsBlindness(src) && !e.reportedBlind(src),
		})
	}
	return states
}
