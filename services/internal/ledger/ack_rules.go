package ledger

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/selector"
)

// This file says which ack covers an incident. It does no I/O and reads no clock.

var ackKind = record.Kind[AckLog]{Name: "ack", Version: 1}

// Acks holds the log of each incident that has had an ack, by the incident's id. Nothing in it ever changes.
type Acks map[string]*AckLog

// AckLog is what is stored of one incident's acks. An ack is never stored under a workload, so it cannot reach the next incident.
type AckLog struct {
	// FirstAt is when the incident was first acknowledged, whatever followed.
	FirstAt time.Time `json:"firstAt,omitzero"`
	// Changes holds the latest few, the oldest first.
	Changes []AckChange `json:"changes"`
	// ClosedAt is when the incident was first found to be open no longer.
	ClosedAt time.Time `json:"closedAt,omitzero"`
}

// AckVerb says what an AckChange does.
type AckVerb string

// The verbs.
const (
	AckGiven   AckVerb = "ack"
	AckRemoved AckVerb = "unack"
	// AckVoided ends an outage's ack, because a member has raised the outage's severity.
	AckVoided AckVerb = "void"
)

// AckChange is an ack, or the end of one.
type AckChange struct {
	// ID is the same in every incident that one request changed.
	ID      string    `json:"id"`
	Verb    AckVerb   `json:"verb"`
	By      string    `json:"by,omitempty"`
	As      string    `json:"as,omitempty"`
	At      time.Time `json:"at"`
	Comment string    `json:"comment,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	// Severity is the highest that it covers. An incident's never falls, so an ack that is void stays so.
	Severity event.Severity `json:"severity,omitempty"`
	// Reach is set in a change to an outage or a page, which also holds for later members.
	Reach *AckReach `json:"reach,omitempty"`
}

// AckReach says which members a change is for: those of one page, or those of an outage within some scopes.
type AckReach struct {
	// Page is the name that PageName gives.
	Page string `json:"page,omitempty"`
	// Root is the outage's at the time.
	Root   string     `json:"root,omitempty"`
	Scopes []AckScope `json:"scopes,omitempty"`
}

// AckScope holds globs. It is one area of a grant, in which only "*" reaches an incident that has no namespace.
type AckScope struct {
	Clusters   []string `json:"clusters,omitempty"`
	Namespaces []string `json:"namespaces,omitempty"`
}

// AckGroup is the incidents of one outage or page, with those that have ended.
type AckGroup struct {
	Members []*event.Incident
	// Root names what they have in common. Page is empty unless they are those of a page.
	Root, Page string
}

// PageName names one of a sink's pages in an AckReach or an AckGroup.
func PageName(sink, page string) string { return sink + "/" + page }

// Public returns an ack as the api gives it, or nil for none.
func (c *AckChange) Public() *client.Ack {
	if c == nil {
		return nil
	}
	return &client.Ack{By: c.By, As: c.As, At: c.At, Comment: c.Comment, Until: c.Until}
}

func (c *AckChange) covers(in *event.Incident, now time.Time) bool {
	return c != nil && c.Verb == AckGiven && in.State != event.Resolved && in.Severity.Rank() <= c.Severity.Rank() &&
		(c.Until.IsZero() || now.Before(c.Until))
}

func (r *AckReach) includes(in *event.Incident) bool {
	return r.Page != "" || slices.ContainsFunc(r.Scopes, func(s AckScope) bool {
		return selector.Granted(s.Clusters, in.Cluster) && selector.Granted(s.Namespaces, in.Namespace)
	})
}

func (l *AckLog) last() *AckChange {
	if l == nil || len(l.Changes) == 0 {
		return nil
	}
	return &l.Changes[len(l.Changes)-1]
}

func (l *AckLog) has(id string) bool {
	return l != nil && slices.ContainsFunc(l.Changes, func(c AckChange) bool { return c.ID == id })
}

// FirstAt is when an incident was first acknowledged, or zero. It is known for a week after the incident's end, if there is room.
func (a Acks) FirstAt(incidentID string) time.Time {
	if log := a[incidentID]; log != nil {
		return log.FirstAt
	}
	return time.Time{}
}

// MaySpread is false if SpreadAcks has nothing to do for any outage.
func (a Acks) MaySpread() bool {
	for _, log := range a {
		if log != nil && log.ClosedAt.IsZero() && slices.ContainsFunc(log.Changes, func(c AckChange) bool { return c.Reach != nil && c.Reach.Page == "" }) {
			return true
		}
	}
	return false
}

// Of returns the ack that is stored for an incident, if it is in force.
func (a Acks) Of(in *event.Incident, now time.Time) *AckChange {
	if last := a[in.ID].last(); last.covers(in, now) {
		return last
	}
	return nil
}

// Among is Of for each member of a group, by its id. It also knows what the group's ack means for later members,
// which SpreadAcks may not have stored yet.
func (a Acks) Among(g AckGroup, now time.Time) map[string]*AckChange {
	inForce := map[string]*AckChange{}
	if len(a) == 0 {
		return inForce
	}
	shared := a.sharedIn(g)
	for _, in := range g.Members {
		if change, void := a.latestFor(in, shared); !void && change.covers(in, now) {
			inForce[in.ID] = change
		}
	}
	return inForce
}

// sharedChange is a change to a whole group.
type sharedChange struct {
	*AckChange
	// holders has the workload of each member whose log has it.
	holders map[workloadKey]string
	// void is true if a member has raised the group's severity.
	void bool
}

type workloadKey struct{ cluster, namespace, kind, name string }

func workloadOf(in *event.Incident) workloadKey {
	return workloadKey{in.Cluster, in.Namespace, in.Workload.Kind, in.Workload.Name}
}

// sharedIn returns the changes that were made to this group. A member that has moved here from another brings none along.
func (a Acks) sharedIn(g AckGroup) map[string]*sharedChange {
	shared := map[string]*sharedChange{}
	for _, in := range g.Members {
		log := a[in.ID]
		if log == nil {
			continue
		}
		for i, c := range log.Changes {
			if c.Reach == nil || c.Reach.Page != "" && c.Reach.Page != g.Page {
				continue
			}
			if shared[c.ID] == nil {
				shared[c.ID] = &sharedChange{AckChange: &log.Changes[i], holders: map[workloadKey]string{}}
			}
			shared[c.ID].holders[workloadOf(in)] = in.ID
		}
	}
	for id, c := range shared {
		// When the root is found further on, the members move to it together.
		if c.Reach.Page == "" && c.Reach.Root != g.Root && len(c.holders) < 2 {
			delete(shared, id)
			continue
		}
		c.void = c.Verb == AckGiven && slices.ContainsFunc(g.Members, func(in *event.Incident) bool {
			return in.Severity.Rank() > c.Severity.Rank() && c.Reach.includes(in)
		})
	}
	return shared
}

// latestFor returns the change that decides for a member: the latest of its own and its group's.
func (a Acks) latestFor(in *event.Incident, shared map[string]*sharedChange) (latest *AckChange, void bool) {
	latest = a[in.ID].last()
	for _, c := range shared {
		// A workload that fails again has its next incident, which no ack may mute.
		holder, held := c.holders[workloadOf(in)]
		again := held && holder != in.ID && c.Verb == AckGiven
		if !again && (latest == nil || c.At.After(latest.At)) && c.Reach.includes(in) {
			latest = c.AckChange
		}
	}
	return latest, latest != nil && shared[latest.ID] != nil && shared[latest.ID].void
}
