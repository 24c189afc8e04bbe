package worker

import "github.com/crashfeed/crashfeed/services/internal/record"

// The kinds of record that a worker stores beside the engine's.
var (
	progressKind  = record.Kind[progress]{Name: "progress", Version: 1, Packed: true}
	outboxKind    = record.Kind[[]outgoing]{Name: "outbox", Version: 1, Packed: true}
	newestKind    = record.Kind[newest]{Name: "newest event", Version: 1, Packed: true}
	longKeyedKind = record.Kind[longKeyed]{Name: "long key", Version: 1, Packed: true}
)
