package engine

import (
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	// rememberedEnds is ample: a status shows two ends at most.
	rememberedEnds = 8
	// madeUp starts the id of an end that has none.
	madeUp = "?"
)

// container finds each end of one container once, however often and in whatever form its status shows it.
type container struct {
	Name string `json:"name"`
	// Known is true once it has had a state, and Count is the restart count that came with the last.
	Known bool `json:"known,omitempty"`
	Count int  `json:"count,omitempty"`
	// Accounted is the number of its runs whose ends are reported, excused, counted as missed, or history.
	Accounted int   `json:"accounted,omitempty"`
	Run       run   `json:"run,omitzero"`
	Past      *past `json:"past,omitempty"`
}

// run is the last one that was seen running, with the circumstances in which it started.
type run struct {
	ID    string `json:"id,omitempty"`
	Index int    `json:"index,omitempty"`
	// Spec and Boot are hashes of what restarts it when changed: image and resources, and the node's boot id.
	Spec uint64 `json:"spec,omitempty"`
	Boot uint64 `json:"boot,omitempty"`
	// Dismissed is true if it was still running after its pod was asked to go.
	Dismissed bool `json:"dismissed,omitempty"`
	WasReady  bool `json:"wasReady,omitempty"`
}

func (r *run) rebooted(f *snapshot.Pod) bool {
	return r.Boot != 0 && f.Node.BootID != "" && r.Boot != hash(f.Node.BootID)
}

// past is what only a container that has ended, or is being killed, needs.
type past struct {
	Ends         []uint64  `json:"ends,omitempty"`
	LastFinished time.Time `json:"lastFinished,omitzero"`
	// Nameless is one more than the index of a run that was reported with neither a record nor an id.
	Nameless int `json:"nameless,omitempty"`
	// Owed counts missed restarts that wait for a crash to report them.
	Owed       int       `json:"owed,omitempty"`
	Pending    []end     `json:"pending,omitempty"`
	Kills      []kill    `json:"kills,omitempty"`
	LastKill   *likeness `json:"lastKill,omitempty"`
	QuickExits int       `json:"quickExits,omitempty"`
	// Down is its last crash, until it is ready again or has finished its work.
	Down *failure `json:"down,omitempty"`
}

// end is a container's end that awaits its verdict, with what only the moment of seeing it can tell.
type end struct {
	snapshot.End `pack:"End"`
	// Unrecorded means that only the restart count shows it.
	Unrecorded bool      `json:"unrecorded,omitempty"`
	Run        int       `json:"run"`
	Count      int       `json:"count"`
	Missed     int       `json:"missed,omitempty"`
	Seen       time.Time `json:"seen"`
	// History is from before we first saw the container. Current is its state, not yet followed by another run.
	History bool `json:"history,omitempty"`
	Current bool `json:"current,omitempty"`
	// Routine says who asked for it; Cause is set where the status leaves no doubt.
	Routine string      `json:"routine,omitempty"`
	Cause   event.Cause `json:"cause,omitempty"`
	Log     string      `json:"log,omitempty"`
}

func hash(parts ...string) uint64 {
	h := fnv.New64a()
	for _, part := range parts {
		_, _ = h.Write([]byte(part))
	}
	return h.Sum64()
}

func (m *container) past() *past {
	if m.Past == nil {
		m.Past = &past{}
	}
	return m.Past
}

func (m *container) hasEnded(id string) bool {
	return m.Past != nil && slices.Contains(m.Past.Ends, hash(id))
}

func (m *container) markEnded(id string, finished time.Time) {
	past := m.past()
	past.Ends = keepLast(past.Ends, hash(id), rememberedEnds)
	past.LastFinished = latest(past.LastFinished, finished)
}

func (p *pod) container(name string) *container {
	for i := range p.Containers {
		if p.Containers[i].Name == name {
			return &p.Containers[i]
		}
	}
	p.Containers = append(p.Containers, container{Name: name})
	return &p.Containers[len(p.Containers)-1]
}

func (p *pod) hasPending() bool {
	return slices.ContainsFunc(p.Containers, func(m container) bool { return m.Past != nil && len(m.Past.Pending) > 0 })
}

// collectEnds queues the ends that a snapshot shows for the first time. A stale one can only add those of runs
// that nothing has accounted for, and no history: whether that still matters takes the pod's present state.
func (e *Engine) collectEnds(p *pod, f *snapshot.Pod, fresh bool) {
	if p.Containers == nil {
		p.Containers = make([]container, 0, len(f.Containers))
	}
	for i := range f.Containers {
		c := &f.Containers[i]
		m := p.container(c.Name)
		if !c.Running && c.Waiting == nil && c.Ended == nil && c.Previous == nil {
			continue
		}
		// A new mirror pod inherits the counts and ends of containers that are older than it.
		history := !m.Known && (p.FirstSight || f.Static)
		if fresh && c.RestartCount < m.Count {
			m.Accounted, m.Run.Index = min(m.Accounted, c.RestartCount), min(m.Run.Index, c.RestartCount)
		}
		for _, shown := range []*snapshot.End{c.Previous, c.Ended} {
			if found, ok := m.newEnd(c, shown); ok && (fresh || found.Run >= m.Accounted && !history) {
				found.History = history
				e.queueEnd(p, f, c, m, found)
			}
		}
		if !fresh {
			continue
		}
		if c.RestartCount > m.Accounted && !history && !f.Terminal() {
			e.queueEnd(p, f, c, m, m.unrecordedEnd(c))
		}
		m.Known, m.Count, m.Accounted = true, c.RestartCount, max(m.Accounted, c.RestartCount)
		m.followRun(p, f, c)
	}
}

