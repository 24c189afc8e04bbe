// Package clustername records in NATS which cluster owns a name, and hands out the epochs of its watchers.
package clustername

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

const (
	bucketName  = "CLUSTERS"
	bucketBytes = 4 << 20
)

// Entry is stored under the cluster's name.
type Entry struct {
	Identity kube.Identity `json:"identity,omitempty"`
	// Epoch is the last that any of its sources took.
	Epoch uint64 `json:"epoch,omitempty"`
	// Playing is when a recording began to play under the name.
	Playing time.Time `json:"playing,omitzero"`
	// Forgotten marks an entry that is kept only for its epoch.
	Forgotten bool `json:"forgotten,omitempty"`
}

var entryKind = record.Kind[Entry]{Name: "cluster", Version: 1}

// Name is one cluster's entry.
type Name struct {
	Bus     *bus.Bus
	Cluster string
	Health  *service.Health
	Log     *slog.Logger
	// Sole says that this NATS is embedded, and so is a data directory.
	Sole bool
}

// Claim fails if the name is another cluster's.
func (n Name) Claim(ctx context.Context, identity kube.Identity) error {
	_, err := n.edit(ctx, func(e *Entry) error { return n.claim(e, identity) })
	return err
}

// NextEpoch claims the name again, as the bucket may have been lost. The clock keeps epochs rising even then.
func (n Name) NextEpoch(ctx context.Context, identity kube.Identity) (uint64, error) {
	entry, err := n.edit(ctx, func(e *Entry) error {
		e.Epoch = max(e.Epoch+1, uint64(time.Now().UnixMilli()))
		return n.claim(e, identity)
	})
	return entry.Epoch, err
}

// Playing returns when a recording first began to play under the name, which is now if none has.
func (n Name) Playing(ctx context.Context) (began time.Time, resumed bool, err error) {
	entry, err := n.edit(ctx, func(e *Entry) error {
		if len(e.Identity) > 0 {
			return await.Refusal("cluster name %q belongs to a real cluster: play under another CRASHFEED_CLUSTER", n.Cluster)
		}
		if resumed = !e.Playing.IsZero(); !resumed {
			e.Playing = time.Now().UTC()
		}
		return nil
	})
	return entry.Playing, resumed, err
}

func (n Name) claim(e *Entry, identity kube.Identity) error {
	switch {
	case !identity.Contradicts(e.Identity):
	case n.Sole:
		return await.Refusal("the data directory holds the incidents of another cluster (UID %s, and this one's is %s): "+
			"give this one its own with --data-dir, or delete the directory if that cluster is retired", e.Identity.UID(), identity.UID())
	default:
		return await.Refusal("cluster name %q belongs to another cluster: set another CRASHFEED_CLUSTER, "+
			"or if that one is retired run: crashfeed cluster forget %[1]s", n.Cluster)
	}
	if e.Identity == nil {
		e.Identity = kube.Identity{}
	}
	maps.Copy(e.Identity, identity)
	return nil
}

// Forget frees the name. The next epoch comes from the clock, so one that is ahead of the clock is kept.
func (n Name) Forget(ctx context.Context) error {
	if err := n.forget(ctx); err != nil {
		return fmt.Errorf("free the cluster name %q: %w", n.Cluster, err)
	}
	return nil
}

func (n Name) forget(ctx context.Context) error {
	bucket, err := n.bucket(ctx)
	if err != nil {
		return err
	}
	// An entry that cannot be read is purged like any other.
	entry, _, err := n.read(ctx, bucket)
	if err != nil || entry.Epoch <= uint64(time.Now().UnixMilli()) {
		return bus.Purge(ctx, bucket, n.Cluster)
	}
	data, err := entryKind.Encode(&Entry{Epoch: entry.Epoch, Forgotten: true})
	if err == nil {
		_, err = bucket.Put(ctx, n.Cluster, data)
	}
	return err
}

// Clusters returns the identity of each cluster that holds a name.
func Clusters(ctx context.Context, b *bus.Bus) (map[string]kube.Identity, error) {
	bucket, err := Name{Bus: b}.bucket(ctx)
	if err != nil {
		return nil, err
	}
	names, err := bucket.Keys(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoKeysFound) {
		return nil, fmt.Errorf("list the bucket %s: %w", bucketName, err)
	}
	clusters := map[string]kube.Identity{}
	for _, name := range names {
		entry, revision, err := Name{Cluster: name}.read(ctx, bucket)
		if err != nil {
			return nil, err
		}
		if revision != 0 && !entry.Forgotten {
			clusters[name] = entry.Identity
		}
	}
	return clusters, nil
}

func (n Name) bucket(ctx context.Context) (jetstream.KeyValue, error) {
	return n.Bus.EnsureBucket(ctx, jetstream.KeyValueConfig{
		Bucket: bucketName, Description: "Which cluster owns each name, and its watchers' epoch",
		MaxBytes: bucketBytes, LimitMarkerTTL: bus.MarkerTTL,
	})
}

// edit repeats a compare-and-swap until it succeeds or is refused.
func (n Name) edit(ctx context.Context, change func(*Entry) error) (Entry, error) {
	task := n.Health.Task(client.Watcher, "claiming the cluster's name")
	defer task.End()
	task.Begin()
	var entry Entry
	err := await.Success(ctx, n.Log, "the bucket "+bucketName, func() (err error) {
		defer func() {
			if err != nil && ctx.Err() == nil {
				task.Block(n.Bus.Diagnose(err))
			}
		}()
		bucket, err := n.bucket(ctx)
		if err != nil {
			return err
		}
		var revision uint64
		if entry, revision, err = n.read(ctx, bucket); err != nil {
			return err
		}
		entry.Forgotten = false
		if err := change(&entry); err != nil {
			return err
		}
		data, err := entryKind.Encode(&entry)
		switch {
		case err != nil:
		case revision == 0:
			_, err = bucket.Create(ctx, n.Cluster, data)
		default:
			_, err = bucket.Update(ctx, n.Cluster, data, revision)
		}
		return err
	})
	return entry, err
}

func (n Name) read(ctx context.Context, bucket jetstream.KeyValue) (Entry, uint64, error) {
	stored, err := bucket.Get(ctx, n.Cluster)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return Entry{}, 0, nil
	} else if err != nil {
		return Entry{}, 0, err
	}
	entry, err := entryKind.Decode(stored.Value())
	if err != nil {
		return Entry{}, 0, await.Refusal("key %s in the bucket %s: %v", n.Cluster, bucketName, err)
	}
	return *entry, stored.Revision(), nil
}
