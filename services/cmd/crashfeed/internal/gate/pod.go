package gate

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	// recently is how long restarts are held against a pod. After a run that long the kubelet, too, forgets a crash loop.
	recently = 10 * time.Minute
	// logWait is how long after a container's end a verdict waits for its log.
	logWait = 4 * time.Second
	// maxEvents is how many are kept of one object.
	maxEvents = 32

	backOff = "CrashLoopBackOff"
)

// pod is what has been seen of one.
type pod struct {
	*snapshot.Pod
	deleted bool
	// soaking is true if it was ready when the last soak began.
	soaking bool
	events  events
	// logs is by container id, and crashes counts by container name.
	logs    map[string]*runLog
	crashes map[string]int
	// lastCrash is the newest, and looped the newest that was not its container's first.
	lastCrash, looped *crash
	trouble           trouble
}

// runLog is the log of one run. It is nil until it comes, which it was promised to by due.
type runLog struct {
	log *snapshot.Log
	due time.Time
}

// crash is one that the engine reported, with the pod's snapshot at that time.
type crash struct {
	*event.Crash
	at    time.Time
	pod   *pod
	shown *snapshot.Pod
	// before is the same container's previous one, in case the kubelet no longer has this one's log.
	before *crash
}

// events holds the newest version of each, oldest first.
type events []*snapshot.Event

func (list events) with(e *snapshot.Event) events {
	list = append(slices.DeleteFunc(list, func(old *snapshot.Event) bool { return old.UID == e.UID }), e)
	return list[max(len(list)-maxEvents, 0):]
}

func (p *pod) live() bool { return !p.deleted && p.DeleteBy.IsZero() && !p.Terminal() }

func (p *pod) well() bool { return p.live() && p.Ready.True }

func countPods(pods []*pod, matches func(*pod) bool) (n int) {
	for _, p := range pods {
		if matches(p) {
			n++
		}
	}
	return n
}

func (p *pod) take(s *snapshot.Pod, deleted bool, now time.Time) {
	p.Pod, p.deleted, p.trouble.fresh = s, deleted, false
	for _, c := range s.Containers {
		for _, end := range []*snapshot.End{c.Previous, c.Ended} {
			if end != nil && end.LogPending && p.logs[end.ID] == nil {
				p.logs[end.ID] = &runLog{due: now.Add(logWait)}
			}
		}
	}
}

func (p *pod) takeLog(log *snapshot.Log) { p.logs[log.ContainerID] = &runLog{log: log} }

func (p *pod) takeCrash(c *event.Crash, earlier bool, now time.Time) {
	count := p.crashes[c.Container] + 1 + c.MissedRestarts
	switch {
	case c.Cause == event.Evicted:
		count = 0 // The pod is over, and its replacement is judged by itself.
	case c.Cause == event.ExitLoop:
		count = max(count, fatalCrashes) // It takes several exits to make one.
	case earlier && p.looping(c.Container, now):
		count = c.Run + 1
	case earlier:
		count = 1
	}
	p.crashes[c.Container] = count
	next := &crash{Crash: c, at: now, pod: p, shown: p.Pod}
	if last := p.lastCrash; last != nil && last.Container == c.Container {
		next.before, last.before = last, nil
	}
	if p.lastCrash = next; count >= fatalCrashes {
		p.looped = next
	}
}

// looping reports whether the restarts that a container had before we looked are part of what is wrong now.
func (p *pod) looping(container string, now time.Time) bool {
	return slices.ContainsFunc(p.Containers, func(c snapshot.Container) bool {
		backingOff := c.Waiting != nil && c.Waiting.Reason == backOff
		return c.Name == container && !c.Ready && (backingOff || now.Sub(p.Created) < recently)
	})
}

// log is nil if there is none, or it is empty.
func (c *crash) log() *snapshot.Log {
	if l := c.pod.logs[c.ContainerID]; l != nil && l.log != nil && l.log.Text != "" {
		return l.log
	}
	return nil
}

func (c *crash) awaitsLog(now time.Time) bool {
	l := c.pod.logs[c.ContainerID]
	return l != nil && now.Before(l.due)
}

func restarts(p *snapshot.Pod) (sum int) {
	for _, c := range p.Containers {
		sum += c.RestartCount
	}
	return sum
}

// witness returns a pod that says only whether it runs well, and so cannot be taken for the one that fails.
func witness(p *snapshot.Pod, now time.Time) *snapshot.Pod {
	well := p.Ready.True && !slices.ContainsFunc(p.Containers, func(c snapshot.Container) bool {
		return c.RestartCount > 1 && c.Previous != nil && now.Sub(c.Previous.FinishedAt) < recently
	})
	return &snapshot.Pod{
		Namespace: p.Namespace, Name: p.Name, UID: p.UID, Created: p.Created, Chain: p.Chain, Revision: p.Revision, RestartPolicy: p.RestartPolicy,
		Node: snapshot.PodNode{Name: p.Node.Name}, Phase: "Running", Ready: snapshot.Condition{True: well, Since: p.Ready.Since}, ContainersReady: well, SandboxReady: true,
	}
}
