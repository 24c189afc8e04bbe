package emitter

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Line renders an event as one line that is safe on a terminal: its kind, then what, where, how bad and why.
func Line(e event.Event) string { return message.Line(e) }

// CheckSink reports whether a sink's secrets and files can be read here and make sense. It contacts nobody.
func CheckSink(config policy.Sink) error {
	_, err := sink.New(config)
	return err
}

// SendSample sends a test incident straight to a sink, past its routing. On a pager it resolves the incident
// again, and says so.
func SendSample(ctx context.Context, config policy.Sink, cluster, channel string) (resolved bool, err error) {
	sender, err := sink.New(config)
	if err != nil {
		return false, err
	}
	opening, resolution := message.Sample(cluster, time.Now())
	var mu sync.Mutex
	var troubles []string
	warn := func(reason string) {
		mu.Lock()
		defer mu.Unlock()
		troubles = append(troubles, reason)
	}
	defer func() {
		if err == nil && len(troubles) > 0 {
			err = fmt.Errorf("sink %s took the sample, but: %s", config.Name, strings.Join(troubles, "; "))
		}
	}()
	handle, err := sender.Send(ctx, sink.Notice{Action: sink.Open, Event: opening, Channel: channel, Warn: warn})
	if err != nil {
		return false, fmt.Errorf("sink %s: %w", config.Name, err)
	}
	if sink.TraitsOf(config).Class != sink.Pager {
		return false, nil
	}
	// An interrupt must not leave somebody paged.
	if _, err := sender.Send(context.WithoutCancel(ctx), sink.Notice{Action: sink.Resolve, Event: resolution, Handle: handle, Told: true}); err != nil {
		return false, fmt.Errorf("sink %s took the test alert but not its resolve, so close it by hand: %w", config.Name, err)
	}
	return true, nil
}
