package history

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
)

// endTimeout is short because a reader can start without knowing the end.
const endTimeout = 2 * time.Second

// Position is a place on the events stream. It means the same to every replica.
type Position struct {
	// stream is its creation time, which tells a recreated stream from the old one. It is 0 when only the time is known.
	stream   int64
	sequence uint64
	// stored is when NATS stored that message, or 0 if unknown. A stream that
	// loses its tail in a power cut uses the sequences again, but not the times.
	stored int64
}

func (p Position) String() string { return fmt.Sprintf("%d-%d-%d", p.stream, p.sequence, p.stored) }

// ParsePosition reads what String wrote. The time may be left out.
func ParsePosition(text string) (Position, error) {
	var numbers [3]uint64
	fields := strings.Split(text, "-")
	if len(fields) < 2 || len(fields) > len(numbers) {
		return Position{}, ErrBadCursor
	}
	for i, field := range fields {
		var err error
		if numbers[i], err = strconv.ParseUint(field, 10, 63); err != nil {
			return Position{}, ErrBadCursor
		}
	}
	return Position{int64(numbers[0]), numbers[1], int64(numbers[2])}, nil
}

// At returns the position after all that was published by that time.
func At(t time.Time) Position { return Position{stored: t.UnixNano()} }

func endOf(info *jetstream.StreamInfo) Position {
	return Position{info.Created.UnixNano(), info.State.LastSeq, max(nanos(info.State.LastTime), 0)}
}

// continuesIn reports whether the stream is the same one, and reaches from the position on.
func (p Position) continuesIn(info *jetstream.StreamInfo) bool {
	return p.stream == info.Created.UnixNano() && p.sequence+1 >= info.State.FirstSeq && p.sequence <= info.State.LastSeq
}

// locate returns the position as it is if the stream still has it, and else the one from which nothing is missed.
func locate(ctx context.Context, stream jetstream.Stream, p Position) (Position, error) {
	end := endOf(stream.CachedInfo())
	if p.stream == end.stream && p.sequence <= end.sequence {
		if p.stored == 0 || p.sequence < stream.CachedInfo().State.FirstSeq {
			return p, nil
		}
		msg, err := eventstream.MessageFrom(ctx, stream, p.sequence)
		if err != nil || msg != nil && msg.Sequence == p.sequence && nanos(msg.Time) == p.stored {
			return p, err
		}
	}
	// Another stream that was made before that time has another clock, by which the time means nothing.
	if p.stored == 0 || p.stream != 0 && p.stream != end.stream && end.stream <= p.stored {
		return Position{stream: end.stream}, nil
	}
	msg, err := eventstream.LastStoredBy(ctx, stream, time.Unix(0, p.stored))
	if msg == nil {
		return Position{stream: end.stream}, err
	}
	return Position{end.stream, msg.Sequence, nanos(msg.Time)}, nil
}

// End returns the position after the last event published so far. While NATS is away, that
// is the last one that the index has, or failing that the present time.
func (h *History) End(ctx context.Context) Position {
	now := time.Now()
	ctx, cancel := context.WithTimeout(ctx, endTimeout)
	defer cancel()
	if stream, err := h.bus.JS.Stream(ctx, bus.EventsStream); err == nil {
		return endOf(stream.CachedInfo())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.loaded {
		return h.position
	}
	return At(now)
}

// Before returns a position ahead of every event since that time.
func (h *History) Before(ctx context.Context, since time.Time) (Position, error) {
	if err := h.lock(ctx); err != nil {
		return Position{}, err
	}
	defer h.mu.Unlock()
	from := nanos(since)
	switch first := slices.IndexFunc(h.entries, func(e entry) bool { return e.at >= from }); {
	case first == 0:
		return Position{stream: h.position.stream}, nil // The stream may reach back further than the index.
	case first > 0:
		return Position{stream: h.position.stream, sequence: h.entries[first].sequence - 1}, nil
	}
	return h.position, nil
}
