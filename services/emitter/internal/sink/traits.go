package sink

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Class says who is at the other end of a sink.
type Class int

// The classes.
const (
	// Raw is a program, which gets every event.
	Raw Class = iota
	// Chat is people reading, email included.
	Chat
	// Pager wakes somebody.
	Pager
)

// Traits is what the caller must know to route to a sink and pace it.
type Traits struct {
	Class Class
	// Rate is the pace for each channel: the sink's own rate, or else what the service takes.
	Rate policy.Rate
	// MinSeverity applies when the sink's match names none. Empty lets everything through.
	MinSeverity event.Severity
	// Digests is true when a Notice may hold one.
	Digests bool
	// ResendEvery, unless zero, is how often an open incident's latest event must be sent again.
	ResendEvery time.Duration
}

// TraitsOf describes a checked sink. It needs no secrets.
func TraitsOf(config policy.Sink) Traits {
	traits := kinds[config.Type].traits
	if config.Rate != nil {
		traits.Rate = *config.Rate
	}
	return traits
}

type kind struct {
	traits Traits
	build  func(*setup) Sender
}

var kinds = map[policy.SinkType]kind{
	policy.SinkStdout:  {Traits{Class: Raw}, newStdout},
	policy.SinkWebhook: {Traits{Class: Raw}, newWebhook},
}
