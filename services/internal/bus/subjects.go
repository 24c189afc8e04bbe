package bus

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const (
	snapshotsPrefix = "crashfeed.snapshots."
	eventsPrefix    = "crashfeed.events."
	resyncPrefix    = "crashfeed.resync."
	pulsePrefix     = "crashfeed.pulse."
	stallSubject    = "crashfeed.stall"
	sourcesPrefix   = "crashfeed.sources."
	answerPrefix    = "crashfeed.answer."
	setAsidePrefix  = "crashfeed.setaside."
	// inboxPrefix keeps our answers, snapshots among them, out of _INBOX, all of which a subscriber may read.
	inboxPrefix = "crashfeed.inbox"
)

// AllEvents matches every event.
const AllEvents = eventsPrefix + ">"

// SnapshotSubject carries a partition's snapshots.
func SnapshotSubject(partition int) string { return snapshotsPrefix + strconv.Itoa(partition) }

// EventSubject is where an event is published.
func EventSubject(e event.Event, partition int) string {
	about := e.About()
	return eventsPrefix + token(about.Cluster) + "." + token(about.Namespace) + "." + e.Type.Kind() + "." + strconv.Itoa(partition)
}

// EventMessage is an event as it is published, with its id and content type.
func EventMessage(e event.Event, partition int) (*nats.Msg, error) {
	data, err := e.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return &nats.Msg{
		Subject: EventSubject(e, partition),
		Header:  nats.Header{jetstream.MsgIDHeader: {e.ID}, "Content-Type": {event.ContentType}},
		Data:    data,
	}, nil
}

// AllResolves matches the resolves of every cluster and partition.
const AllResolves = eventsPrefix + "*.*.resolved.*"

// PartitionEvents matches a partition's events, of every cluster.
func PartitionEvents(partition int) string { return eventsPrefix + "*.*.*." + strconv.Itoa(partition) }

// ClusterPartitionEvents matches one cluster's events in a partition.
func ClusterPartitionEvents(cluster string, partition int) string {
	return eventsPrefix + token(cluster) + ".*.*." + strconv.Itoa(partition)
}

// PartitionOf reads the partition from the subject of a snapshot or an event.
func PartitionOf(subject string) (int, bool) {
	partition, err := strconv.Atoi(subject[strings.LastIndexByte(subject, '.')+1:])
	return partition, err == nil && partition >= 0
}

// IsCrash reports whether an event's subject is that of a crash.
func IsCrash(subject string) bool {
	return strings.HasSuffix(subject[:max(strings.LastIndexByte(subject, '.'), 0)], "."+event.TypeCrash.Kind())
}

// maxToken is Kubernetes' longest name. The server drops a client that sends a subject of some thousand bytes.
const maxToken = 253

// token keeps a name from splitting a subject or acting as a wildcard. The empty name is "_".
func token(name string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == '.' || r == '*' || r == '>' {
			return '_'
		}
		return r
	}, cmp.Or(name[:min(len(name), maxToken)], "_"))
}
