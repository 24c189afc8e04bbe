package view

import (
	"context"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// Deliveries returns what each sink did about an incident that came from this view.
func (v *View) Deliveries(ctx context.Context, incident *event.Incident) ([]client.Delivery, error) {
	return v.from.Ledger.History(ctx, incident)
}
