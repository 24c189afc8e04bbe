package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"
)

const (
	flushDelay = time.Second
	// Past flushBytes in memory a flush starts at once, and past maxPendingBytes commits wait for it. A flush maps a piece
	// of the file for each record that it changes, so a large one is a peak in memory.
	flushBytes      = 64 << 10
	maxPendingBytes = 2 << 20
	// recordOverhead is about what a map spends on a record.
	recordOverhead = 64
	lockTimeout    = time.Second
)

// ErrLocked means that another process has the file open.
var ErrLocked = errors.New("another crashfeed is using it")

var errClosed = errors.New("the store is closed")

// Bolt is the Store of a single process, in one file. A commit does not wait for the disk: it stays in memory
// for up to a second, and is then written with all others in one transaction. So after a kill the store
// comes back whole, but as of a slightly earlier commit.
type Bolt struct {
	path string
	log  *slog.Logger

	// fileMu is held for a whole flush or read of the file, and is taken before mu.
	fileMu sync.Mutex
	// db is nil while a damaged file could not be replaced.
	db *bbolt.DB

	mu    sync.Mutex
	heads map[int]Head
	// pending lies over flushing, and that over the file. A failed flush leaves flushing for the next.
	pending, flushing *layer
	timer             *time.Timer
	due               time.Time
	failure           error
	closed            bool
}

type tableID struct {
	partition int
	table     Table
}

// layer holds changes that are not in the file yet. A nil record is a deletion.
type layer struct {
	heads  map[int]Head
	tables map[tableID]map[string]boltRecord
	bytes  int
}

func newLayer() *layer {
	return &layer{heads: map[int]Head{}, tables: map[tableID]map[string]boltRecord{}}
}

// OpenBolt opens or creates the file, and keeps other processes out of it until Close.
// A file that is damaged, now or later, is moved aside, and the store is then empty.
func OpenBolt(path string, log *slog.Logger) (b *Bolt, err error) {
	b = &Bolt{path: path, log: log, pending: newLayer(), flushing: newLayer()}
	if b.heads, err = b.open(); errors.Is(err, errDamaged) {
		b.heads, err = b.replace(err)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return b, nil
}

// Head implements Writer.
func (b *Bolt) Head(_ context.Context, partition int) (Head, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return Head{}, errClosed
	}
	head := b.heads[partition]
	head.Outbox = bytes.Clone(head.Outbox)
	return head, nil
}

// Commit implements Writer.
func (b *Bolt) Commit(_ context.Context, partition int, batch Batch) error {
	if err := batch.check(); err != nil {
		return err
	}
	if err := b.flushIf(func() bool { return b.pending.bytes > maxPendingBytes }); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch at := b.heads[partition].Checkpoint; {
	case b.closed:
		return errClosed
	case at == batch.Expect:
	case at == batch.Head.Checkpoint && batch.replayMark() != nil:
		return nil
	default:
		return ErrConflict
	}
	for i := range batch.Writes {
		w := &batch.Writes[i]
		id := tableID{partition, w.Table}
		if b.pending.tables[id] == nil {
			b.pending.tables[id] = map[string]boltRecord{}
		}
		record := newBoltRecord(w)
		b.pending.tables[id][w.Key] = record
		b.pending.bytes += recordOverhead + len(w.Key) + len(record)
	}
	b.setHead(partition, Head{batch.Head.Checkpoint, append([]byte(nil), batch.Head.Outbox...)})
	return nil
}

// ClearOutbox implements Writer.
func (b *Bolt) ClearOutbox(_ context.Context, partition int, at Checkpoint) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return errClosed
	}
	if head := b.heads[partition]; head.Checkpoint == at && head.Outbox != nil {
		b.setHead(partition, Head{Checkpoint: at})
	}
	return nil
}

func (b *Bolt) setHead(partition int, head Head) {
	b.heads[partition], b.pending.heads[partition] = head, head
	if b.pending.bytes > flushBytes && b.failure == nil {
		b.flushWithin(0)
	} else {
		b.flushWithin(flushDelay)
	}
}

