package route

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/instant"
)

const (
	// maxInFlight bounds the concurrent sends to a channel that takes no digests.
	maxInFlight = 64

	// A channel gets calmMessages on a topic in any stormWindow. Past that it is in a storm, and gets whatever has
	// gathered once every stormGap: nine messages at most for a minute's failures, however they arrive.
	calmMessages = 6
	stormWindow  = time.Minute
	stormGap     = 20 * time.Second

	// Preexisting incidents come from every partition within seconds. Their digest waits for a lull.
	gatherLull = 5 * time.Second
	gatherMax  = time.Minute
)

// topic says which messages may share a digest.
type topic int

const (
	failures topic = iota
	recoveries
	preexisting
	// edits share none.
	edits
	topics
)

func (r *Router) topic(t *tracker, s step) topic {
	switch {
	case r.quiet(t, s):
		return edits
	case s.item.resolves():
		return recoveries
	case t.stillPreexisting(s.item.Event):
		return preexisting
	}
	return failures
}

// channel is one destination of a sink, with a pace of its own.
type channel struct {
	name     string
	lines    [topics]line
	inFlight int
	// notBefore follows from the pace and from Retry-After.
	notBefore   time.Time
	lastSuccess time.Time
	// stalled holds the trackers that began to fail since the last success.
	stalled map[*tracker]struct{}
}

// line holds the trackers that are ready to send on one topic.
type line struct {
	trackers []*tracker
	// waitingSince is when the line last began to wait or was served, and joinedAt when it last grew.
	waitingSince time.Time
	joinedAt     time.Time
	// sent holds the times of the last calmMessages messages.
	sent  []time.Time
	storm bool
}

func (r *Router) channel(name string) *channel {
	for _, c := range r.channels {
		if c.name == name {
			return c
		}
	}
	c := &channel{name: name, stalled: map[*tracker]struct{}{}}
	r.channels = append(r.channels, c)
	return c
}

func (c *channel) join(t *tracker, on topic, now time.Time) {
	l := &c.lines[on]
	if len(l.trackers) == 0 {
		l.waitingSince = now
		l.storm = l.storm && now.Before(l.lastSent().Add(stormGap))
	}
	l.trackers, l.joinedAt, t.inLine = append(l.trackers, t), now, true
}

func (c *channel) unused(now time.Time) bool {
	return c.inFlight == 0 && len(c.stalled) == 0 && now.Sub(instant.Latest(c.notBefore, c.lastSuccess)) > stormWindow &&
		!slices.ContainsFunc(c.lines[:], func(l line) bool { return len(l.trackers) > 0 })
}

func (l *line) lastSent() time.Time {
	if len(l.sent) == 0 {
		return time.Time{}
	}
	return l.sent[len(l.sent)-1]
}

// room is how many more messages fit in the window that ends now.
func (l *line) room(now time.Time) int {
	room := calmMessages
	for _, at := range l.sent {
		if now.Sub(at) <= stormWindow {
			room--
		}
	}
	return room
}

func (l *line) count(digest bool, now time.Time) {
	l.sent = append(l.sent[max(0, len(l.sent)+1-calmMessages):], now)
	l.storm = l.storm || digest || l.room(now) == 0
}

// due is when a line of a sink that takes digests may next send.
func (l *line) due(on topic) time.Time {
	switch {
	case on == preexisting:
		return instant.Earliest(l.joinedAt.Add(gatherLull), l.waitingSince.Add(gatherMax))
	case l.storm && on != edits:
		return l.lastSent().Add(stormGap)
	}
	return time.Time{}
}

// gathers reports whether all that waits should go as one digest.
func (l *line) gathers(on topic, now time.Time) bool {
	backlog := 0
	for _, t := range l.trackers {
		backlog += max(1, len(t.queue))
	}
	return on == preexisting || on != edits && (l.storm || backlog > l.room(now))
}

// serve starts what the channel may send now, and returns when it may go on, if time is all that it waits for.
func (r *Router) serve(c *channel, now time.Time) time.Time {
	// One at a time where there are digests, since each answer decides what the next message holds.
	for c.inFlight == 0 || !r.traits.Digests && c.inFlight < maxInFlight {
		on, due := r.nextLine(c, now)
		if due.IsZero() || due.After(now) {
			return due
		}
		l := &c.lines[on]
		digest := r.traits.Digests && l.gathers(on, now)
		taken := l.trackers[:1]
		if digest {
			taken = l.trackers
		}
		l.trackers, l.waitingSince = l.trackers[len(taken):], now
		if job := r.compose(c, on, taken, digest, now); job != nil {
			c.inFlight++
			c.notBefore = now.Add(r.interval)
			r.jobs = append(r.jobs, job)
		}
	}
	return time.Time{}
}

// nextLine picks the line that is due first, and of two the one that has waited longer. The time is zero if all are empty.
func (r *Router) nextLine(c *channel, now time.Time) (first topic, firstDue time.Time) {
	for on := range topics {
		l := &c.lines[on]
		if len(l.trackers) == 0 {
			continue
		}
		due := instant.Latest(now, c.notBefore)
		if r.traits.Digests {
			due = instant.Latest(due, l.due(on))
		}
		if firstDue.IsZero() || due.Before(firstDue) || due.Equal(firstDue) && l.waitingSince.Before(c.lines[first].waitingSince) {
			first, firstDue = on, due
		}
	}
	return first, firstDue
}
