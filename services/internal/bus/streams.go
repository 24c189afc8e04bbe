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

// ClustersBucket is the watchers' own. It has a key for each cluster's name.
const ClustersBucket = "CLUSTERS"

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

// ListsAllIncidents is false while the bucket of open incidents is so full that some may be missing from it, or be there
// in an older version. An absent key then does not mean that the incident has ended.
func (b *Bus) ListsAllIncidents(ctx context.Context) (bool, error) {
	stream, err := b.JS.Stream(ctx, bucketStream(IncidentsBucket))
	if err != nil {
		return false, fmt.Errorf("read the size of bucket %s: %w", IncidentsBucket, err)
	}
	info := stream.CachedInfo()
	room := info.Config.MaxBytes - int64(info.State.Bytes)
	return info.Config.MaxBytes <= 0 || room >= min(b.Conn.MaxPayload(), info.Config.MaxBytes/2), nil
}
