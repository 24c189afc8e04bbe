package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// DeliveriesStream has a message for each delivery, which DecodeDelivery reads.
const DeliveriesStream = "DELIVERIES"

const (
	deliveriesPrefix = "crashfeed.deliveries."
	// Crashes have a subject of their own, so that a crash loop cannot push out the announcement.
	maxDeliveriesPerSubject = 30
	maxDeliveriesRead       = 2000
)

// NoteDelivery adds to an incident's history. It waits for no answer: the history explains, and decides nothing.
func (l *Ledger) NoteDelivery(d client.Delivery) error {
	if !isToken(d.IncidentID) {
		return nil
	}
	data, err := deliveryKind.Encode(new(storedDelivery(d)))
	if err != nil {
		return err
	}
	return l.js.Conn().Publish(deliveriesPrefix+d.IncidentID+"."+Token(d.Sink)+"."+Token(d.EventType.Kind()), data)
}

// History is Deliveries, and then the sinks that the incident is not routed to. Those store nothing about it, so
// their entries follow from the routes that the emitters have today.
func (l *Ledger) History(ctx context.Context, incident *event.Incident) ([]client.Delivery, error) {
	all, err := l.Deliveries(ctx, incident.ID)
	if err != nil {
		return nil, err
	}
	routes, err := l.Routes(ctx)
	if err != nil {
		return nil, err
	}
	for _, d := range all {
		if d.EventType != event.TypeCrash && d.Outcome != client.Dropped {
			delete(routes, d.Sink)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		if _, why := routes[name].Compile().Select(event.Event{Incident: incident}); why != "" {
			all = append(all, client.Delivery{
				At: incident.OpenedAt, Sink: name, IncidentID: incident.ID, EventType: event.TypeOpened, Outcome: client.Unrouted, Reason: why,
			})
		}
	}
	return all, nil
}

// Routes returns those that the emitters have today, by the sink's name.
func (l *Ledger) Routes(ctx context.Context) (map[string]policy.Route, error) {
	lists, err := l.Cursors.Values(ctx, SinkLists+".>")
	routes := map[string]policy.Route{}
	for _, list := range lists {
		for name, route := range list.Routes {
			routes[name] = route.policy()
		}
	}
	return routes, err
}

// Deliveries returns what each sink did with an incident's events, oldest first.
func (l *Ledger) Deliveries(ctx context.Context, incidentID string) ([]client.Delivery, error) {
	if !isToken(incidentID) {
		return nil, nil
	}
	var all []client.Delivery
	subject := jetstream.WithGetMsgSubject(deliveriesPrefix + incidentID + ".>")
	for next := uint64(1); len(all) < maxDeliveriesRead; {
		msg, err := l.deliveries.GetMsg(ctx, next, subject)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("read the deliveries of %s: %w", incidentID, err)
		}
		next = msg.Sequence + 1
		if d, err := DecodeDelivery(msg.Data); err == nil {
			all = append(all, d)
		}
	}
	return all, nil
}

// DecodeDelivery reads a message of DeliveriesStream.
func DecodeDelivery(data []byte) (client.Delivery, error) {
	d, err := deliveryKind.Decode(data)
	if err != nil {
		return client.Delivery{}, err
	}
	return client.Delivery(*d), nil
}
