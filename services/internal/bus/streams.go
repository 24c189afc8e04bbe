package bus

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// The streams and the bucket that Ensure makes.
const (
	SnapshotsStream = "SNAPSHOTS"
	EventsStream    = "EVENTS"
	SetAsideStream  = "SET_ASIDE"
	IncidentsBucket = "INCIDENTS"
)

// PartitionsKey is the stream metadata that holds the partition count.
const PartitionsKey = "crashfeed.partitions"

// DedupWindow is how long EVENTS remembers a Nats-Msg-Id.
const DedupWindow = time.Hour

// MarkerTTL is how long a bucket keeps the marker of a key that was purged or has expired.
const MarkerTTL = time.Minute

const (
	week     = 7 * 24 * time.Hour
	mebibyte = 1 << 20
)

// Ensure makes whichever of the shared streams and buckets is missing, and checks the others. It waits for
// JetStream until ctx ends. Any number of programs may call it at once, and again after a stream was deleted.
func (b *Bus) Ensure(ctx context.Context) error {
	c := b.config
	partitioned := map[string]string{PartitionsKey: strconv.Itoa(b.Partitions)}
	_, err := b.ensureStream(ctx, jetstream.StreamConfig{
		Name:        SnapshotsStream,
		Description: "crashfeed: what the watchers saw",
		Subjects:    []string{snapshotsPrefix + "*"},
		MaxAge:      cmp.Or(c.SnapshotsMaxAge, time.Hour),
		MaxBytes:    int64(cmp.Or(c.SnapshotsMaxBytes, 512*mebibyte)),
		Metadata:    partitioned,
	}, limits{c.SnapshotsMaxAge, c.SnapshotsMaxBytes})
	if err != nil {
		return err
	}
	_, err = b.ensureStream(ctx, jetstream.StreamConfig{
		Name:        EventsStream,
		Description: "crashfeed: crashes and incidents, as CloudEvents",
		Subjects:    []string{AllEvents},
		MaxAge:      cmp.Or(c.EventsMaxAge, week),
		MaxBytes:    int64(cmp.Or(c.EventsMaxBytes, 512*mebibyte)),
		Duplicates:  DedupWindow,
		Metadata:    partitioned,
	}, limits{c.EventsMaxAge, c.EventsMaxBytes})
	if err != nil {
		return err
	}
	if _, err := b.Incidents(ctx); err != nil {
		return err
	}
	return b.ensureSetAside(ctx)
}

// Incidents returns the bucket of open incidents, making it if it is missing.
func (b *Bus) Incidents(ctx context.Context) (jetstream.KeyValue, error) {
	return b.ensureBucket(ctx, jetstream.KeyValueConfig{
		Bucket:         IncidentsBucket,
		Description:    "crashfeed: the latest event of each open incident",
		MaxBytes:       int64(cmp.Or(b.config.IncidentsMaxBytes, 128*mebibyte)),
		LimitMarkerTTL: MarkerTTL,
	}, limits{bytes: b.config.IncidentsMaxBytes})
}

// IncidentKey is an open incident's key in the bucket.
func IncidentKey(partition int, incidentID string) string {
	return fmt.Sprintf("%d.%s", partition, incidentID)
}

// IncidentKeys matches the keys of a partition's open incidents.
func IncidentKeys(partition int) string { return IncidentKey(partition, "*") }

// Purge removes a key and lets its marker expire. The bucket needs a LimitMarkerTTL.
func Purge(ctx context.Context, bucket jetstream.KeyValue, key string, options ...jetstream.KVDeleteOpt) error {
	return bucket.Purge(ctx, key, append(options, jetstream.PurgeTTL(MarkerTTL))...)
}