func runningID(c *snapshot.Container) string {
	if c.ID != "" {
		return c.ID
	}
	return madeUp + "run-" + strconv.Itoa(c.RestartCount)
}

func (m *container) followRun(p *pod, f *snapshot.Pod, c *snapshot.Container) {
	if !c.Running {
		return
	}
	if id := runningID(c); id != m.Run.ID {
		m.Run = run{ID: id, Index: c.RestartCount, Spec: hash(c.Image, c.ResizeKey)}
		// Ready changed well after the start, so it must have been true in between.
		m.Run.WasReady = p.FirstSight && !c.StartedAt.IsZero() && f.Ready.Since.Sub(c.StartedAt) > clockSlack
	}
	if f.Node.BootID != "" && m.Run.Boot == 0 {
		m.Run.Boot = hash(f.Node.BootID)
	}
	m.Run.Dismissed = dismissal(f) != ""
	m.Run.WasReady = m.Run.WasReady || c.Ready
}

// lastRunIsOver reports whether the last run that we saw has ended without our having seen how.
func (m *container) lastRunIsOver(c *snapshot.Container) bool {
	return m.Run.ID != "" && !m.hasEnded(m.Run.ID) && (!c.Running || runningID(c) != m.Run.ID)
}

// newEnd places a terminated state among the container's runs. It is false for one that we know.
func (m *container) newEnd(c *snapshot.Container, shown *snapshot.End) (end, bool) {
	if shown == nil {
		return end{}, false
	}
	found := end{End: *shown, Run: c.RestartCount, Current: shown == c.Ended || !c.Running && c.Ended == nil}
	// In back-off the count is still that of the run that ended. Once the next exists, it is one higher.
	if shown == c.Previous && (!found.Current || shown.ID != c.ID) {
		found.Run = max(c.RestartCount-1, 0)
	}
	timed := !shown.FinishedAt.IsZero()
	switch {
	case shown.ID != "":
	case timed && m.Past != nil && !shown.FinishedAt.After(m.Past.LastFinished):
		return end{}, false
	case m.lastRunIsOver(c) && (shown == c.Ended || c.Ended == nil):
		found.ID = m.Run.ID
	case timed:
		found.ID = madeUp + "at-" + strconv.FormatInt(shown.FinishedAt.Unix(), 10)
	case shown.Reason == "ContainerStatusUnknown" || shown.Reason == "RestartingAllContainers" || found.Run < m.Accounted:
		return end{}, false
	default:
		found.ID = madeUp + "run-" + strconv.Itoa(found.Run)
	}
	if m.hasEnded(found.ID) {
		return end{}, false
	}
	if found.ID == m.Run.ID {
		found.Run = m.Run.Index
	}
	if m.Past != nil && m.Past.Nameless == found.Run+1 && found.ID != m.Run.ID {
		m.Past.Nameless = 0
		m.markEnded(found.ID, found.FinishedAt)
		return end{}, false
	}
	return found, true
}

// unrecordedEnd stands for the restarts that the count shows and no state does.
func (m *container) unrecordedEnd(c *snapshot.Container) end {
	found := end{Unrecorded: true, Run: c.RestartCount - 1}
	if m.lastRunIsOver(c) && m.Run.Index == found.Run {
		found.ID = m.Run.ID
	} else {
		found.ID = madeUp + "run-" + strconv.Itoa(found.Run) + "-before-" + c.ID
		m.past().Nameless = found.Run + 1
	}
	return found
}

func (e *Engine) queueEnd(p *pod, f *snapshot.Pod, c *snapshot.Container, m *container, found end) {
	if !found.History || m.Accounted > 0 {
		found.Missed = max(found.Run-m.Accounted, 0)
	}
	found.Count, found.Seen = c.RestartCount, e.step.now
	found.Routine, found.Cause = circumstances(p, f, c, m, &found)
	m.Accounted = max(m.Accounted, found.Run+1)
	m.markEnded(found.ID, found.FinishedAt)
	m.Past.Pending = append(m.Past.Pending, found)
}

func (x *end) containerID() string {
	if strings.HasPrefix(x.ID, madeUp) {
		return ""
	}
	return x.ID
}

func (x *end) runTime() (time.Duration, bool) {
	return x.FinishedAt.Sub(x.StartedAt), !x.StartedAt.IsZero() && !x.FinishedAt.IsZero()
}

// looksStopped reports whether the end is how a process goes when the kubelet stops it.
func (x *end) looksStopped() bool {
	return x.Unrecorded || x.ExitCode == 0 || x.ExitCode == 137 || x.ExitCode == 143
}
