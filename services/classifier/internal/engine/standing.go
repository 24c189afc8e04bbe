package engine

import "github.com/crashfeed/crashfeed/services/internal/snapshot"

// standing is how a pod counts in its workload.
type standing uint16

const (
	// isLive is neither ended nor being deleted.
	isLive standing = 1 << iota
	isReady
	// isFailing has a cause now; isSuspect has a timer that runs toward one.
	isFailing
	isSuspect
	// isAiling failed in the open incident and is not ready yet; isDead died in it.
	isAiling
	isDead
	// isStranded sits on a lost node. isAway belongs to a node that is down, and nothing will replace it.
	isStranded
	isAway
	isStuck
	isPresent
	// isIgnored is present and ignored; isHeeded is live and not.
	isIgnored
	isHeeded
)

// census sums a workload's standings, so that an update costs the same whatever its size.
type census struct{ live, ready, failing, suspect, ailing, dead, stranded, away, stuck, present, ignored, heeded int }

func (c *census) add(s standing, sign int) {
	counters := [...]*int{
		&c.live, &c.ready, &c.failing, &c.suspect, &c.ailing, &c.dead, &c.stranded, &c.away, &c.stuck, &c.present, &c.ignored, &c.heeded,
	}
	for bit, counter := range counters {
		if s&(1<<bit) != 0 {
			*counter += sign
		}
	}
}

func (p *pod) is(s standing) bool { return p.Standing&s != 0 }

func (p *pod) set(s standing, on bool) {
	if p.is(s) == on {
		return
	}
	p.Standing ^= s
	if on {
		p.workload.count.add(s, 1)
	} else {
		p.workload.count.add(s, -1)
	}
}

// takeStanding sets the part of the standing that the snapshot alone decides.
func (p *pod) takeStanding() {
	f := p.Facts
	live := !f.Terminal() && f.DeleteBy.IsZero()
	lost := !f.Terminal() && onLostNode(f)
	ofNode := f.Static || p.workload.Ref.Kind == kindDaemonSet
	p.set(isPresent, true)
	p.set(isLive, live)
	p.set(isReady, live && f.Ready.True && !lost && p.Doom == nil && interruption(f) == nil)
	p.set(isIgnored, f.Ignored != "")
	p.set(isHeeded, live && f.Ignored == "")
	p.set(isDead, p.is(isDead) && f.Ignored == "")
	p.set(isAway, lost && ofNode)
	p.set(isStranded, lost && !f.Static && (!ofNode || !p.PlannedOutage))
}

func onLostNode(f *snapshot.Pod) bool {
	if f.Node.Known {
		return f.Node.Down
	}
	_, stranded := f.Stranded()
	return stranded
}

// well reports whether no rule has anything to do with the pod as it stands.
func (p *pod) well() bool {
	if !p.is(isReady) || p.Doom != nil || p.hasPending() {
		return false
	}
	if p.Facts != nil {
		for i := range p.Facts.Containers {
			if c := &p.Facts.Containers[i]; c.Waiting != nil || c.Ended != nil && c.Ended.ExitCode != 0 {
				return false
			}
		}
	}
	return true
}
