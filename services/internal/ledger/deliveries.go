package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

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
	data, err := record.Encode(&d)
	if err != nil {
		return err
	}
	return l.js.Conn().Publish(deliveriesPrefix+d.IncidentID+"."+Token(d.Sink)+"."+Token(d.EventType.Kind()), data)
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
		if d, err := record.Decode[client.Delivery](msg.Data); err == nil {
			all = append(all, *d)
		}
	}
	return all, nil
}
