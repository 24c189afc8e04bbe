package state

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	// rememberedEnds is ample: a status shows two ends at most.
	rememberedEnds = 8
	// madeUp starts the id of an end that has none.
	madeUp = "?"
)

// Container finds each end of one container once, however often and in whatever form its status shows it.
type Container struct {
	Name string `json:"name"`
	// Known is true once it has had a state, and Count is the restart count that came with the last.
	Known bool `json:"known,omitempty"`
	Count int  `json:"count,omitempty"`
	// Accounted is the number of its runs whose ends are reported, excused, counted as missed, or history.
	Accounted int      `json:"accounted,omitempty"`
	Run       run      `json:"run,omitzero"`
	History   *History `json:"past,omitempty"`
}

// run is the last one that was seen running, with the circumstances in which it started.
type run struct {
	ID    string `json:"id,omitempty"`
	Index int    `json:"index,omitempty"`
	// Spec and Boot are hashes of what restarts it when changed: image and resources, and the node's boot id.
	Spec uint64 `json:"spec,omitempty"`
	Boot uint64 `json:"boot,omitempty"`
	// StopRequested is true if it was still running after its pod was asked to go.
	StopRequested bool `json:"dismissed,omitempty"`
	WasReady      bool `json:"wasReady,omitempty"`
	// Stranded is true if, when it was last seen, only its pod's status said that its node was lost.
	Stranded bool `json:"stranded,omitempty"`
}

// Rebooted reports whether the node has booted again since the run started.
func (r *run) Rebooted(f *snapshot.Pod) bool {
	return r.Boot != 0 && f.Node.BootID != "" && r.Boot != Hash(f.Node.BootID)
}

// History is what only a container that has ended, or is being killed, needs.
type History struct {
	Ends         []uint64  `json:"ends,omitempty"`
	LastFinished time.Time `json:"lastFinished,omitzero"`
	// Nameless is one more than the index of a run that was reported with neither a record nor an id.
	Nameless int `json:"nameless,omitempty"`
	// Unreported counts missed restarts that wait for a crash to report them.
	Unreported int          `json:"owed,omitempty"`
	Pending    []End        `json:"pending,omitempty"`
	Kills      []Kill       `json:"kills,omitempty"`
	LastKill   *killPattern `json:"lastKill,omitempty"`
	QuickExits int          `json:"quickExits,omitempty"`
	// CleanExits counts the exits with code 0 in a row that nobody asked for, however long their runs were.
	CleanExits int `json:"cleanExits,omitempty"`
	// LastCrash is its last crash, until it is ready again or has finished its work.
	LastCrash *incident.Failure `json:"down,omitempty"`
	// Crashed is what a diagnosis needs of its last crash.
	Crashed *CrashedRun `json:"crashed,omitempty"`
}

// End is a container's end that waits to be judged, with what only the moment of seeing it can tell.
type End struct {
	snapshot.End `pack:"End"`
	// Unrecorded means that only the restart count shows it.
	Unrecorded bool      `json:"unrecorded,omitempty"`
	Run        int       `json:"run"`
	Count      int       `json:"count"`
	Missed     int       `json:"missed,omitempty"`
	Seen       time.Time `json:"seen"`
	// HeldBack is how long the container was down before this run.
	HeldBack time.Duration `json:"heldBack,omitempty"`
	// Old is from before we first saw the container. Current is its state, not yet followed by another run.
	Old     bool `json:"history,omitempty"`
	Current bool `json:"current,omitempty"`
	// Routine says who asked for it; Cause is set where the status leaves no doubt.
	Routine string      `json:"routine,omitempty"`
	Cause   event.Cause `json:"cause,omitempty"`
	Log     string      `json:"log,omitempty"`
	// Labels are the pod's when the end was seen. It may be judged much later, and the pod be another tenant's by then.
	Labels map[string]string `json:"labels,omitempty"`
}

// LabelsIn returns the labels that the end was seen with. For a record that lacks them, the snapshot's stand in.
func (x *End) LabelsIn(f *snapshot.Pod) map[string]string {
	if x.Labels == nil {
		return f.Labels
	}
	return x.Labels
}

func (m *Container) history() *History {
	if m.History == nil {
		m.History = &History{}
	}
	return m.History
}

// HasEnded reports whether the end of the run with that id has been seen.
func (m *Container) HasEnded(id string) bool {
	return m.History != nil && slices.Contains(m.History.Ends, Hash(id))
}

// MarkEnded remembers that the end of a run has been seen.
func (m *Container) MarkEnded(id string, finished time.Time) {
	past := m.history()
	past.Ends = incident.KeepLast(past.Ends, Hash(id), rememberedEnds)
	past.LastFinished = instant.Latest(past.LastFinished, finished)
}

// Container returns a container's record, and makes one if need be.
func (p *Pod) Container(name string) *Container {
	for i := range p.Containers {
		if p.Containers[i].Name == name {
			return &p.Containers[i]
		}
	}
	p.Containers = append(p.Containers, Container{Name: name})
	return &p.Containers[len(p.Containers)-1]
}

