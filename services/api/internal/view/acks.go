package view

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

// AckTarget is the incident, or the members of an outage, whose ack the caller may change. Only a View can make one.
type AckTarget struct {
	incidents []*event.Incident
	reach     *ledger.AckReach
}

// IncidentToAck returns history.ErrNotFound for another team's incident, and a 403 for one that the caller may only read.
func (v *View) IncidentToAck(ctx context.Context, id string) (AckTarget, error) {
	story, err := v.Story(ctx, id, nil)
	if err != nil {
		return AckTarget{}, err
	}
	if err := v.checkChange(story.Incident.Cluster, story.Incident.Namespace); err != nil {
		return AckTarget{}, err
	}
	return AckTarget{incidents: []*event.Incident{&story.Incident}}, nil
}

// OutageToAck is IncidentToAck for the outage that an incident is a member of. It reaches only the members that the caller may change.
func (v *View) OutageToAck(ctx context.Context, member string) (AckTarget, error) {
	seen, err := v.Outage(ctx, member, nil)
	if err != nil {
		return AckTarget{}, err
	}
	if !slices.ContainsFunc(seen.Members, func(m client.OutageMember) bool {
		return m.State == seen.State && v.mayChange(m.Cluster, m.Namespace)
	}) {
		return AckTarget{}, httperr.New(http.StatusForbidden, "%.100s may only read the members of this outage", v.As())
	}
	// Later members are found among everybody's incidents, so the root must be the one that those have.
	all, err := v.from.allOutages(ctx)
	if err != nil {
		return AckTarget{}, err
	}
	whole := all.Of(member)
	if whole == nil {
		return AckTarget{}, history.ErrNoOutage
	}
	group := ackGroup(whole)
	reach := &ledger.AckReach{Root: group.Root}
	for _, area := range v.caller.Changes() {
		reach.Scopes = append(reach.Scopes, ledger.AckScope{Clusters: area.Clusters, Namespaces: area.Namespaces})
	}
	return AckTarget{group.Members, reach}, nil
}

// Acknowledge stores an ack, which is a snooze if it lasts only so long.
func (v *View) Acknowledge(ctx context.Context, target AckTarget, by, comment string, lasts time.Duration) (client.Ack, error) {
	return v.from.Ledger.Acknowledge(ctx, target.incidents, ledger.AckRequest{By: by, As: v.As(), Comment: comment, For: lasts, Reach: target.reach})
}

// Unacknowledge removes the target's acks, if it has any.
func (v *View) Unacknowledge(ctx context.Context, target AckTarget) error {
	// A member that has just joined has no ack of its own to remove until then.
	if err := v.from.spreadAcks(ctx, new(spread)); err != nil && !errors.Is(err, ledger.ErrConflict) {
		return err
	}
	return v.from.Ledger.Unacknowledge(ctx, target.incidents, ledger.AckRequest{As: v.As(), Reach: target.reach})
}

// Acks tells of the acks of incidents and outages that came from this view. The zero value has none.
type Acks struct {
	stored  ledger.Acks
	outages *history.Grouping
	now     time.Time
	// among remembers the answer for each outage's members.
	among map[*outage.Outage]map[string]*ledger.AckChange
}

// Acks reads them as they are now.
func (v *View) Acks(ctx context.Context) (Acks, error) {
	stored, err := v.from.Ledger.Acks(ctx)
	if err != nil || len(stored) == 0 {
		return Acks{}, err
	}
	outages, err := v.from.allOutages(ctx)
	if err != nil {
		return Acks{}, err
	}
	return Acks{stored, outages, time.Now(), map[*outage.Outage]map[string]*ledger.AckChange{}}, nil
}

// Of returns the ack that is in force for an incident, or nil.
func (a Acks) Of(in *event.Incident) *client.Ack { return a.inForce(in).Public() }

func (a Acks) inForce(in *event.Incident) *ledger.AckChange {
	if len(a.stored) == 0 || in.State != event.Open {
		return nil
	}
	o := a.outages.Of(in.ID)
	if o == nil {
		return a.stored.Of(in, a.now)
	}
	if a.among[o] == nil {
		a.among[o] = a.stored.Among(ackGroup(o), a.now)
	}
	return a.among[o][in.ID]
}

// Mark gives an outage's members their acks, and the outage the latest of those if no open member lacks one.
func (a Acks) Mark(o *client.Outage) {
	all := true
	for i, m := range o.Members {
		ack := a.Of(&event.Incident{ID: m.IncidentID, State: m.State, Severity: o.Severity})
		if o.Members[i].Ack = ack; ack == nil {
			all = all && m.State != event.Open
		} else if o.Ack == nil || ack.At.After(o.Ack.At) {
			o.Ack = ack
		}
	}
	if !all {
		o.Ack = nil
	}
}

// Changes returns an incident's latest acks and their ends, the oldest first.
func (a Acks) Changes(in *event.Incident) (changes []ledger.AckChange) {
	if log := a.stored[in.ID]; log != nil {
		changes = slices.Clone(log.Changes)
	}
	// A member that has just joined has its outage's ack before that is stored for it.
	if ack := a.inForce(in); ack != nil && !slices.ContainsFunc(changes, func(c ledger.AckChange) bool { return c.ID == ack.ID }) {
		changes = append(changes, *ack)
	}
	return changes
}

func (s *Sources) allOutages(ctx context.Context) (*history.Grouping, error) {
	return s.History.Grouping(ctx, history.Sight{Scope: scope.Everything()})
}

func ackGroup(o *outage.Outage) ledger.AckGroup {
	g := ledger.AckGroup{Root: o.Root.String()}
	for _, m := range o.Members {
		g.Members = append(g.Members, m.Incident)
	}
	return g
}
