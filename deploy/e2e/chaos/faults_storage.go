package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// natsLiveness is the route of the chart's liveness probe.
const natsLiveness = "/healthz"

// fillDisk fills the disk of the node that leads one of the two streams. Once there is room again it plays the
// kubelet, which restarts a server that fails its probe.
func fillDisk(r *rig, random *rand.Rand) {
	i := r.streamLeader(random)
	node := r.NATS.Nodes[i]
	free := node.FillDisk()
	harness.Await(r.t, "the node to fail its probe", func() error { return harness.Want(r.NATS.Probe(i, natsLiveness) != nil, true) })
	r.linger(random)
	free()
	if r.NATS.Probe(i, natsLiveness) != nil {
		node.Kill()
	}
	r.NATS.Start()
	r.NATS.Await("the node to be well", func(context.Context) error { return r.NATS.Probe(i, natsLiveness) })
}

// fillBucket leaves no room in a bucket for as long as it takes incidents to open and end.
// It sets the limit ahead of the bucket and fills the rest, since a lower one would drop the oldest entries.
func fillBucket(bucket string) func(*rig, *rand.Rand) {
	stream, filler := "KV_"+bucket, "$KV."+bucket+".filler."
	return func(r *rig, random *rand.Rand) {
		const room = 512 << 10
		restore := r.reconfigure(stream, func(c *jetstream.StreamConfig, state jetstream.StreamState) { c.MaxBytes = int64(state.Bytes + room) })
		planted := 0
		for until := time.Now().Add(recoverAfter + between(random, time.Second, 4*time.Second)); time.Now().Before(until); r.t.sleep(time.Second / 4) {
			for size := room / 4; size >= 64; {
				r.NATS.Await("an answer from "+stream, func(ctx context.Context) error {
					planted++
					err := r.NATS.TryPlant(ctx, fmt.Sprint(filler, planted), strings.Repeat(" ", size))
					if err != nil && strings.Contains(err.Error(), "maximum bytes exceeded") {
						size, err = size/4, nil
					}
					return err
				})
			}
		}
		restore()
		r.NATS.Await("the removal of the filler", func(ctx context.Context) error {
			return r.NATS.Stream(stream).Purge(ctx, jetstream.WithPurgeSubject(filler+"*"))
		})
	}
}

// fillTold lasts until the emitters have had time to record what they sent meanwhile. They look for room every 5 s.
func fillTold(r *rig, random *rand.Rand) {
	fillBucket("TOLD")(r, random)
	r.t.sleep(10 * time.Second)
}

// loseAcks lets one publish of each kind reach NATS, and breaks the connection in place of its acknowledgement.
func loseAcks(r *rig, _ *rand.Rand) {
	for _, marker := range []string{"PUB crashfeed.snapshots.", "PUB crashfeed.events.", listedWarning} {
		for _, proxy := range r.natsProxies {
			proxy.LoseReply(marker)
		}
		asked := time.Time{}
		harness.Await(r.t, "a publish with "+marker, func() error {
			if marker == listedWarning && time.Since(asked) > 5*time.Second {
				r.askForLists()
				asked = time.Now()
			}
			for _, proxy := range r.natsProxies {
				if proxy.ReplyLost() {
					return nil
				}
			}
			return errors.New("none has passed")
		})
	}
	for _, proxy := range r.natsProxies {
		proxy.KeepReplies()
	}
}

// askForLists sends the request that a classifier sends after a gap.
func (r *rig) askForLists() {
	for partition := range harness.Partitions {
		// One that is lost is sent again.
		_ = r.NATS.JetStream.Conn().Publish("crashfeed.resync.default", fmt.Appendf(nil, `{"source": "all", "partition": %d}`, partition))
	}
}
