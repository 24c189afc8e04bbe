package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// formatVersion is that of the layout in Redis and in the file. Records carry their own.
const formatVersion = 1

// ErrNewerFormat marks a store that a later release wrote.
var ErrNewerFormat = errors.New("the store has a newer format")

// Store is either back end.
type Store interface {
	Writer
	Reader
	Ping(ctx context.Context) error
	Close() error
}

// Reader is the api's side of a store. A method that takes many requests makes one round trip,
// and answers them in their order.
type Reader interface {
	Head(ctx context.Context, partition int) (Head, error)
	Scan(ctx context.Context, partition int, table Table, visit func(key string, value []byte) error) error
	// Get returns nil for a record that does not exist.
	Get(ctx context.Context, table Table, keys []Key) ([][]byte, error)
	Range(ctx context.Context, table Table, ranges []Range) ([][]Entry, error)
	// Visit passes over all entries of the ranges, in any order and without holding them all. It takes many round trips.
	// Each must not call the store.
	Visit(ctx context.Context, table Table, ranges []Range, each func(partition int, e Entry)) error
	// Count says how many entries Range would return without a Limit.
	Count(ctx context.Context, table Table, ranges []Range) ([]int, error)
}

// Key names a record of a table.
type Key struct {
	Partition int
	Name      string
}

// Entry is one of a record's index entries. Entries sort bytewise by Index, a zero byte, and Key.
type Entry struct {
	Index string
	Key   string
}

// Range selects the entries of one partition that start with Prefix.
type Range struct {
	Partition int
	Prefix    string
	// After, if set, is the last entry of the previous page. It need not exist any more.
	After   Entry
	Reverse bool
	// Limit is the most entries to return. Zero means all.
	Limit int
}

func (e Entry) member() string { return e.Index + "\x00" + e.Key }

func entryOf(member string) Entry {
	cut := strings.LastIndexByte(member, 0)
	return Entry{Index: member[:max(cut, 0)], Key: member[cut+1:]}
}

// bounds returns the range as members from low up to but without high. An empty high is no bound.
func (r Range) bounds() (low, high string) {
	low = r.Prefix
	for i := len(low) - 1; i >= 0 && high == ""; i-- {
		if low[i] != 0xff {
			high = low[:i] + string([]byte{low[i] + 1})
		}
	}
	switch after := r.After.member(); {
	case r.After == Entry{}:
	case !r.Reverse:
		low = max(low, after+"\x00")
	case high == "" || after < high:
		high = after
	}
	return low, high
}

func newerFormat(version int) error {
	return fmt.Errorf("%w: %d, and this release reads %d", ErrNewerFormat, version, formatVersion)
}
