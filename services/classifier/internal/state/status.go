package state

import "github.com/crashfeed/crashfeed/services/internal/snapshot"

// flags is how a pod counts in its workload.
type flags uint16

const (
	// IsLive is neither ended nor being deleted.
	IsLive flags = 1 << iota
	IsReady
	// IsFailing has a cause now. IsSuspect has a timer that runs toward one.
	IsFailing
	IsSuspect
	// IsUnrecovered failed in the open incident and is not ready yet. IsFailed has failed for good in it.
	IsUnrecovered
	IsFailed
	// IsStranded sits on a lost node. IsOnDownNode belongs to a node that is down, and nothing will replace it.
	IsStranded
	IsOnDownNode
	IsStuck
	isPresent
	// isIgnored is present and ignored. isLiveAndWatched is live and not ignored.
	isIgnored
	isLiveAndWatched
	// IsExcused is live and not ready, with a cause that an annotation ignores.
	IsExcused
)

// counts sums a workload's pods by their flags, so that an update costs the same whatever its size.
type counts struct{ Live, Ready, Failing, Suspect, Unrecovered, Failed, Stranded, OnDownNode, Stuck, Present, Ignored, LiveAndWatched, Excused int }

func (c *counts) add(s flags, sign int) {
	counters := [...]*int{
		&c.Live, &c.Ready, &c.Failing, &c.Suspect, &c.Unrecovered, &c.Failed, &c.Stranded, &c.OnDownNode, &c.Stuck, &c.Present, &c.Ignored, &c.LiveAndWatched,
		&c.Excused,
	}
	for bit, counter := range counters {
		if s&(1<<bit) != 0 {
			*counter += sign
		}
	}
}

// Is reports whether the pod has any of the flags.
func (p *Pod) Is(s flags) bool { return p.Flags&s != 0 }

// Set sets or clears one flag, and keeps the workload's counts right.
func (p *Pod) Set(s flags, on bool) {
	if p.Is(s) == on {
		return
	}
	p.Flags ^= s
	if on {
		p.Workload.Count.add(s, 1)
	} else {
		p.Workload.Count.add(s, -1)
	}
}

// takeFlags sets the flags that the snapshot alone decides.
func (p *Pod) takeFlags() {
	f := p.Snapshot
	live := !f.Terminal() && f.DeleteBy.IsZero()
	lost := !f.Terminal() && onLostNode(f)
	ofNode := f.Static || p.Workload.Ref.Kind == kindDaemonSet
	p.Set(isPresent, true)
	p.Set(IsLive, live)
	p.Set(IsReady, live && f.Ready.True && !lost && p.Termination == nil && Interruption(f) == nil)
	p.Set(isIgnored, f.Ignored != "")
	p.Set(isLiveAndWatched, live && f.Ignored == "")
	p.Set(IsFailed, p.Is(IsFailed) && f.Ignored == "")
	p.Set(IsOnDownNode, lost && ofNode)
	p.Set(IsStranded, lost && !f.Static && (!ofNode || !p.PlannedOutage))
}

func onLostNode(f *snapshot.Pod) bool {
	if f.Node.Known {
		return f.Node.Down && !f.Node.Joining()
	}
	_, stranded := f.Stranded()
	return stranded
}

// Well reports whether no rule has anything to do with the pod as it stands.
func (p *Pod) Well() bool {
	if !p.Is(IsReady) || p.Termination != nil || p.HasPending() {
		return false
	}
	if p.Snapshot != nil {
		for i := range p.Snapshot.Containers {
			if c := &p.Snapshot.Containers[i]; c.Waiting != nil || c.Ended != nil && c.Ended.ExitCode != 0 {
				return false
			}
		}
	}
	return true
}

// Interruption returns the end that the node's restart left, if no container has run since.
func Interruption(f *snapshot.Pod) (cut *snapshot.End) {
	for i := range f.Containers {
		switch c := &f.Containers[i]; {
		case c.Running:
			return nil
		case c.Ended.Interrupted():
			cut = c.Ended
		case c.Ended == nil && c.Previous.Interrupted():
			cut = c.Previous
		}
	}
	return cut
}
