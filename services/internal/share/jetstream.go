package share

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

var leasesBucket = jetstream.KeyValueConfig{
	Bucket:      "LEASES",
	Description: "crashfeed: which replica does which work",
	TTL:         time.Minute,
	MaxBytes:    8 << 20,
}

// OnJetStream meets the group's other replicas in the bucket LEASES. The group's name becomes part of a key.
func OnJetStream(ctx context.Context, b *bus.Bus, group string, log *slog.Logger) (Leases, error) {
	if _, err := b.EnsureBucket(ctx, leasesBucket); err != nil {
		return Leases{}, err
	}
	join := func(id string) board {
		return &bucketBoard{bus: b, prefix: group + ".", key: group + "." + id, news: make(chan struct{}, 1)}
	}
	return Leases{join: join, interval: time.Second, log: log, diagnose: b.Diagnose}, nil
}

type bucketBoard struct {
	bus         *bus.Bus
	prefix, key string
	news        chan struct{}

	bucket jetstream.KeyValue
	// mirror is nil after a failure, which may have been the loss of the bucket or of the watch.
	mirror *mirror
}

func (b *bucketBoard) changed() <-chan struct{} { return b.news }

func (b *bucketBoard) exchange(ctx context.Context, entry []byte) (entries map[string][]byte, err error) {
	defer func() {
		if err != nil {
			b.stopWatching()
		}
	}()
	if b.mirror == nil {
		if err := b.watch(ctx); err != nil {
			return nil, err
		}
	}
	revision, err := b.bucket.Put(ctx, b.key, entry)
	if err != nil {
		return nil, err
	}
	// The watch is in order, so by the time it shows this write it has shown every earlier one.
	for {
		if entries, ok := b.mirror.asOf(b.key, revision, b.prefix); ok {
			return entries, nil
		}
		select {
		case <-b.mirror.moved:
		case <-ctx.Done():
			return nil, fmt.Errorf("watch the leases: %w", ctx.Err())
		}
	}
}

func (b *bucketBoard) watch(ctx context.Context) error {
	if err := b.bus.Connected(); err != nil {
		return err
	}
	bucket, err := b.bus.EnsureBucket(ctx, leasesBucket)
	if err != nil {
		return err
	}
	// The watch outlives ctx, which limits only the wait for it to begin.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, stop)()
	watcher, err := bucket.Watch(lasting, b.prefix+"*")
	if err != nil {
		stop()
		return err
	}
	b.bucket = bucket
	b.mirror = &mirror{entries: map[string]jetstream.KeyValueEntry{}, moved: make(chan struct{}, 1), stop: stop}
	go b.mirror.follow(watcher.Updates(), b.key, b.news)
	return nil
}

func (b *bucketBoard) stopWatching() {
	if b.mirror != nil {
		b.mirror.stop()
		b.mirror = nil
	}
}

func (b *bucketBoard) leave(ctx context.Context) error {
	b.stopWatching()
	if b.bucket == nil {
		return errors.New("never reached the bucket")
	}
	return b.bucket.Delete(ctx, b.key)
}

// mirror is a group's entries as one watch has shown them.
type mirror struct {
	stop  context.CancelFunc
	moved chan struct{}

	mu      sync.Mutex
	entries map[string]jetstream.KeyValueEntry
}

func (m *mirror) follow(updates <-chan jetstream.KeyValueEntry, own string, news chan<- struct{}) {
	for update := range updates {
		if update == nil {
			continue
		}
		m.mu.Lock()
		before := m.entries[update.Key()]
		if update.Operation() == jetstream.KeyValuePut {
			m.entries[update.Key()] = update
		} else {
			delete(m.entries, update.Key())
		}
		m.mu.Unlock()
		if update.Key() == own {
			await.Wake(m.moved)
		} else if before == nil || !bytes.Equal(before.Value(), update.Value()) {
			await.Wake(news)
		}
	}
}

// asOf returns the entries that were live when the key got that revision, by the server's clock.
func (m *mirror) asOf(key string, revision uint64, prefix string) (map[string][]byte, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	own := m.entries[key]
	if own == nil || own.Revision() != revision {
		return nil, false
	}
	live := map[string][]byte{}
	for key, e := range m.entries {
		if own.Created().Sub(e.Created()).Abs() < lifetime {
			live[strings.TrimPrefix(key, prefix)] = e.Value()
		} else {
			delete(m.entries, key)
		}
	}
	return live, true
}
