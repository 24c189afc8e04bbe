// Package cursor reads the event stream from a durable cursor.
//
// The cursor is a key of ours and not a JetStream durable. What waits for a retry then needs no acknowledgement
// timer, and whoever takes over reads on at once, in order.
package cursor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/failpoint"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

const (
	requestTimeout = 5 * time.Second
	// saveDelay gathers progress into one write. Nothing repeats if that write is lost: the records tell.
	saveDelay = time.Second
	// An idle cursor is written this often, to show that its sink is still in use.
	touchEvery = 10 * time.Minute
	// behindAfter is the age of a message, with more after it, at which the reader counts as behind.
	behindAfter = 5 * time.Second
	// timeMargin keeps a cursor's time behind what is being saved. The records drop what it lets through again.
	timeMargin = time.Minute
	checkEvery = 10 * time.Second
	endPoll    = 50 * time.Millisecond
)

// ID names a cursor: that of one lane of a sink, or that of a cluster's Kubernetes Events.
type ID struct {
	// Reader is one token. Sink is empty unless it reads for one.
	Reader, Sink string
	// Cluster, if set, is the only one read.
	Cluster      string
	Index, Count int
}

func (id ID) key() string { return fmt.Sprintf("%s.%d.%d", id.Reader, id.Count, id.Index) }

// String names the reader for people.
func (id ID) String() string {
	switch {
	case id.Sink == "":
		return "Kubernetes Events"
	case id.Count == 1:
		return "sink " + id.Sink
	}
	return fmt.Sprintf("sink %s, lane %d", id.Sink, id.Index)
}

// Partitions returns the reader's share of so many partitions.
func (id ID) Partitions(of int) []int {
	var mine []int
	for p := id.Index; p < of; p += id.Count {
		mine = append(mine, p)
	}
	return mine
}

// Message is a decoded event and its place in the stream.
type Message struct {
	Event     event.Event
	Raw       []byte
	Seq       uint64
	Partition int
	At        time.Time
	// Pending is how many events were behind it when it was read.
	Pending uint64
}

// Progress is what a handler has not finished.
type Progress struct {
	// Unsettled is the lowest sequence that it would need again after a restart, or zero.
	Unsettled uint64
	Waiting   int
	Oldest    time.Time
	// Full is true while it holds the reader back.
	Full   bool
	Health ledger.SinkHealth
}

// Handler works on a reader's events.
type Handler interface {
	// Wants says whether to decode a message with that subject.
	Wants(subject string) bool
	// Handle may block, to hold the reader back, until ctx ends. It reports whether it took the message.
	Handle(ctx context.Context, m Message) bool
	// SetCurrent says whether the stream has been read to its end.
	SetCurrent(current bool)
	Progress() Progress
}

// Reader hands the events after one cursor to a handler.
type Reader struct {
	stream  Stream
	id      ID
	handler Handler
	// after holds, by partition, the sequence that an earlier reader was done with.
	after map[int]uint64
	// afterTime is the same in time, for the messages that a restored stream brought along.
	afterTime map[int]time.Time
	moved     chan struct{}

	// current belongs to whoever hands over messages.
	current bool

	mu     sync.Mutex
	read   uint64
	readAt time.Time
	// stamp is no earlier than any event that has been read.
	stamp  time.Time
	unread uint64
	done   uint64
	doneAt time.Time
	// noRoom is set while the bucket of cursors is too full to take this one.
	noRoom bool
}

func (r *Reader) subjects() []string {
	if r.id.Count == 1 && r.id.Cluster == "" {
		return nil
	}
	var subjects []string
	for _, p := range r.id.Partitions(r.stream.Bus.Partitions) {
		if r.id.Cluster == "" {
			subjects = append(subjects, bus.PartitionEvents(p))
		} else {
			subjects = append(subjects, bus.ClusterPartitionEvents(r.id.Cluster, p))
		}
	}
	return subjects
}

// Follow hands over events, and saves the cursor as it moves, until ctx ends. It calls started once it reads.
// When it returns the handler gets nothing more; call Save after that has finished its work.
func (r *Reader) Follow(ctx context.Context, started func()) error {
	return eventstream.Follower{
		After: r.read, Subjects: r.subjects(), Background: r.id.Sink == "", Handle: r.receive,
		Start: func(pending uint64) {
			r.unreadIs(pending)
			r.setCurrent(pending == 0)
		},
		Verify: func(ctx context.Context, _ bool) error {
			if err := r.stream.Verify(ctx); err != nil {
				return err
			}
			return r.verifyPosition(ctx)
		},
		Monitor: func(ctx context.Context) error {
			started()
			r.Moved()
			return r.keepSaving(ctx)
		},
	}.Run(ctx, r.stream.Bus.JS)
}

