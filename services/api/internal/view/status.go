package view

import (
	"context"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// Status is the health of the pipeline.
func (v *View) Status(ctx context.Context) (client.Status, error) {
	status, err := v.from.Pipeline.Status(ctx)
	status.OpenIncidents = v.from.History.OpenIncidents(v.caller.Sees())
	return status, err
}