// flushWithin needs mu. No timer runs while there is nothing to do.
func (b *Bolt) flushWithin(delay time.Duration) {
	due := time.Now().Add(delay)
	if b.closed || b.timer != nil && !due.Before(b.due) {
		return
	}
	if b.timer != nil && !b.timer.Stop() {
		return // That flush is about to take what is pending.
	}
	b.due = due
	b.timer = time.AfterFunc(delay, func() {
		_ = b.flushIf(func() bool { return !b.closed }) // It is logged, reported by Ping, and tried again.
	})
}

// flushIf writes everything to the file if needed, which is called under mu, says so.
func (b *Bolt) flushIf(needed func() bool) error {
	if !b.ask(needed) {
		return nil
	}
	b.fileMu.Lock()
	defer b.fileMu.Unlock()
	if !b.ask(needed) {
		return nil
	}
	err := b.writeFlushing()
	b.mu.Lock()
	if b.timer != nil {
		b.timer.Stop()
		b.timer = nil
	}
	if err == nil {
		b.flushing, b.pending = b.pending, newLayer()
	}
	b.mu.Unlock()
	if err == nil {
		err = b.writeFlushing()
	}
	if err == nil {
		err = b.use(func(db *bbolt.DB) error { releasePages(db); return nil })
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		err = fmt.Errorf("write %s: %w", b.path, err)
		if b.failure == nil {
			b.log.Error("cannot save the state; trying again", "error", err)
		}
		b.flushWithin(flushDelay)
	}
	b.failure = err
	return err
}

func (b *Bolt) ask(question func() bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return question()
}

// writeFlushing needs fileMu.
func (b *Bolt) writeFlushing() error {
	if len(b.flushing.heads) == 0 {
		return nil
	}
	if err := b.use(func(db *bbolt.DB) error { return db.Update(b.flushing.write) }); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flushing = newLayer()
	return nil
}

// Ping returns the error of the last flush.
func (b *Bolt) Ping(context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return errClosed
	}
	return b.failure
}

// Close writes what is pending and frees the file.
func (b *Bolt) Close() error {
	b.mu.Lock()
	again := b.closed
	b.closed = true
	b.mu.Unlock()
	if again {
		return nil
	}
	err := b.flushIf(func() bool { return true })
	b.fileMu.Lock()
	defer b.fileMu.Unlock()
	if b.db != nil {
		err, b.db = errors.Join(err, b.db.Close()), nil
	}
	return err
}

// Get implements Reader.
func (b *Bolt) Get(_ context.Context, table Table, keys []Key) ([][]byte, error) {
	values := make([][]byte, len(keys))
	var inFile []int
	b.mu.Lock()
	for i, key := range keys {
		id := tableID{key.Partition, table}
		record, ok := b.pending.tables[id][key.Name]
		if !ok {
			record, ok = b.flushing.tables[id][key.Name]
		}
		if values[i] = slices.Clone(record.value()); !ok {
			inFile = append(inFile, i)
		}
	}
	b.mu.Unlock()
	return values, b.view(func(tx *bbolt.Tx) error {
		for _, i := range inFile {
			if records := tx.Bucket(tableID{keys[i].Partition, table}.records()); records != nil {
				values[i] = slices.Clone(boltRecord(records.Get([]byte(keys[i].Name))).value())
			}
		}
		return nil
	})
}

// view reads the file, and has the pages that it touched released soon after.
func (b *Bolt) view(read func(*bbolt.Tx) error) error {
	b.fileMu.Lock()
	err := b.use(func(db *bbolt.DB) error { return db.View(read) })
	b.fileMu.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flushWithin(flushDelay)
	return err
}

// viewTable first flushes if the table has changed, so that ordered reads need only the file. Commits go on meanwhile.
func (b *Bolt) viewTable(table Table, read func(*bbolt.Tx) error) error {
	err := b.flushIf(func() bool { return b.pending.changes(table) || b.flushing.changes(table) })
	if err != nil {
		return err
	}
	return b.view(read)
}

func (l *layer) changes(table Table) bool {
	for id := range l.tables {
		if id.table == table {
			return true
		}
	}
	return false
}
