package kubecache

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// CRI-O wipes its containers when a node boots, so no end says that the node restarted. Where the Node object cannot be seen,
// two things still do: a pod that was stranded comes back with none of its runs, or the containers of several pods vanish together.

// together is how far apart the pods of one node come back after a reboot.
const together = 2 * time.Minute

// withReboot adds those signs to the presence of a pod whose node is not known.
func (pr presence) withReboot(before presence, p *snapshot.Pod) presence {
	if !pr.active || !p.DeleteBy.IsZero() || pr.stranded {
		return pr
	}
	if before.stranded && allRegular(p, func(c *snapshot.Container) bool { return !c.Running || c.StartedAt.After(before.strandedSince) }) {
		pr.interrupted = instant.Latest(pr.interrupted, before.strandedSince)
		return pr
	}
	if pr.interrupted.IsZero() && allRegular(p, func(c *snapshot.Container) bool { return c.Ended.Vanished() || c.Ended == nil && c.Previous.Vanished() }) {
		back := p.Ready.Since
		running := slices.IndexFunc(p.Containers, func(c snapshot.Container) bool { return c.Running })
		if running >= 0 {
			back = p.Containers[running].StartedAt
		}
		pr.vanished, pr.interrupted = true, back
		if !before.interrupted.IsZero() && (running >= 0 || back.Sub(before.interrupted) < together) {
			pr.vanished, pr.interrupted = before.vanished, before.interrupted // It is still the same reboot.
		}
	}
	return pr
}

func allRegular(p *snapshot.Pod, holds func(*snapshot.Container) bool) bool {
	for i := range p.Containers {
		if c := &p.Containers[i]; c.Role == snapshot.Regular && !holds(c) {
			return false
		}
	}
	return len(p.Containers) > 0
}

// wipedAt is when containers last vanished from the node, if they did so from more than one pod. Otherwise it is zero.
func (n *node) wipedAt() time.Time {
	var newest, second time.Time
	for _, p := range n.pods {
		if at := p.presence.interrupted; p.presence.vanished && at.After(newest) {
			newest, second = at, newest
		} else if p.presence.vanished {
			second = instant.Latest(second, at)
		}
	}
	if second.IsZero() || newest.Sub(second) >= together {
		return time.Time{}
	}
	return second
}

// noteWipe tells the node's pods when wipedAt has come to be set, or has ceased to be.
func (b *Builder) noteWipe(n *node) {
	if wiped := !n.wipedAt().IsZero(); wiped != n.wiped {
		n.wiped = wiped
		for _, p := range n.pods {
			b.rejoin(p)
		}
	}
}
