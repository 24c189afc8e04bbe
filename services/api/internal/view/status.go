package view

import (
	"context"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// Status is the health of the pipeline, as far as it serves the caller's clusters and namespaces.
func (v *View) Status(ctx context.Context) (client.Status, error) {
	status, err := v.from.Pipeline.StatusWithin(ctx, v.caller.Sees())
	status.OpenIncidents = v.from.History.OpenIncidents(v.caller.Sees())
	return status, err
}
