package bus

import (
	"cmp"
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// HistoryStream has a subject under HistoryPrefix for the summary of each incident.
const (
	HistoryStream = "HISTORY"
	HistoryPrefix = "crashfeed.history."
)

// History returns the stream of summaries, making it if it is missing. It has no maximum age: its writer purges it,
// so that the policy's history.keep also holds where streams may not be changed.
func (b *Bus) History(ctx context.Context) (jetstream.Stream, error) {
	return b.ensureStream(ctx, jetstream.StreamConfig{
		Name:              HistoryStream,
		Description:       "crashfeed: a summary of each incident, for reports",
		Subjects:          []string{HistoryPrefix + ">"},
		MaxBytes:          int64(cmp.Or(b.config.HistoryMaxBytes, 64*mebibyte)),
		MaxMsgsPerSubject: 1,
	}, limits{bytes: b.config.HistoryMaxBytes})
}
