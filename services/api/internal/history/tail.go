package history

import (
	"context"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
)

// Published is an event with its bytes, which may hold fields that this release does not know.
type Published struct {
	event.Event
	Data []byte
}

// Tail reads the events after a position. It needs no consumer, of which the stream allows only so many.
type Tail struct {
	// Position is that of the last event that Next returned or passed over.
	Position Position

	history *History
	// round is the follower's when the position was last held against the stream.
	round int
	// opening is nil unless it has yet to give what was open at Position.
	opening *opening
}

// Tail starts after a position, which the stream may since have lost.
func (h *History) Tail(after Position) *Tail { return &Tail{Position: after, history: h} }

// Next waits for the next event, and may be called again after an error. It returns
// only what the index has, so a reader who is told of an event finds it in the lists.
func (t *Tail) Next(ctx context.Context) (Published, error) {
	if t.opening != nil {
		e, err := t.nextOpen(ctx)
		if err != nil {
			return Published{}, err
		}
		if e != nil {
			data, err := e.MarshalJSON()
			return Published{*e, data}, err
		}
	}
	h := t.history
	for {
		err := h.lockWhen(ctx, func() bool {
			// After a reconnection the stream may have lost its tail, which only the follower's next round finds out.
			return h.reconnects == h.bus.Conn.Stats().Reconnects &&
				(t.round != h.round || h.position.stream == t.Position.stream && h.position.sequence > t.Position.sequence)
		})
		if err != nil {
			return Published{}, err
		}
		end, stream, round, reconnects := h.position, h.stream, h.round, h.reconnects
		h.mu.Unlock()
		if t.round != round {
			if err := t.relocate(ctx, round); err != nil {
				return Published{}, err
			}
			continue
		}
		msg, err := eventstream.MessageFrom(ctx, stream, t.Position.sequence+1)
		switch {
		case err != nil:
			return Published{}, err
		case reconnects != h.bus.Conn.Stats().Reconnects:
		case msg == nil || msg.Sequence > end.sequence:
			t.Position = end
		default:
			t.Position = Position{end.stream, msg.Sequence, nanos(msg.Time)}
			if e, err := decode(msg.Data); err == nil {
				return Published{e, msg.Data}, nil
			}
		}
	}
}

func (t *Tail) relocate(ctx context.Context, round int) error {
	stream, err := eventstream.Open(ctx, t.history.bus.JS)
	if err != nil {
		return err
	}
	position, err := locate(ctx, stream, t.Position)
	if err == nil {
		t.Position, t.round = position, round
	}
	return err
}
