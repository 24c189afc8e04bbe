package sender

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

const (
	// listStep is how many objects a list sends before it lets updates in.
	listStep = 128
	// listGap is the least time between the end of one list of a partition and the start of the next.
	listGap = 2 * time.Second
)

// lists knows which partitions are owed a full list.
type lists struct {
	mu         sync.Mutex
	partitions []listState
	wake       chan struct{}
}

type listState struct {
	owed, underWay bool
	ended          time.Time
}

func newLists(partitions int) *lists {
	return &lists{partitions: slices.Repeat([]listState{{owed: true}}, partitions), wake: make(chan struct{}, 1)}
}

// request lets a list that is under way answer it. A classifier that this does not satisfy asks again.
func (l *lists) request(partition int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if partition >= 0 && partition < len(l.partitions) && !l.partitions[partition].underWay {
		l.partitions[partition].owed = true
		await.Wake(l.wake)
	}
}

// need asks for a list that starts after now.
func (l *lists) need(partition int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partitions[partition].owed = true
	await.Wake(l.wake)
}

// next returns the owed partition that has waited longest, and how long it has yet to wait.
func (l *lists) next() (partition int, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	partition = -1
	for i, p := range l.partitions {
		if p.owed && (partition < 0 || p.ended.Before(l.partitions[partition].ended)) {
			partition = i
		}
	}
	if partition < 0 {
		return 0, time.Hour
	}
	return partition, listGap - time.Since(l.partitions[partition].ended)
}

func (l *lists) begin(partition int) (first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &l.partitions[partition]
	p.owed, p.underWay = false, true
	return p.ended.IsZero()
}

func (l *lists) end(partition int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partitions[partition].underWay, l.partitions[partition].ended = false, time.Now()
}

func (l *lists) allSent() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !slices.ContainsFunc(l.partitions, func(p listState) bool { return p.ended.IsZero() })
}

func (t *term) serveLists(ctx context.Context) {
	for t.publisher.AwaitRoom(ctx) == nil {
		switch partition, wait := t.lists.next(); {
		case wait > 0:
			sleepOrWake(ctx, wait, t.lists.wake)
		case !t.Origin.Current():
			await.Sleep(ctx, recheck)
		default:
			t.list(ctx, partition)
		}
	}
}

func (t *term) list(ctx context.Context, partition int) {
	var (
		list   *kubecache.List
		began  time.Time
		synced = &snapshot.Synced{Namespaces: t.Namespaces, Context: t.Context}
	)
	t.Do(func(b *kubecache.Builder, now time.Time) {
		first := t.lists.begin(partition)
		t.open, synced.Unseen, synced.Unlisted = synced, t.sight.Unseen, t.sight.Unlisted
		began, synced.From, list = now, t.publisher.Resume(partition), b.List(partition, t.Bus.Partitions, first)
	})
	for sent, closed := false, false; !closed && t.publisher.AwaitRoom(ctx) == nil; {
		if sent {
			await.Sleep(ctx, recheck)
		}
		t.Do(func(b *kubecache.Builder, now time.Time) {
			if t.term != t {
				return
			}
			sent = list.Step(now, min(listStep, max(1, t.Buffer/4)))
			// A pod that still waits for its owner would be taken for gone.
			if closed = sent && !b.SentUpTo(began).Before(began); closed {
				t.put(partition, now, snapshot.Snapshot{Synced: synced})
				t.open, t.told[partition] = nil, synced.Unlisted
				t.lists.end(partition)
			}
		})
	}
}
