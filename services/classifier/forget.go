package classifier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/classifier/internal/worker"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	// listenFor is longer than a watcher waits between two ticks.
	listenFor  = 7 * time.Second
	askTimeout = 3 * time.Second
)

// Forget has every classifier resolve a cluster's incidents and drop its records. With a source named, it spares the others.
func Forget(ctx context.Context, b *bus.Bus, cluster, source string) error {
	order := &snapshot.Snapshot{Cluster: cluster, Source: source, At: time.Now().UTC(), Forget: &snapshot.Forget{}}
	for partition := range b.Partitions {
		if err := worker.Publish(ctx, b, partition, order); err != nil {
			return err
		}
	}
	return nil
}

// CheckRetired says why a cluster, or the source of it that is named, should not be forgotten: nobody knows the name,
// or a watcher still sends for it. It takes seven seconds to find that none does.
func CheckRetired(ctx context.Context, b *bus.Bus, cluster, source string) error {
	// The partition that reports the cluster's blindness hears from all its watchers, even one that has never synced.
	partition := snapshot.PartitionOf(cluster, "", b.Partitions)
	snapshots, err := b.Conn.SubscribeSync(bus.SnapshotSubject(partition))
	if err != nil {
		return fmt.Errorf("listen for watchers: %w", err)
	}
	defer func() { _ = snapshots.Unsubscribe() }() // It fails only on a closed connection.
	listening, cancel := context.WithTimeout(ctx, listenFor)
	defer cancel()
	if err := checkKnown(ctx, b, partition, cluster, source); err != nil {
		return err
	}
	for {
		msg, err := snapshots.NextMsgWithContext(listening)
		if err != nil && listening.Err() != nil && ctx.Err() == nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("listen for watchers: %w", err)
		}
		s, err := snapshot.Decode(msg.Data)
		if err == nil && s.Silent == nil && s.Forget == nil && s.Cluster == cluster && (source == "" || s.Source == source) {
			return fmt.Errorf("a watcher of cluster %s (source %s) is still running, and would bring it back: stop it first", cluster, s.Source)
		}
	}
}

func checkKnown(ctx context.Context, b *bus.Bus, partition int, cluster, source string) error {
	clusters, err := claimedNames(ctx, b)
	if err != nil {
		return fmt.Errorf("read the names of the clusters: %w", err)
	}
	if source == "" && slices.Contains(clusters, cluster) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	known, err := b.AskSources(ctx, partition)
	if err != nil {
		return fmt.Errorf("cannot check the name, because no classifier answers (the clusters in NATS are: %s): %w", listOf(clusters), err)
	}
	var sources []string
	for _, name := range known {
		if clusters = append(clusters, name.Cluster); name.Cluster == cluster {
			sources = append(sources, name.Source)
		}
	}
	switch {
	case !slices.Contains(clusters, cluster):
		return fmt.Errorf("no cluster is named %q%s; the known ones are: %s", cluster, text.Nearest(cluster, clusters), listOf(clusters))
	case source != "" && !slices.Contains(sources, source):
		return fmt.Errorf("cluster %s has no source named %q%s; the known ones are: %s", cluster, source, text.Nearest(source, sources), listOf(sources))
	}
	return nil
}

// claimedNames includes the name that a watcher took and never sent anything under.
func claimedNames(ctx context.Context, b *bus.Bus) (names []string, err error) {
	bucket, err := b.JS.KeyValue(ctx, bus.ClustersBucket)
	if err == nil {
		names, err = bucket.Keys(ctx)
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrNoKeysFound) {
		return nil, nil
	}
	return names, err
}

func listOf(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
}
