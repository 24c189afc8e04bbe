package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
)

// Cursor is how far one reader of the events has come. It covers the partitions p with p % Lanes == Lane.
type Cursor struct {
	// Sink is empty in the cursor of a cluster's Kubernetes Events.
	Sink  string `json:"sink,omitempty"`
	Lanes int    `json:"lanes"`
	Lane  int    `json:"lane"`
	// Stream is when the stream was created. The sequences mean nothing in another.
	Stream time.Time `json:"stream"`
	// Every event up to Done needs no more work; those up to Read were seen.
	Done uint64 `json:"done"`
	Read uint64 `json:"read"`
	// ReadAt is when the event at Read was published. One that is later and has such a sequence is another event:
	// a stream that lost its tail uses the sequences again.
	ReadAt time.Time `json:"readAt,omitzero"`
	// DoneAt stands in for Done in another stream, such as one restored from a backup.
	DoneAt time.Time `json:"doneAt,omitzero"`
	// Waiting counts the events that were seen and not yet delivered, and Oldest is when the first was published.
	Waiting int       `json:"waiting,omitempty"`
	Oldest  time.Time `json:"oldest,omitzero"`
	SinkHealth
	// Home is the cluster of the emitter that wrote it.
	Home string `json:"home,omitempty"`
	// Sinks is set only in a sink list: an entry under SinkLists, which is no cursor. It names the sinks in the policy of Home.
	Sinks []string `json:"roster,omitempty"`
	// Routes goes with Sinks, and holds the routes of the sinks that take incidents.
	Routes map[string]Route `json:"routes,omitempty"`
	// At is when it was written, which a running emitter does at least every few minutes.
	At time.Time `json:"at"`
}

// SinkLists starts the keys of the entries in which each cluster's emitters list their sinks. No sink can have that name.
const SinkLists = "_rosters"

// SinkHealth is how one lane's latest sends went.
type SinkHealth struct {
	// FailingSince and FailedAt are the first and the last failure since SucceededAt, and Error is the last one's.
	FailingSince time.Time `json:"failingSince,omitzero"`
	FailedAt     time.Time `json:"failedAt,omitzero"`
	Error        string    `json:"error,omitempty"`
	SucceededAt  time.Time `json:"succeededAt,omitzero"`
	// Settings changes with the sink's, and what failed under others says nothing of it.
	Settings string `json:"settings,omitempty"`
}

// Note takes the result of a send.
func (h *SinkHealth) Note(err error, now time.Time) {
	if err == nil {
		*h = SinkHealth{SucceededAt: now, Settings: h.Settings}
		return
	}
	if h.FailedAt, h.Error = now, err.Error(); h.FailingSince.IsZero() {
		h.FailingSince = now
	}
}

// healthOf joins the lanes of one sink. A success in any of them ends the failures before it.
func healthOf(cursors []Cursor) (all SinkHealth) {
	var newest time.Time
	for _, c := range cursors {
		if c.At.After(newest) {
			newest, all.Settings = c.At, c.Settings
		}
		if c.SucceededAt.After(all.SucceededAt) {
			all.SucceededAt = c.SucceededAt
		}
	}
	for _, c := range cursors {
		if !c.FailedAt.After(all.SucceededAt) || c.Settings != all.Settings {
			continue
		}
		since := c.FailingSince
		if since.Before(all.SucceededAt) {
			since = c.FailedAt
		}
		if all.FailingSince.IsZero() || since.Before(all.FailingSince) {
			all.FailingSince = since
		}
		if c.FailedAt.After(all.FailedAt) {
			all.FailedAt, all.Error = c.FailedAt, c.Error
		}
	}
	return all
}

// SinkHealth returns how a sink's latest sends went, in all its lanes.
func (l *Ledger) SinkHealth(ctx context.Context, sink string) (SinkHealth, error) {
	cursors, err := l.Cursors.Values(ctx, sink+".>")
	return healthOf(cursors), err
}

// Covers reports whether the cursor speaks for a partition.
func (c Cursor) Covers(partition int) bool { return c.Lanes > 0 && partition%c.Lanes == c.Lane }

// Backlog returns how far each sink is behind, by name. It holds with no emitter running, too.
func (l *Ledger) Backlog(ctx context.Context) ([]client.SinkStatus, error) {
	cursors, err := l.Cursors.Values(ctx, ">")
	if err != nil {
		return nil, err
	}
	events, err := eventstream.Open(ctx, l.js)
	if err != nil {
		return nil, err
	}
	bySink := map[string][]Cursor{}
	var configured []string
	for _, c := range cursors {
		configured = append(configured, c.Sinks...)
	}
	for _, c := range cursors {
		// A removed sink keeps its cursors for a while, and is not behind.
		if slices.Contains(configured, c.Sink) {
			bySink[c.Sink] = append(bySink[c.Sink], c)
		}
	}
	var all []client.SinkStatus
	for _, name := range slices.Sorted(maps.Keys(bySink)) {
		status, err := backlog(ctx, events, bySink[name])
		if err != nil {
			return nil, err
		}
		all = append(all, status)
	}
	return all, nil
}

func backlog(ctx context.Context, events jetstream.Stream, cursors []Cursor) (client.SinkStatus, error) {
	info := events.CachedInfo()
	newest := slices.MaxFunc(cursors, func(a, b Cursor) int { return a.At.Compare(b.At) })
	health := healthOf(cursors)
	status := client.SinkStatus{Name: newest.Sink, FailingSince: health.FailingSince, Error: health.Error}
	waitsSince := func(at time.Time) { status.LagSeconds = max(status.LagSeconds, time.Since(at).Seconds()) }
	read := max(info.State.FirstSeq, 1) - 1
	for _, c := range cursors {
		if !c.Stream.Equal(info.Created) {
			continue
		}
		read = max(read, c.Read)
		if c.Lanes == newest.Lanes && c.Waiting > 0 {
			status.Pending += uint64(c.Waiting)
			waitsSince(cmp.Or(c.Oldest, c.At))
		}
	}
	if read >= info.State.LastSeq {
		return status, nil
	}
	status.Pending += info.State.LastSeq - read
	unread, err := events.GetMsg(ctx, read+1)
	switch {
	case err == nil:
		waitsSince(unread.Time)
	case !errors.Is(err, jetstream.ErrMsgNotFound):
		return status, fmt.Errorf("read stream %s: %w", bus.EventsStream, err)
	}
	return status, nil
}
