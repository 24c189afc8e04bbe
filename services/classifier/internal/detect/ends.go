package detect

import (
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// CollectEnds queues the ends that a snapshot shows for the first time. A stale one can only add those of runs
// that nothing has accounted for, and no history: whether that still matters takes the pod's present state.
func CollectEnds(in Input, p *state.Pod, f *snapshot.Pod, fresh bool) {
	if p.Containers == nil {
		p.Containers = make([]state.Container, 0, len(f.Containers))
	}
	for i := range f.Containers {
		c := &f.Containers[i]
		m := p.Container(c.Name)
		if !c.Running && c.Waiting == nil && c.Ended == nil && c.Previous == nil {
			continue
		}
		// A new mirror pod inherits the counts and ends of containers that are older than it.
		history := !m.Known && (p.FirstSight || f.Static)
		if fresh && c.RestartCount < m.Count {
			m.Accounted, m.Run.Index = min(m.Accounted, c.RestartCount), min(m.Run.Index, c.RestartCount)
		}
		for _, shown := range []*snapshot.End{c.Previous, c.Ended} {
			if found, ok := m.NewEnd(c, shown); ok && (fresh || found.Run >= m.Accounted && !history) {
				found.Old = history
				queueEnd(in, p, f, c, m, found)
			}
		}
		if !fresh {
			continue
		}
		if c.RestartCount > m.Accounted && !history && !f.Terminal() {
			queueEnd(in, p, f, c, m, m.UnrecordedEnd(c))
		}
		m.Known, m.Count, m.Accounted = true, c.RestartCount, max(m.Accounted, c.RestartCount)
		m.FollowRun(p, f, c)
	}
}

func queueEnd(in Input, p *state.Pod, f *snapshot.Pod, c *snapshot.Container, m *state.Container, found state.End) {
	if !found.Old || m.Accounted > 0 {
		found.Missed = max(found.Run-m.Accounted, 0)
	}
	if h := m.History; h != nil && !h.LastFinished.IsZero() && found.Missed == 0 && found.StartedAt.After(h.LastFinished) {
		found.HeldBack = found.StartedAt.Sub(h.LastFinished)
	}
	found.Count, found.Seen, found.Labels = c.RestartCount, in.Now, state.Known(f.Labels)
	found.Routine, found.Cause = readStatus(p, f, c, m, &found)
	m.Accounted = max(m.Accounted, found.Run+1)
	m.MarkEnded(found.ID, found.FinishedAt)
	m.History.Pending = append(m.History.Pending, found)
}
