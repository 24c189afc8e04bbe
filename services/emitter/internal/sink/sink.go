// Package sink delivers one notice to one service. Routing, pacing and retries are the caller's.
package sink

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Sender makes one attempt to deliver a notice. It is safe for concurrent use.
//
// Send returns the handle to pass with the incident's later notices. An error may be retried unless IsPermanent
// says otherwise, and holds no secret.
type Sender interface {
	Send(ctx context.Context, n Notice) (Handle, error)
}

// Handle is what a sender must remember about an incident, such as its thread. It is opaque, short and often empty.
type Handle string

// Notice is one event, a reminder or a digest.
type Notice struct {
	// Event is the news. For a reminder it is the incident's latest event, and for a digest it is unset.
	Event event.Event
	// Raw is Event as it was published, if at hand. A webhook posts it without encoding the event again.
	Raw []byte
	// RemindAt makes the notice a reminder, due then. A retry passes the same time.
	RemindAt time.Time
	// Digest holds the events that one message stands for, of any mix of types. It needs Traits.Digests.
	Digest []event.Event
	// Channel is empty for the sink's own.
	Channel string
	// Handle is what the last successful Send for this incident returned.
	Handle Handle
	// Handles is the same for a digest, by incident id. An incident without one is left out.
	Handles map[string]Handle
	// DigestID is the same for every attempt at one digest, and for no other.
	DigestID string
	// Shared, in place of Event, is one page for several incidents. It needs Traits.SharedPages.
	Shared *SharedPage
	// Escalates is true when things are worse than the sink was last told, so that people must hear of it anew.
	Escalates bool
	// Timeouts counts the earlier attempts at this notice that got no answer in time. Each makes the next wait longer.
	Timeouts int
	// Remark is a sentence about the delivery itself, such as why the message is in this channel.
	Remark string
	// Demo is true when the news is not of a real cluster, which the message must say.
	Demo bool
}

// SharedPage is the one page for the incidents that were open before crashfeed first looked.
type SharedPage struct {
	// Key is the same from its first notice to its last.
	Key string
	// Open holds the latest event of each member that still fails. With none, the page ends.
	Open []event.Event
}

// id is the same for every attempt at a notice.
func (n Notice) id() string {
	switch {
	case len(n.Digest) > 0:
		return fmt.Sprintf("%s-digest-%d", n.Digest[0].ID, len(n.Digest))
	case !n.RemindAt.IsZero():
		return fmt.Sprintf("%s-reminder-%d", n.Event.ID, n.RemindAt.Unix())
	}
	return n.Event.ID
}

func (n Notice) resolves() bool { return n.Event.Type == event.TypeResolved }

func (n Notice) withoutLogs() Notice {
	if n.Event.Incident != nil {
		n.Event, n.Raw = message.WithoutLogs(n.Event), nil
	}
	n.Digest = slices.Clone(n.Digest)
	for i, e := range n.Digest {
		n.Digest[i] = message.WithoutLogs(e)
	}
	return n
}

func (n Notice) cloudEvent() ([]byte, error) {
	if n.Raw != nil {
		return n.Raw, nil
	}
	return json.Marshal(n.Event)
}

// New resolves the secrets of a checked sink and returns its sender. It contacts nobody.
// A sender needs no closing: idle connections time out.
func New(config policy.Sink) (Sender, error) {
	sender, err := build(config)
	if err != nil {
		return nil, fmt.Errorf("sink %s: %w", config.Name, err)
	}
	return sender, nil
}

func build(config policy.Sink) (Sender, error) {
	kind, known := kinds[config.Type]
	if !known {
		return nil, fmt.Errorf("unknown type %q", config.Type)
	}
	composer, err := message.NewComposer(config)
	if err != nil {
		return nil, err
	}
	s := &setup{Sink: config, writer: writer{composer}, secrets: &secrets{}}
	next := kind.build(s)
	if s.err != nil {
		return nil, s.err
	}
	return &guard{next: next, traits: kind.traits, hideLogs: config.HidesLogs(), secrets: s.secrets}, nil
}

// guard applies the rules that hold for every type of sink.
type guard struct {
	next     Sender
	traits   Traits
	hideLogs bool
	secrets  *secrets
}

func (g *guard) Send(ctx context.Context, n Notice) (Handle, error) {
	switch {
	case len(n.Digest) > 0 && !g.traits.Digests:
		return n.Handle, permanent("this type of sink takes no digests")
	case len(n.Digest) == 0 && n.Event.Incident == nil && n.Event.Crash == nil:
		return n.Handle, permanent("the notice holds no event")
	case g.traits.Class == Pager && n.Event.Incident == nil:
		return n.Handle, permanent("this type of sink takes only incidents")
	}
	if g.hideLogs {
		n = n.withoutLogs()
	}
	handle, err := g.next.Send(ctx, n)
	if err != nil {
		return n.Handle, g.secrets.publicError(err)
	}
	return handle, nil
}

// writer turns notices into messages.
type writer struct{ composer *message.Composer }

// compose returns the notice's message, within the limit.
func (w writer) compose(n Notice, limit message.Limit) message.Message {
	if len(n.Digest) > 0 {
		return message.Digest(n.Digest, limit)
	}
	return w.composer.Compose(n.Event, n.RemindAt).Fit(limit)
}
