package ledger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// recountEvery is how often a sink that is out of room has the bucket checked for letters that are gone.
const recountEvery = 5 * time.Second

// ErrNoRoom means that the bucket of dead letters is full, or that the sink has used up its share.
var ErrNoRoom = errors.New("no room in bucket DEAD_LETTERS")

// letterIndex knows the letters without their events. WatchDeadLetters fills it. A watch does not hear of removals,
// so the index may name letters that are gone.
type letterIndex struct {
	// filing lets one letter in at a time, so that many together cannot overrun a share. It guards recountedAt.
	filing      sync.Mutex
	recountedAt time.Time

	mu   sync.Mutex
	byID map[string]letterEntry
}

type letterEntry struct {
	// incident is empty for a crash.
	sink, incident string
	size           int
	revision       uint64
	resending      bool
}

func (x *letterIndex) add(e Entry[Letter]) {
	entry := letterEntry{sink: e.Value.Sink, size: e.Size, revision: e.Revision, resending: e.Value.Resending}
	if incident := e.Value.Event.Incident; incident != nil {
		entry.incident = incident.ID
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.byID[e.Key] = entry
}

func (x *letterIndex) remove(id string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.byID, id)
}

func (x *letterIndex) find(wanted func(letterEntry) bool) (ids []string, bytes int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for id, entry := range x.byID {
		if wanted(entry) {
			ids, bytes = append(ids, id), bytes+int64(entry.size)
		}
	}
	return ids, bytes
}

// WatchDeadLetters reports every dead letter, calls listed, and then reports each change. It ends only with an error.
// FileDeadLetter, Resending and ToResend go by what it has seen.
func (l *Ledger) WatchDeadLetters(ctx context.Context, changed func(Letter), listed func()) error {
	return l.deadLetters.Watch(ctx, []string{">"}, func(e Entry[Letter]) {
		if e.Value != nil {
			l.letters.add(e)
			changed(*e.Value)
		}
	}, listed)
}

// FileDeadLetter stores the letter of one among so many sinks, or returns ErrNoRoom. Three quarters of the bucket go to
// whichever sink comes first. The rest is divided evenly, so that no sink can leave another without room.
func (l *Ledger) FileDeadLetter(ctx context.Context, letter Letter, sinks int) error {
	data, err := letterKind.Encode(&letter)
	if err != nil {
		return err
	}
	l.letters.filing.Lock()
	defer l.letters.filing.Unlock()
	if err := l.checkShare(ctx, letter.Sink, int64(len(data)), sinks); err != nil {
		return err
	}
	revision, err := l.deadLetters.kv.Put(ctx, letter.ID, data)
	if bus.IsFull(err) {
		return ErrNoRoom
	}
	if err == nil {
		l.letters.add(Entry[Letter]{Key: letter.ID, Value: &letter, Revision: revision, Size: len(data)})
	}
	return l.deadLetters.failed("write", letter.ID, err)
}

func (l *Ledger) checkShare(ctx context.Context, sink string, size int64, sinks int) error {
	info, err := l.deadLetters.info(ctx)
	if err != nil {
		return err
	}
	limit := info.Config.MaxBytes
	if limit <= 0 || int64(info.State.Bytes)+size <= limit/4*3 {
		return nil
	}
	if time.Since(l.letters.recountedAt) > recountEvery {
		if err := l.recount(ctx); err != nil {
			return err
		}
	}
	if _, used := l.letters.find(func(e letterEntry) bool { return e.sink == sink }); used+size > limit/4/int64(max(sinks, 1)) {
		return ErrNoRoom
	}
	return nil
}

// RecountDeadLetters forgets the letters that were dropped or have expired.
func (l *Ledger) RecountDeadLetters(ctx context.Context) error {
	l.letters.filing.Lock()
	defer l.letters.filing.Unlock()
	return l.recount(ctx)
}

func (l *Ledger) recount(ctx context.Context) error {
	info, err := l.deadLetters.info(ctx, jetstream.WithSubjectFilter(l.deadLetters.subject(">")))
	if err != nil {
		return err
	}
	l.letters.recountedAt = time.Now()
	l.letters.mu.Lock()
	defer l.letters.mu.Unlock()
	maps.DeleteFunc(l.letters.byID, func(id string, e letterEntry) bool {
		return e.revision <= info.State.LastSeq && info.State.Subjects[l.deadLetters.subject(id)] == 0
	})
	return nil
}

// Resending returns the ids of a sink's letters that wait to be resent, in the order of the requests.
func (l *Ledger) Resending(sink string) []string {
	ids, _ := l.letters.find(func(e letterEntry) bool { return e.sink == sink && e.resending })
	l.letters.mu.Lock()
	defer l.letters.mu.Unlock()
	slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(l.letters.byID[a].revision, l.letters.byID[b].revision) })
	return ids
}

// ToResend returns the letters that a request for one sends: all of its incident at its sink, in order. A crash goes
// alone. It returns none if the request has been dealt with.
func (l *Ledger) ToResend(ctx context.Context, id string) ([]Letter, error) {
	asked, err := l.read(ctx, []string{id})
	if len(asked) == 0 || !asked[0].Resending {
		return nil, err
	}
	letter := asked[0]
	if letter.Event.Incident == nil {
		return asked, nil
	}
	ids, _ := l.letters.find(func(e letterEntry) bool { return e.sink == letter.Sink && e.incident == letter.Event.Incident.ID })
	letters, err := l.read(ctx, ids)
	slices.SortStableFunc(letters, func(a, b Letter) int { return cmp.Compare(a.Event.Incident.Version, b.Event.Incident.Version) })
	return letters, err
}

// read returns those of the letters that still exist.
func (l *Ledger) read(ctx context.Context, ids []string) (letters []Letter, err error) {
	for _, id := range ids {
		letter, _, err := l.deadLetters.get(ctx, id)
		switch {
		case errors.Is(err, ErrNotFound):
			l.letters.remove(id)
		case err != nil:
			return nil, err
		default:
			letters = append(letters, *letter)
		}
	}
	return letters, nil
}
