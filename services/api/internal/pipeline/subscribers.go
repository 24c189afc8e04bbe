package pipeline

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
)

// maxSubscribers bounds the status and the metrics' series, since any subscriber can make consumers.
const maxSubscribers = 100

// readSubscribers lists the durable consumers of the events stream, none of which is crashfeed's own. Those furthest behind come first.
func (m *Monitor) readSubscribers(ctx context.Context) ([]client.SubscriberStatus, error) {
	stream, err := eventstream.Open(ctx, m.Bus.JS)
	if err != nil {
		return nil, err
	}
	var durable []*jetstream.ConsumerInfo
	consumers := stream.ListConsumers(ctx)
	for info := range consumers.Info() {
		if info.Config.Durable != "" {
			durable = append(durable, info)
		}
	}
	if err := consumers.Err(); err != nil {
		return nil, err
	}
	slices.SortFunc(durable, func(a, b *jetstream.ConsumerInfo) int {
		return cmp.Or(cmp.Compare(backlog(b), backlog(a)), strings.Compare(a.Name, b.Name))
	})
	var subscribers []client.SubscriberStatus
	for _, info := range durable[:min(len(durable), maxSubscribers)] {
		subscribers = append(subscribers, client.SubscriberStatus{Name: info.Name, Pending: backlog(info), LagSeconds: waited(ctx, stream, info).Seconds()})
	}
	return subscribers, nil
}

func backlog(info *jetstream.ConsumerInfo) uint64 {
	return info.NumPending + uint64(max(info.NumAckPending, 0))
}

// waited is the age of the oldest event that the consumer has not acknowledged, or 0 if that cannot be read.
func waited(ctx context.Context, stream jetstream.Stream, info *jetstream.ConsumerInfo) time.Duration {
	if backlog(info) == 0 {
		return 0
	}
	// Until its first acknowledgement a consumer has no floor, though it may have started anywhere in the stream.
	from := info.AckFloor.Stream + 1
	switch {
	case info.NumAckPending == 0:
		from = info.Delivered.Stream + 1
	case info.AckFloor.Consumer == 0:
		from = info.Delivered.Stream
	}
	subjects := info.Config.FilterSubjects
	if len(subjects) == 0 {
		subjects = []string{cmp.Or(info.Config.FilterSubject, bus.AllEvents)}
	}
	var longest time.Duration
	for _, subject := range subjects {
		if oldest, err := stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject)); err == nil {
			longest = max(longest, info.TimeStamp.Sub(oldest.Time))
		}
	}
	return longest.Round(time.Millisecond)
}
