package summary

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

const (
	incidentPrefix = bus.HistoryPrefix + "incident."
	cursorSubject  = bus.HistoryPrefix + "cursor"
	// fullWithin is more than any summary takes. With less room than that, the stream may have dropped its oldest.
	fullWithin = 8 << 10
)

var cursorKind = record.Kind[cursor]{Name: "history cursor", Version: 1}

// cursor says what the summaries cover. It follows them on the same stream, so that it is never kept while they are lost.
type cursor struct {
	Events     position `json:"events"`
	Deliveries position `json:"deliveries"`
	// Begins is the time since which every event has been read.
	Begins time.Time `json:"begins"`
	// Dropped is the time before which summaries may have had to make room.
	Dropped time.Time `json:"dropped"`
	// Expired is the time before which an incident must have ended to be past history.keep. It stays when that is raised.
	Expired time.Time `json:"expired"`
}

func incidentSubject(id string) string { return incidentPrefix + ledger.Token(id) }

func idOf(subject string) (string, bool) { return strings.CutPrefix(subject, incidentPrefix) }

// change edits the value on a subject, which is zero if there is none, and starts over if another writer was quicker.
// It writes nothing if edit changes nothing, unless the value is to be renewed.
func change[T any](ctx context.Context, js jetstream.JetStream, stream jetstream.Stream, kind record.Kind[T], subject string, renew bool, edit func(T) T) error {
	for {
		value, stored, err := load(ctx, stream, kind, subject)
		if err != nil {
			return err
		}
		data, err := kind.Encode(new(edit(value)))
		if err != nil || !renew && bytes.Equal(data, stored.Data) {
			return err
		}
		_, err = js.Publish(ctx, subject, data, jetstream.WithExpectLastSequencePerSubject(stored.Sequence))
		if !errors.Is(err, jetstream.ErrKeyExists) {
			return failed("write", err)
		}
	}
}

// load takes a damaged value for none. One of a later release is an error, so that it is left as it is.
func load[T any](ctx context.Context, stream jetstream.Stream, kind record.Kind[T], subject string) (value T, stored jetstream.RawStreamMsg, err error) {
	msg, err := stream.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return value, stored, nil
	} else if err != nil {
		return value, stored, failed("read", err)
	}
	if decoded, err := kind.Decode(msg.Data); err == nil {
		value = *decoded
	} else if errors.Is(err, record.ErrNewerFormat) {
		return value, stored, failed("read", err)
	}
	return value, *msg, nil
}

func isFull(info *jetstream.StreamInfo) bool {
	return info.Config.MaxBytes > 0 && info.Config.MaxBytes-int64(info.State.Bytes) < fullWithin
}

func failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s stream %s: %w", verb, bus.HistoryStream, err)
}
