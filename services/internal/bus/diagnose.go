package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
)

const diagnoseTimeout = time.Second

// IsFull reports whether JetStream refused a write because the stream, the bucket or the account has no room.
func IsFull(err error) bool {
	refused, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return false
	}
	switch refused.ErrorCode {
	case codeAccountResources, codeServerResources, codeStorageResources:
		return true
	case codeStoreFailed: // Only the words tell its causes apart: "maximum bytes exceeded", "maximum messages exceeded".
		return strings.HasPrefix(refused.Description, "maximum ")
	}
	return false
}

// IsTooLarge reports whether a message was refused for its own size, by the server's max_payload or by its stream.
func IsTooLarge(err error) bool {
	if refused, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refused.ErrorCode == codeMessageTooLarge || refused.ErrorCode == codeStoreFailed && refused.Description == "message too large"
	}
	return errors.Is(err, nats.ErrMaxPayload)
}

// Diagnose says what an error from NATS means for the task that met it. It may ask the server, for up to a second.
func (b *Bus) Diagnose(err error) (client.Reason, error) {
	if IsFull(err) {
		return client.StorageFull, err
	}
	if b.server != nil {
		if fault := b.server.Fault(); fault != nil {
			return client.StorageFull, fault
		}
	}
	timedOut := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) || errors.Is(err, jetstream.ErrAsyncPublishTimeout)
	if !timedOut || b.Connected() != nil {
		return client.NATSUnavailable, err
	}
	// After one failed write to its disk, nats-server answers no write to that stream until it is restarted, but goes on
	// answering everything else. A cluster that has lost its quorum does not answer this either.
	ctx, cancel := context.WithTimeout(context.Background(), diagnoseTimeout)
	defer cancel()
	if _, unanswered := b.JS.AccountInfo(ctx); unanswered != nil {
		return client.NATSUnavailable, err
	}
	return client.StorageFull, fmt.Errorf("%w; NATS answers other requests, as it does once its disk has been full: "+
		"if its /healthz says so, make room and restart it", err)
}
