package service

import (
	"context"
	"io"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// AwaitHang returns an error once a task has long been stuck with no error to say why, or nil when ctx ends.
// It is for a process that nothing may restart, and that should therefore wait out a full disk or a lost server.
func (h *Health) AwaitHang(ctx context.Context) error {
	for {
		err := h.awaitStuck(ctx)
		if err == nil || slices.ContainsFunc(h.stalls(), func(s stall) bool { return s.Reason == client.NoProgress && !s.keepRunning }) {
			return err
		}
	}
}

// NeverHang returns a writer that goes on when nothing reads w, and what waits briefly for the lines that it holds.
func NeverHang(w io.Writer) (queued io.Writer, flush func()) {
	queue := newLogQueue(w)
	return queue, queue.flush
}