func (r *Reader) keepSaving(ctx context.Context) error {
	timer := time.NewTimer(touchEvery)
	defer timer.Stop()
	check := time.NewTicker(checkEvery)
	defer check.Stop()
	reading, saving := r.stream.Task(r.id.String()+": reading events"), r.stream.Task(r.id.String()+": saving its cursor")
	defer reading.End()
	defer saving.End()
	checked := r.position()
	for moved := r.moved; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-check.C:
			if read := r.position(); read != checked {
				checked = read
				reading.Idle()
			} else if err := r.checkStandstill(ctx, reading); err != nil {
				return err
			}
		case <-moved:
			moved = nil
			timer.Reset(saveDelay)
		case <-timer.C:
			moved = r.moved
			timer.Reset(touchEvery)
			saving.Begin()
			if err := r.Save(ctx); err != nil {
				r.stream.Log.Debug("could not save a cursor", "error", err)
				saving.Block(r.stream.Bus.Diagnose(err))
				r.Moved()
			} else {
				saving.Idle()
			}
		}
	}
}

// checkStandstill tells a reader that has nothing to read from one that is stuck, or is ahead of the stream.
func (r *Reader) checkStandstill(ctx context.Context, task *service.Task) error {
	task.Begin()
	err := r.verifyPosition(ctx)
	if errors.Is(err, errTailLost) {
		return err
	}
	var last uint64
	if err == nil {
		last, err = r.end(ctx)
	}
	switch {
	case err != nil:
		// A restart mends no server, and would lose the outcomes that wait to be recorded.
		task.Block(r.stream.Bus.Diagnose(err))
	case last <= r.position() || r.handler.Progress().Full:
		task.Idle()
	default:
		task.Fail(client.NoProgress, errors.New("the stream has events that it does not hand over"))
	}
	return nil
}

func (r *Reader) receive(ctx context.Context, msg jetstream.Msg, meta *jetstream.MsgMetadata) {
	seq := meta.Sequence.Stream
	if meta.NumPending > 0 && time.Since(meta.Timestamp) > behindAfter {
		r.setCurrent(false)
	}
	partition, _ := bus.PartitionOf(msg.Subject())
	restored := meta.Timestamp.Before(r.stream.Created) && !meta.Timestamp.After(r.afterTime[partition])
	if seq > r.after[partition] && !restored && r.handler.Wants(msg.Subject()) {
		m := Message{Raw: msg.Data(), Seq: seq, Partition: partition, At: meta.Timestamp, Pending: meta.NumPending}
		if err := r.decode(&m); err != nil {
			if err := r.stream.Bus.SetAside(ctx, "emitter", msg, err); err != nil {
				r.stream.Log.Warn("could not keep a copy of an unreadable event", "error", err)
			}
		} else {
			failpoint.Hit("emitter.received")
			if !r.handler.Handle(ctx, m) {
				return
			}
		}
	}
	r.mu.Lock()
	r.read, r.readAt, r.unread = max(r.read, seq), meta.Timestamp, meta.NumPending
	r.stamp = instant.Latest(r.stamp, meta.Timestamp)
	r.mu.Unlock()
	if meta.NumPending == 0 {
		r.setCurrent(true)
	}
	r.Moved()
}

func (r *Reader) decode(m *Message) (err error) {
	if m.Partition < 0 || m.Partition >= r.stream.Bus.Partitions {
		return fmt.Errorf("the subject names partition %d of %d", m.Partition, r.stream.Bus.Partitions)
	}
	m.Event, err = eventstream.Decode(m.Raw)
	return err
}

func (r *Reader) setCurrent(current bool) {
	if r.current != current {
		r.current = current
		r.handler.SetCurrent(current)
	}
}

func (r *Reader) unreadIs(n uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unread = n
}

func (r *Reader) end(ctx context.Context) (uint64, error) {
	subjects := r.subjects()
	if subjects == nil {
		subjects = []string{bus.AllEvents}
	}
	return bus.LastSequence(ctx, r.stream.Bus.JS, bus.EventsStream, subjects...)
}

// AwaitEnd waits until the handler has had every event that the stream holds now.
func (r *Reader) AwaitEnd(ctx context.Context) error {
	last, err := r.end(ctx)
	for err == nil && r.position() < last {
		await.Sleep(ctx, endPoll)
		err = ctx.Err()
	}
	return err
}

func (r *Reader) position() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.read
}

// Moved says that the handler's progress has changed.
func (r *Reader) Moved() {
	await.Wake(r.moved)
}

// Lag returns how many events are unread or undelivered, and when the oldest undelivered one was published.
func (r *Reader) Lag() (events uint64, oldest time.Time) {
	progress := r.handler.Progress()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unread + uint64(progress.Waiting), progress.Oldest
}
