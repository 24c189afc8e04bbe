package view

import (
	"context"
	"fmt"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// maxVerdicts is the most records of one workload's name that are read from a partition.
const maxVerdicts = 1000

func (v *View) inventoryBounds() inventory.Within {
	if v.SeesEverything() {
		return nil
	}
	return v.caller.Sees().Owns
}

// Pods returns one page of the pods that match.
func (v *View) Pods(ctx context.Context, q inventory.Query) (client.List[client.Pod], error) {
	q.Within = v.inventoryBounds()
	return inventory.Pods(ctx, v.from.Store, v.from.Partitions, q)
}

// Claims returns one page of the claims that pods use.
func (v *View) Claims(ctx context.Context, q inventory.ClaimQuery) (client.List[client.Claim], error) {
	q.Within = v.inventoryBounds()
	return inventory.Claims(ctx, v.from.Store, v.from.Partitions, q)
}

// Verdicts returns what was decided about the workloads of that name.
func (v *View) Verdicts(ctx context.Context, namespace, workload string) ([]*record.Verdicts, error) {
	ranges := make([]store.Range, v.from.Partitions)
	for partition := range ranges {
		ranges[partition] = store.Range{Partition: partition, Prefix: record.VerdictsPrefix(namespace, workload), Limit: maxVerdicts}
	}
	entries, err := v.from.Store.Range(ctx, store.Verdicts, ranges)
	if err != nil {
		return nil, err
	}
	var keys []store.Key
	for partition := range entries {
		for _, entry := range entries[partition] {
			keys = append(keys, store.Key{Partition: partition, Name: entry.Key})
		}
	}
	values, err := v.from.Store.Get(ctx, store.Verdicts, keys)
	if err != nil {
		return nil, err
	}
	var records []*record.Verdicts
	for i, value := range values {
		if value == nil {
			continue
		}
		r, err := record.VerdictsKind.Decode(value)
		if err != nil {
			return nil, fmt.Errorf("verdicts %s: %w", keys[i].Name, err)
		}
		if v.sees(r.Cluster, r.Namespace) {
			records = append(records, r)
		}
	}
	return records, nil
}
