package cursor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/share"
)

var errTailLost = errors.New("stream " + bus.EventsStream + " has lost its last events, as in a power cut")

// Register gives a sink that has no cursor one at that message.
func (s Stream) Register(ctx context.Context, sink string, done uint64, doneAt time.Time) error {
	id := ID{Reader: sink, Sink: sink, Count: 1}
	cursor := s.cursor(id, done)
	cursor.ReadAt, cursor.DoneAt = doneAt, doneAt
	err := s.Cursors.Create(ctx, id.key(), &cursor)
	if bus.IsFull(err) && s.Unsaved != nil {
		s.Unsaved.LoadOrStore(id.key(), cursor)
		return nil
	}
	return err
}

func (s Stream) cursor(id ID, read uint64) ledger.Cursor {
	return ledger.Cursor{
		Sink: id.Sink, Lanes: id.Count, Lane: id.Index, Home: s.Home, Stream: s.Created, Done: read, Read: read, At: time.Now(),
	}
}

func (s Stream) cursorsOf(ctx context.Context, reader string) (cursors []ledger.Cursor, err error) {
	stored, err := s.Cursors.Entries(ctx, reader+".>")
	for _, c := range stored {
		if c.Err != nil {
			return nil, fmt.Errorf("cursor %s: %w", c.Key, c.Err)
		}
		cursors = append(cursors, *c.Value)
	}
	if s.Unsaved != nil {
		for key, value := range s.Unsaved.Range {
			if cursor, ok := value.(ledger.Cursor); ok && strings.HasPrefix(fmt.Sprint(key), reader+".") {
				cursors = append(cursors, cursor)
			}
		}
	}
	return cursors, err
}

// Open finds where a reader left off. Cursors of another division into lanes count too.
func (s Stream) Open(ctx context.Context, id ID, handler Handler) (*Reader, error) {
	cursors, err := s.cursorsOf(ctx, id.Reader)
	if err != nil {
		return nil, err
	}
	r := &Reader{stream: s, id: id, handler: handler, moved: make(chan struct{}, 1)}
	r.after, r.afterTime = map[int]uint64{}, map[int]time.Time{}
	partitions := id.Partitions(s.Bus.Partitions)
	for _, c := range cursors {
		checked := false
		for _, p := range partitions {
			if !c.Covers(p) {
				continue
			}
			if r.afterTime[p] = instant.Latest(r.afterTime[p], c.DoneAt); !c.Stream.Equal(s.Created) {
				continue
			}
			if stamp := cmp.Or(c.ReadAt, c.At); !checked {
				if c.Done, err = s.lastUnchanged(ctx, c.Done, stamp); err != nil {
					return nil, err
				}
				checked, r.stamp = true, instant.Latest(r.stamp, stamp)
			}
			r.after[p] = max(r.after[p], c.Done)
		}
	}
	for i, p := range partitions {
		if i == 0 || r.afterTime[p].Before(r.doneAt) {
			r.doneAt = r.afterTime[p]
		}
		if i == 0 || r.after[p] < r.read {
			r.read = r.after[p]
		}
	}
	r.done = r.read
	return r, nil
}

// lastUnchanged returns seq if the stream still has the events that were read up to it, the last of which was published at
// stamp. If it has lost some, their sequences are free or hold later events, and it returns the last sequence before those.
func (s Stream) lastUnchanged(ctx context.Context, seq uint64, stamp time.Time) (uint64, error) {
	if seq == 0 {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := eventstream.Open(ctx, s.Bus.JS)
	if err != nil {
		return 0, err
	}
	state := stream.CachedInfo().State
	seq, expired := min(seq, state.LastSeq), max(state.FirstSeq, 1)-1
	if seq <= expired {
		return seq, nil
	}
	msg, err := eventstream.MessageFrom(ctx, stream, seq)
	if err != nil || msg == nil || msg.Sequence != seq || !msg.Time.After(stamp) {
		return seq, err
	}
	if msg, err = eventstream.LastStoredBy(ctx, stream, stamp); msg == nil {
		return expired, err
	}
	return msg.Sequence, nil
}

// verifyPosition returns errTailLost if reading on would skip events.
func (r *Reader) verifyPosition(ctx context.Context) error {
	r.mu.Lock()
	read, stamp := r.read, r.stamp
	r.mu.Unlock()
	unchanged, err := r.stream.lastUnchanged(ctx, read, stamp)
	if err == nil && unchanged < read {
		return errTailLost
	}
	return err
}

// Done is the sequence up to which the stored cursor needs no event again.
func (r *Reader) Done() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.done
}

// LacksRoom reports whether the cursor could not be saved because its bucket is full.
func (r *Reader) LacksRoom() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.noRoom
}

// Save stores the cursor, unless that may be another replica's by now.
func (r *Reader) Save(ctx context.Context) error {
	if share.Lapsed(ctx) {
		return share.ErrLapsed
	}
	// Read before the handler's progress, so that an event which arrives in between is not taken for done.
	r.mu.Lock()
	cursor := r.stream.cursor(r.id, r.read)
	cursor.ReadAt, cursor.DoneAt = r.stamp, r.doneAt
	settledAt := r.readAt
	r.mu.Unlock()
	progress := r.handler.Progress()
	if !progress.Oldest.IsZero() && progress.Oldest.Before(settledAt) {
		settledAt = progress.Oldest
	}
	cursor.DoneAt = instant.Latest(cursor.DoneAt, settledAt.Add(-timeMargin))
	cursor.Waiting, cursor.Oldest, cursor.SinkHealth = progress.Waiting, progress.Oldest, progress.Health
	if progress.Unsettled != 0 {
		cursor.Done = min(cursor.Done, progress.Unsettled-1)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := r.stream.Cursors.Put(ctx, r.id.key(), &cursor)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.noRoom = bus.IsFull(err); r.noRoom && r.stream.Unsaved != nil {
		r.stream.Unsaved.Store(r.id.key(), cursor)
	}
	if err == nil {
		r.done = cursor.Done
	}
	return err
}
