package snapshot

import (
	"encoding/json"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Listing is what the inventory needs of a Pod. A whole list of them can wait for a commit.
type Listing struct {
	Namespace, Name, UID, Node, Phase, Ignored string
	Workload                                   event.Ref
	Created                                    time.Time
	Inventory                                  json.RawMessage
}

// Listing returns the pod's.
func (p *Pod) Listing() *Listing {
	return &Listing{
		Namespace: p.Namespace, Name: p.Name, UID: p.UID, Node: p.Node.Name, Phase: p.Phase, Ignored: p.Ignored,
		Workload: p.Workload, Created: p.Created, Inventory: p.Inventory,
	}
}