// HasPending reports whether an end waits to be judged.
func (p *Pod) HasPending() bool {
	return slices.ContainsFunc(p.Containers, func(m Container) bool { return m.History != nil && len(m.History.Pending) > 0 })
}

func runningID(c *snapshot.Container) string {
	if c.ID != "" {
		return c.ID
	}
	return madeUp + "run-" + strconv.Itoa(c.RestartCount)
}

// lastRunIsOver reports whether the last run that we saw has ended without our having seen how.
func (m *Container) lastRunIsOver(c *snapshot.Container) bool {
	return m.Run.ID != "" && !m.HasEnded(m.Run.ID) && (!c.Running || runningID(c) != m.Run.ID)
}

// NewEnd places a terminated state among the container's runs. It is false for one that we know.
func (m *Container) NewEnd(c *snapshot.Container, shown *snapshot.End) (End, bool) {
	if shown == nil {
		return End{}, false
	}
	found := End{End: *shown, Run: c.RestartCount, Current: shown == c.Ended || !c.Running && c.Ended == nil}
	// In back-off the count is still that of the run that ended. Once the next exists, it is one higher.
	if shown == c.Previous && (!found.Current || shown.ID != c.ID || shown.Overwritten()) {
		found.Run = max(c.RestartCount-1, 0)
	}
	timed := !shown.FinishedAt.IsZero()
	switch {
	case shown.ID != "":
	case timed && m.History != nil && !shown.FinishedAt.After(m.History.LastFinished):
		return End{}, false
	case m.lastRunIsOver(c) && (shown == c.Ended || c.Ended == nil):
		found.ID = m.Run.ID
	case timed:
		found.ID = madeUp + "at-" + strconv.FormatInt(shown.FinishedAt.Unix(), 10)
	case shown.Vanished() || shown.Overwritten() && m.Known || found.Run < m.Accounted:
		return End{}, false
	case shown.Overwritten():
		// There is no back-off, so it ended as the next run began.
		found.ID, found.FinishedAt = madeUp+"run-"+strconv.Itoa(found.Run), c.StartedAt
	default:
		found.ID = madeUp + "run-" + strconv.Itoa(found.Run)
	}
	if m.HasEnded(found.ID) {
		return End{}, false
	}
	if found.ID == m.Run.ID {
		found.Run = m.Run.Index
	}
	if m.History != nil && m.History.Nameless == found.Run+1 && found.ID != m.Run.ID {
		m.History.Nameless = 0
		m.MarkEnded(found.ID, found.FinishedAt)
		return End{}, false
	}
	return found, true
}

// UnrecordedEnd stands for the restarts that the count shows and no state does.
func (m *Container) UnrecordedEnd(c *snapshot.Container) End {
	found := End{Unrecorded: true, Run: c.RestartCount - 1}
	if m.lastRunIsOver(c) && m.Run.Index == found.Run {
		found.ID = m.Run.ID
	} else {
		found.ID = madeUp + "run-" + strconv.Itoa(found.Run) + "-before-" + c.ID
		m.history().Nameless = found.Run + 1
	}
	return found
}

// ContainerID is empty for an end whose id we made up.
func (x *End) ContainerID() string {
	if strings.HasPrefix(x.ID, madeUp) {
		return ""
	}
	return x.ID
}

// RunTime is false if the status lacks one of the times.
func (x *End) RunTime() (time.Duration, bool) {
	return x.FinishedAt.Sub(x.StartedAt), !x.StartedAt.IsZero() && !x.FinishedAt.IsZero()
}

// LooksStopped reports whether the end is how a process goes when the kubelet stops it.
func (x *End) LooksStopped() bool {
	return x.Unrecorded || x.ExitCode == 0 || slices.Contains(platform.StopCodes, x.ExitCode)
}

// FollowRun notes the run that a snapshot shows, if there is one.
func (m *Container) FollowRun(p *Pod, f *snapshot.Pod, c *snapshot.Container) {
	if !c.Running {
		return
	}
	if id := runningID(c); id != m.Run.ID {
		m.Run = run{ID: id, Index: c.RestartCount, Spec: Hash(c.Image, c.ResizeKey)}
		// Ready changed well after the start, so it must have been true in between.
		m.Run.WasReady = p.FirstSight && !c.StartedAt.IsZero() && f.Ready.Since.Sub(c.StartedAt) > clockSlack
	}
	if f.Node.BootID != "" && m.Run.Boot == 0 {
		m.Run.Boot = Hash(f.Node.BootID)
	}
	_, stranded := f.Stranded()
	m.Run.Stranded = stranded && !f.Node.Known
	m.Run.StopRequested = StopRequest(f) != ""
	m.Run.WasReady = m.Run.WasReady || c.Ready
}

// MayBeAStop is LooksStopped, less the OOM kills.
func (x *End) MayBeAStop() bool { return x.LooksStopped() && x.Reason != "OOMKilled" }
