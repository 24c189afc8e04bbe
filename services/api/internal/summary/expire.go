package summary

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/instant"
)

// expire removes what was last written before history.keep. An open incident is written again first, however old it is.
func (r *round) expire(ctx context.Context) error {
	stream, err := r.current(ctx)
	if err != nil {
		return err
	}
	state, cutoff := stream.CachedInfo().State, r.index.cutoff()
	// The slack makes one purge of many. Reports leave out what is past history.keep whether or not it has gone.
	slack := min(r.index.policy.Current().History.Keep/100, time.Hour)
	if state.Msgs == 0 || !state.FirstTime.Before(cutoff.Add(-slack)) {
		return nil
	}
	// Neither the index nor the list of open incidents is a reason to hold up the writing while it loads.
	asking, cancel := context.WithTimeout(ctx, retryAfter)
	defer cancel()
	keepFrom, open, known := r.index.olderThan(asking, r.created, cutoff)
	if !known || keepFrom <= state.FirstSeq {
		return nil
	}
	for _, id := range open {
		if err := change(ctx, r.bus.JS, r.stream, summaryKind, incidentSubject(id), true, func(s summary) summary { return s }); err != nil {
			return err
		}
	}
	r.written.Expired = instant.Latest(r.written.Expired, cutoff)
	if err := r.writeCursor(ctx, true); err != nil {
		return err
	}
	return failed("purge", stream.Purge(ctx, jetstream.WithPurgeSequence(keepFrom)))
}
