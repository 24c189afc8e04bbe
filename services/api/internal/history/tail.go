package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// Position is a place on the events stream. It means the same to every replica.
type Position struct {
	// stream is its creation time, which tells a recreated stream from the old one.
	stream   int64
	sequence uint64
}

func (p Position) String() string { return fmt.Sprintf("%d-%d", p.stream, p.sequence) }

// continuesIn reports whether the stream still holds all that follows the position.
func (p Position) continuesIn(info *jetstream.StreamInfo) bool {
	return p.stream == info.Created.UnixNano() && p.sequence+1 >= info.State.FirstSeq && p.sequence <= info.State.LastSeq
}

// Resume returns the position that String wrote. One that the stream does not know becomes its start.
func (h *History) Resume(ctx context.Context, text string) (Position, error) {
	created, number, _ := strings.Cut(text, "-")
	stream, streamErr := strconv.ParseInt(created, 10, 64)
	sequence, sequenceErr := strconv.ParseUint(number, 10, 63)
	if streamErr != nil || sequenceErr != nil {
		return Position{}, ErrBadCursor
	}
	end, err := h.End(ctx)
	if stream != end.stream || sequence > end.sequence {
		return Position{stream: end.stream}, err
	}
	return Position{stream, sequence}, err
}

// End returns the position after the last event published so far.
func (h *History) End(ctx context.Context) (Position, error) {
	stream, err := h.bus.JS.Stream(ctx, bus.EventsStream)
	if err != nil {
		return Position{}, fmt.Errorf("read stream %s: %w", bus.EventsStream, err)
	}
	info := stream.CachedInfo()
	return Position{info.Created.UnixNano(), info.State.LastSeq}, nil
}

// Before returns a position ahead of every event since that time.
func (h *History) Before(ctx context.Context, since time.Time) (Position, error) {
	if err := h.lock(ctx); err != nil {
		return Position{}, err
	}
	defer h.mu.Unlock()
	position, from := h.position, nanos(since)
	switch first := slices.IndexFunc(h.entries, func(e entry) bool { return e.at >= from }); {
	case first == 0:
		position.sequence = 0 // The stream may reach back further than the index.
	case first > 0:
		position.sequence = h.entries[first].sequence - 1
	}
	return position, nil
}

// Published is an event with its bytes, which may hold fields that this release does not know.
type Published struct {
	event.Event
	Data []byte
}

// Next waits for the event after a position, and moves the position on. It returns only
// what the index has, so a reader who is told of an event finds it in the lists.
// It needs no consumer, of which the stream allows only so many.
func (h *History) Next(ctx context.Context, p *Position) (Published, error) {
	for {
		// A position in a later stream waits until this replica has noticed that stream too.
		err := h.lockWhen(ctx, func() bool {
			return h.position.stream > p.stream || h.position.stream == p.stream && h.position.sequence > p.sequence
		})
		if err != nil {
			return Published{}, err
		}
		end, stream := h.position, h.stream
		h.mu.Unlock()
		if end.stream != p.stream {
			*p = Position{stream: end.stream}
			continue
		}
		msg, err := stream.GetMsg(ctx, p.sequence+1, jetstream.WithGetMsgSubject(bus.AllEvents))
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return Published{}, fmt.Errorf("read stream %s: %w", bus.EventsStream, err)
		}
		if err != nil || msg.Sequence > end.sequence {
			*p = end
			continue
		}
		p.sequence = msg.Sequence
		if e, err := decode(msg.Data); err == nil {
			return Published{e, msg.Data}, nil
		}
	}
}
