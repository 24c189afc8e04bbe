// Package store is the classifier's memory: per partition, tables of opaque records, a checkpoint and an
// outbox, all changed by one compare-and-swap batch. It holds no rule.
package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// ErrConflict means that the partition's checkpoint is not the one that the batch was built on.
var ErrConflict = errors.New("the checkpoint has moved")

// ErrOverLimit means that Redis has reached its maxmemory, and wrote nothing for that reason.
var ErrOverLimit = errors.New("out of memory: raise Redis's maxmemory")

// Diagnose says what an error from a store means for the task that met it.
func Diagnose(err error) (client.Reason, error) {
	// Redis and bbolt pass on only the system's words.
	full := slices.ContainsFunc([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}, func(errno syscall.Errno) bool {
		return strings.Contains(strings.ToLower(err.Error()), errno.Error())
	})
	if full || errors.Is(err, ErrOverLimit) {
		return client.StorageFull, err
	}
	return client.StoreUnavailable, err
}

// Table names a set of records within a partition.
type Table string

// The tables.
const (
	// Engine holds the engine's own records, and Newest each incident's newest event. The others are views for the api.
	Engine    Table = "engine"
	Newest    Table = "newest"
	Pods      Table = "pods"
	Incidents Table = "incidents"
	Verdicts  Table = "verdicts"
	Sources   Table = "sources"
)

// Checkpoint says how far a partition's records have come. The zero value is that of an empty partition.
type Checkpoint struct {
	// Stream is the creation time of the snapshot stream in Unix nanoseconds, and Sequence the last message applied.
	Stream   int64
	Sequence uint64
	// Commit is a random number that tells apart two commits at one sequence.
	Commit uint64
}

// Head is a partition's checkpoint and the events that were committed but are not known to be published.
type Head struct {
	Checkpoint Checkpoint
	Outbox     []byte
}

// Write puts one record, or deletes it if Value is nil.
type Write struct {
	Table Table
	Key   string
	Value []byte
	// Index lists the record's entries in its table's ordered index. They replace those that it had.
	Index []string
}

// Batch is applied whole or not at all.
type Batch struct {
	Expect Checkpoint
	Head   Head
	Writes []Write
	// OverLimit has the batch written even if Redis has reached its maxmemory.
	OverLimit bool
}

// Writer is the classifier's side of a store.
type Writer interface {
	Head(ctx context.Context, partition int) (Head, error)
	// Scan visits every record of a table, possibly twice and in any order. Value is valid only during the call.
	Scan(ctx context.Context, partition int, table Table, visit func(key string, value []byte) error) error
	// Count is the Reader's.
	Count(ctx context.Context, table Table, ranges []Range) ([]int, error)
	// Commit returns ErrConflict or ErrOverLimit if it wrote nothing for that reason. After any other error the outcome is unknown.
	Commit(ctx context.Context, partition int, batch Batch) error
	// ClearOutbox empties the outbox if the checkpoint is still at.
	ClearOutbox(ctx context.Context, partition int, at Checkpoint) error
}
