package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxSetAsideBytes  = 256 << 10
	maxSetAsideReason = 500
)

// SetAside counts and logs a message that the stage cannot read or use, and copies its first 256 KiB to SET_ASIDE.
// An error means only that the copy failed: the caller may go on, for the original stays in its stream.
func (b *Bus) SetAside(ctx context.Context, stage string, msg jetstream.Msg, reason error) error {
	b.setAside.WithLabelValues(stage).Inc()
	why := fmt.Sprintf("%.*q", maxSetAsideReason, reason.Error())
	kept := nats.NewMsg(setAsidePrefix + token(stage))
	kept.Data = msg.Data()[:min(len(msg.Data()), maxSetAsideBytes, int(b.Conn.MaxPayload()/2))]
	kept.Header.Set("Crashfeed-Reason", why)
	kept.Header.Set("Crashfeed-Subject", msg.Subject())
	kept.Header.Set("Crashfeed-Size", strconv.Itoa(len(msg.Data())))
	var sequence uint64
	if meta, err := msg.Metadata(); err == nil {
		sequence = meta.Sequence.Stream
		kept.Header.Set("Crashfeed-Sequence", strconv.FormatUint(sequence, 10))
		kept.Header.Set(jetstream.MsgIDHeader, fmt.Sprintf("%s/%s/%d/%d", stage, meta.Stream, sequence, meta.Timestamp.UnixNano()))
	}
	b.log.Warn("set a message aside", "stage", stage, "subject", msg.Subject(), "sequence", sequence, "reason", why)

	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	_, err := b.JS.PublishMsg(ctx, kept)
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		if err = b.ensureSetAside(ctx); err == nil {
			_, err = b.JS.PublishMsg(ctx, kept)
		}
	}
	if err != nil {
		return fmt.Errorf("copy a message to %s: %w", SetAsideStream, err)
	}
	return nil
}

func (b *Bus) ensureSetAside(ctx context.Context) error {
	_, err := b.EnsureStream(ctx, jetstream.StreamConfig{
		Name:        SetAsideStream,
		Description: "crashfeed: messages that a stage could not read",
		Subjects:    []string{setAsidePrefix + "*"},
		MaxAge:      week,
		MaxBytes:    16 * mebibyte,
	})
	return err
}
