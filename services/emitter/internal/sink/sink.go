// Package sink delivers one notice to one service. Routing, pacing and retries are the caller's.
package sink

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/outage"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Sender makes one attempt to deliver a notice. It is safe for concurrent use.
//
// Send returns the handle to pass with the incident's later notices, and does so beside an error too. An error may be
// retried unless IsPermanent says otherwise, and holds no secret. Send returns soon after ctx ends.
type Sender interface {
	Send(ctx context.Context, n Notice) (Handle, error)
}

// Handle is what a sender must remember about an incident, such as its thread. It is opaque, small and often empty.
type Handle string

// Action is what a notice does to its page: the alert, thread or series of messages that a service has for it.
// The router decides that. A sender takes only the words from the event.
type Action int

// The actions.
const (
	// Open starts a page. The service may have it already, if an earlier attempt got no answer.
	Open Action = iota
	// Edit brings an open page up to date, or keeps it from lapsing.
	Edit
	// Remind repeats an open page, so that people see it again.
	Remind
	// Resolve ends a page.
	Resolve
	// Post is a message that neither starts, changes nor ends a page: a crash or a digest.
	Post
	// Acknowledge says that somebody has taken an open page. A pager gets it once, and needs Traits.Acks. A chat gets it
	// only if it can edit, with InPlace, and again whenever the ack's words change.
	Acknowledge
	// Unacknowledge says that the ack has ended and the page has not. A pager needs Traits.Unacks; a chat gets it like Acknowledge.
	Unacknowledge
)

// Notice is one thing for a sender to do.
type Notice struct {
	Action Action
	// Event is the news. For a reminder it is the incident's latest event, and for a digest it is unset.
	Event event.Event
	// Raw is Event as it was published, if at hand. A webhook posts it without encoding the event again.
	Raw []byte
	// RemindAt is when a reminder was due. A retry passes the same time.
	RemindAt time.Time
	// Digest holds the events that one message stands for, of any mix of types. It needs Traits.Digests.
	Digest []event.Event
	// Channel is empty for the sink's own.
	Channel string
	// Handle is what the last Send for this incident returned.
	Handle Handle
	// Told is true when the sink has taken an earlier notice of this incident.
	Told bool
	// Outdated goes with a digest, for a sender that can edit its earlier messages.
	Outdated []Outdated
	// DigestID is the same for every attempt at one digest, and for no other.
	DigestID string
	// Shared, in place of Event, is one page for several incidents. It needs Traits.SharedPages.
	Shared *SharedPage
	// Key names the page at the service. It is empty for the incident's id.
	Key string
	// Outage is set when the page speaks for several incidents, and needs Traits.Folds. Event then holds the member that says
	// most about the root, with the page's severity.
	Outage *outage.Outage
	// InPlace asks a chat to change the page's first message and post nothing. If that cannot be changed, it posts a new one.
	InPlace bool
	// Root names the incident's root, for a service that groups by itself. It is empty if that is not known.
	Root string
	// Escalates is true when things are worse than the sink was last told, so that people must hear of it anew.
	Escalates bool
	// Ack is set while one covers the whole page, whatever the action. A Raw sink gets none.
	Ack *client.Ack
	// Timeouts counts the earlier attempts at this notice that got no answer in time. Each makes the next wait longer.
	Timeouts int
	// Remark is a sentence about the delivery itself, such as why the message is in this channel.
	Remark string
	// Demo is true when the news is not of a real cluster, which the message must say.
	Demo bool
	// ExternalURL is where the message's link leads. A sender from New sets it.
	ExternalURL policy.ExternalURL
	// Warn, if set, hears of trouble that did not fail the send, such as one replica's refusal. The reason holds no secret.
	Warn func(reason string)

	// wait is how long each request of this attempt waits for its answer.
	wait time.Duration
}

// Outdated is a page whose first message a digest has made wrong. Its Action is Edit or Resolve.
type Outdated struct {
	Action Action
	Event  event.Event
	Handle Handle
	Outage *outage.Outage
}

// SharedPage is the one page for the incidents that were open before crashfeed first looked.
type SharedPage struct {
	// Key is the same from its first notice to its last.
	Key string
	// Open holds the latest event of each member that still fails.
	Open []event.Event
}

// id is the same for every attempt at a notice, and for no other notice.
func (n Notice) id() string {
	id := n.Event.ID
	switch {
	case len(n.Digest) > 0:
		// A retry that has gained a member is another message, which a service must not drop as a repeat.
		sum := sha256.New()
		fmt.Fprintln(sum, n.DigestID)
		for _, e := range n.Digest {
			fmt.Fprintln(sum, e.ID)
		}
		id = fmt.Sprintf("digest-%.16x", sum.Sum(nil))
	case n.Action == Remind:
		id = fmt.Sprintf("%s-reminder-%d", id, n.RemindAt.Unix())
	}
	return n.apart(id)
}

// incidentKey names the incident's alert or thread at the service. It is empty where there is no one incident.
func (n Notice) incidentKey() string {
	switch {
	case n.Shared != nil:
		return n.apart(n.Shared.Key)
	case n.Event.IncidentID() != "":
		return n.apart(cmp.Or(n.Key, n.Event.IncidentID()))
	}
	return ""
}

// apart keeps a demo's keys from ever equalling real ones.
func (n Notice) apart(key string) string {
	if n.Demo {
		return "demo-" + key
	}
	return key
}

// News is what there is to word, unless the notice is a digest or a shared page.
func (n Notice) News() message.News {
	return message.News{Event: n.Event, Outage: n.Outage, RemindAt: n.RemindAt, Escalates: n.Escalates, Link: n.link().URL, First: n.Action == Open}
}

func (n Notice) warn(format string, args ...any) {
	if n.Warn != nil {
		n.Warn(fmt.Sprintf(format, args...))
	}
}

// WithoutLogs returns the notice less what containers logged.
func (n Notice) WithoutLogs() Notice {
	n = n.withEvents(message.WithoutLogs)
	if n.Outage != nil {
		n.Outage = n.Outage.WithoutLogs()
	}
	for i, page := range n.Outdated {
		if page.Outage != nil {
			n.Outdated[i].Outage = page.Outage.WithoutLogs()
		}
	}
	return n
}

// withEvents returns the notice with each of its events changed. It leaves the caller's as they are.
func (n Notice) withEvents(change func(event.Event) event.Event) Notice {
	all := func(events []event.Event) (changed []event.Event) {
		for _, e := range events {
			changed = append(changed, change(e))
		}
		return changed
	}
	n.Event, n.Raw, n.Digest = change(n.Event), nil, all(n.Digest)
	n.Outdated = slices.Clone(n.Outdated)
	for i, page := range n.Outdated {
		n.Outdated[i].Event = change(page.Event)
	}
	if n.Shared != nil {
		n.Shared = &SharedPage{Key: n.Shared.Key, Open: all(n.Shared.Open)}
	}
	return n
}

func (n Notice) cloudEvent() (encoded []byte, err error) {
	if encoded = n.Raw; encoded == nil {
		if encoded, err = json.Marshal(n.Event); err != nil {
			return nil, err
		}
	}
	if n.Demo {
		encoded = withAttribute(encoded, `"demo":true`)
	}
	if link := n.link().URL; link != "" {
		encoded = withAttribute(encoded, `"link":`+strconv.Quote(link))
	}
	return encoded, nil
}

// withAttribute adds an extension attribute to a copy of a CloudEvent.
func withAttribute(encoded []byte, attribute string) []byte {
	return slices.Concat(bytes.TrimSuffix(bytes.TrimSpace(encoded), []byte("}")), []byte(","+attribute+"}"))
}
