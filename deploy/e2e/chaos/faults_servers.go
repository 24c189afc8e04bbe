package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// streamLeader picks the node that leads one of the two streams.
func (r *rig) streamLeader(random *rand.Rand) (node int) {
	harness.Await(r.t, "a stream leader", func() error {
		_, err := fmt.Sscanf(r.NATS.Stream(pick(random, harness.Snapshots, harness.Events)).CachedInfo().Cluster.Leader, "nats-%d", &node)
		return err
	})
	return node
}

func killNATSNode(r *rig, random *rand.Rand) {
	r.NATS.Nodes[r.streamLeader(random)].Kill()
	r.linger(random)
	r.NATS.Stream(harness.Snapshots)
	r.NATS.Stream(harness.Events)
	r.NATS.Start()
}

func restartNATS(r *rig, random *rand.Rand) {
	for _, node := range r.NATS.Nodes {
		node.Kill()
	}
	r.linger(random)
	r.NATS.Start()
	r.NATS.Stream(harness.Snapshots)
	r.NATS.Stream(harness.Events)
}

func deleteSnapshots(r *rig, _ *rand.Rand) {
	created := r.NATS.Stream(harness.Snapshots).CachedInfo().Created
	r.NATS.Await("the deletion of "+harness.Snapshots, func(ctx context.Context) error {
		if err := r.NATS.JetStream.DeleteStream(ctx, harness.Snapshots); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
	harness.Await(r.t, "the services to make it anew", func() error {
		return harness.Want(r.NATS.Stream(harness.Snapshots).CachedInfo().Created.After(created), true)
	})
}

// expireSnapshots has snapshots come and age out while no classifier runs. A paused one would still be sent them.
func expireSnapshots(r *rig, random *rand.Rand) {
	for _, replica := range r.replicas[harness.Classifier] {
		replica.Signal(syscall.SIGTERM)
	}
	for _, replica := range r.replicas[harness.Classifier] {
		replica.Wait()
	}
	unread := r.NATS.Stream(harness.Snapshots).CachedInfo().State.LastSeq + 1
	restore := r.reconfigure(harness.Snapshots, func(c *jetstream.StreamConfig, _ jetstream.StreamState) {
		c.MaxAge, c.Duplicates = time.Second, time.Second
	})
	harness.Await(r.t, "unread snapshots to expire", func() error {
		return harness.Want(r.NATS.Stream(harness.Snapshots).CachedInfo().State.FirstSeq > unread, true)
	})
	r.linger(random)
	restore()
	for _, replica := range r.replicas[harness.Classifier] {
		r.start(replica)
	}
}

// fill has a stream refuse every message. It sets the limit ahead of the stream, since a lower one would drop the oldest.
func fill(stream string) func(*rig, *rand.Rand) {
	return func(r *rig, random *rand.Rand) {
		restore := r.reconfigure(stream, func(c *jetstream.StreamConfig, _ jetstream.StreamState) { c.Discard = jetstream.DiscardNew })
		const room = 200
		var limit uint64
		r.reconfigure(stream, func(c *jetstream.StreamConfig, state jetstream.StreamState) {
			limit = state.Msgs + room
			c.MaxMsgs = int64(limit)
		})
		harness.Await(r.t, stream+" to fill", func() error {
			for range room {
				ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
				err := r.NATS.TryPlant(ctx, garbageSubject(stream, harness.Partitions), "filler for a partition that nobody reads")
				cancel()
				if err != nil {
					break
				}
			}
			return harness.Want(r.NATS.Stream(stream).CachedInfo().State.Msgs >= limit, true)
		})
		r.linger(random)
		restore()
	}
}

func (r *rig) reconfigure(stream string, change func(*jetstream.StreamConfig, jetstream.StreamState)) (restore func()) {
	update := func(config jetstream.StreamConfig) {
		r.NATS.Await("new limits on "+stream, func(ctx context.Context) error {
			_, err := r.NATS.JetStream.UpdateStream(ctx, config)
			return err
		})
	}
	info := r.NATS.Stream(stream).CachedInfo()
	changed := info.Config
	change(&changed, info.State)
	update(changed)
	return func() { update(info.Config) }
}

func plantGarbage(r *rig, random *rand.Rand) {
	for _, body := range []string{
		"", "\x00\xff garbage", `{"v":1,"cluster":`, "\xc1\x01\x7f cut short", "\xc1\x63 a newer format",
		`{"specversion":"1.0","id":"later","source":"/crashfeed/default","type":"crashfeed.crash.v999","data":{}}`,
	} {
		for _, stream := range []string{harness.Snapshots, harness.Events} {
			r.NATS.Plant(garbageSubject(stream, random.IntN(harness.Partitions)), body)
		}
	}
}

func garbageSubject(stream string, partition int) string {
	if stream == harness.Events {
		return fmt.Sprintf("crashfeed.events.default.garbage.crash.%d", partition)
	}
	return fmt.Sprintf("crashfeed.snapshots.%d", partition)
}

func restartRedis(r *rig, random *rand.Rand) {
	r.Redis.Stop()
	r.linger(random)
	r.Redis.Start()
}

func emptyRedis(r *rig, _ *rand.Rand) {
	harness.Must(r.t, r.Redis.Client.FlushAll(r.t.Context()).Err())
}

func rollRedisBack(r *rig, random *rand.Rand) {
	harness.Must(r.t, r.Redis.Client.Save(r.t.Context()).Err())
	dumped := r.NATS.Stream(harness.Events).CachedInfo().State.LastSeq
	r.linger(random)
	harness.Await(r.t, "events that the dump knows nothing of", func() error { return harness.Want(len(r.NATS.ReadEvents(dumped)) > 0, true) })
	r.Redis.Kill()
	r.Redis.Start()
}

func starveRedis(r *rig, random *rand.Rand) {
	ctx, client := r.t.Context(), r.Redis.Client
	harness.Must(r.t, client.ConfigResetStat(ctx).Err())
	harness.Must(r.t, client.ConfigSet(ctx, "maxmemory", "1").Err())
	harness.Await(r.t, "Redis to refuse a write", func() error {
		return harness.Want(strings.Contains(client.Info(ctx, "errorstats").Val(), "errorstat_OOM"), true)
	})
	r.linger(random)
	harness.Must(r.t, client.ConfigSet(ctx, "maxmemory", "0").Err())
}

// loseCommitReply picks commits whose outbox holds a crash.
func loseCommitReply(r *rig, _ *rand.Rand) {
	for range 3 {
		r.redisProxy.LoseReply(string(event.TypeCrash))
		harness.Await(r.t, "a commit with a crash", func() error { return harness.Want(r.redisProxy.ReplyLost(), true) })
	}
}
