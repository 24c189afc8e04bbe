// Package history follows the events stream into a compact, bounded index, and answers
// queries from it. The bodies stay on the stream, and are fetched a page at a time.
package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

var (
	// ErrNotFound is for an incident that is not open and has no event left.
	ErrNotFound = errors.New("no such incident; its id may be cut short, or it may have ended too long ago")
	// ErrBadCursor is for a continue value or an event position that the api did not give out.
	ErrBadCursor = errors.New("is not a value that the api gave out")

	errStoreAway = errors.New("the store does not answer, and the bucket of open incidents is full")
	errLoading   = errors.New("still reading the events stream")
)

// History is safe for concurrent use.
type History struct {
	bus     *bus.Bus
	store   store.Reader
	log     *slog.Logger
	limit   int
	metrics *metrics

	mu sync.Mutex
	index
	stream jetstream.Stream
	bucket jetstream.KeyValue
	// position is the last message applied, and loaded says that the index has caught up since it was begun.
	position Position
	loaded   bool
	// round counts the follower's starts, and reconnects is how often NATS had been reconnected to at the last.
	round      int
	reconnects uint64
	changes    await.Changes
}

// New returns a History of the latest limit events. It is empty until Follow runs.
func New(b *bus.Bus, reader store.Reader, limit int, log *slog.Logger, registry prometheus.Registerer) *History {
	h := &History{bus: b, store: reader, log: log, limit: limit, index: newIndex()}
	h.metrics = newMetrics(registry, h.countOpen)
	return h
}

// Ready returns an error until the index has caught up.
func (h *History) Ready() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.loaded {
		return errLoading
	}
	return nil
}

// Reachable returns an error while no event can be read.
func (h *History) Reachable() error {
	if err := h.bus.Connected(); err != nil {
		return fmt.Errorf("NATS is %w", err)
	}
	return h.Ready()
}

// lockWhen waits for a loaded index of which ready holds. Unless it fails, the caller must unlock.
func (h *History) lockWhen(ctx context.Context, ready func() bool) error {
	for {
		h.mu.Lock()
		if h.loaded && ready() {
			return nil
		}
		changed, loaded := h.changes.Next(), h.loaded
		h.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			if !loaded {
				return errLoading
			}
			return ctx.Err()
		}
	}
}

func (h *History) lock(ctx context.Context) error {
	return h.lockWhen(ctx, func() bool { return true })
}

// change edits the index and wakes those who wait.
func (h *History) change(edit func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
	h.changes.Announce()
}
