package publish

import (
	"context"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// headroom is left in a message for its envelope.
const headroom = 256

// encode cuts down a snapshot that NATS would refuse. Left out, its object would be taken for deleted, and a gap
// would ask for it again for ever.
func (p *Publisher) encode(s *snapshot.Snapshot) ([]byte, error) {
	data, err := snapshot.Encode(s)
	limit := p.limit()
	if err != nil || limit <= 0 || len(data) <= limit {
		return data, err
	}
	size := len(data)
	data = snapshot.Shrink(data, limit)
	p.Metrics.Shrunk.Inc()
	p.shrinking.Do(func() {
		p.Log.Warn("a snapshot is too large for NATS, and is sent with less detail", "object", s.About(), "bytes", size, "limit", limit)
	})
	return data, nil
}

// limit is not positive while it is unknown.
func (p *Publisher) limit() int {
	limit := p.Bus.Conn.MaxPayload()
	if own := p.streamLimit.Load(); own > 0 {
		limit = min(limit, own)
	}
	return int(limit) - headroom
}

// learnLimit reads the stream's bound after a refusal. Only a stream that someone else made has one.
func (p *Publisher) learnLimit(ctx context.Context, refusal error) {
	if !bus.IsTooLarge(refusal) {
		return
	}
	if stream, err := p.js.Stream(ctx, bus.SnapshotsStream); err == nil {
		p.streamLimit.Store(int64(stream.CachedInfo().Config.MaxMsgSize))
	}
}
