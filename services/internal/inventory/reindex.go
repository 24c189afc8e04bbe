package inventory

import (
	"context"
	"slices"

	"github.com/crashfeed/crashfeed/services/internal/store"
)

// outdated starts an entry that every pod stored by release 0.1 has. While any is left, queries read the records.
const outdated = "t"

// Reindex makes a partition's index anew from its records, if release 0.1 wrote any of them. Commit gets the writes, some at
// a time, and nothing else may change the partition meanwhile.
func Reindex(ctx context.Context, from store.Writer, partition int, commit func([]store.Write) error) error {
	counts, err := from.Count(ctx, store.Pods, []store.Range{{Partition: partition, Prefix: outdated}})
	if err != nil || counts[0] == 0 {
		return err
	}
	var writes []store.Write
	err = from.Scan(ctx, partition, store.Pods, func(key string, value []byte) error {
		// A record that cannot be read keeps its value, and is listed again with its pod's next snapshot.
		write := store.Write{Table: store.Pods, Key: key, Value: slices.Clone(value)}
		if record, err := decode(value); err == nil {
			write = record.write(key, record.entries())
		}
		if writes = append(writes, write); len(writes) < chunk {
			return nil
		}
		full := writes
		writes = nil
		return commit(full)
	})
	if err != nil || len(writes) == 0 {
		return err
	}
	return commit(writes)
}
