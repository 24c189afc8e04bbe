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
	// SharedPages is true when a Notice may hold one.
	SharedPages bool
	// Folds is true when the incidents of an outage can share a page, and Edits when a chat can change its first message.
	Folds, Edits bool
	// Acks is true when a pager takes Acknowledge, and Unacks when it takes Unacknowledge too.
	Acks, Unacks bool
	// ResendEvery, unless zero, is how often an open incident's latest event must be sent again.
	ResendEvery time.Duration
}

// TraitsOf describes a checked sink. It needs no secrets.
func TraitsOf(config policy.Sink) Traits {
	traits := kinds[config.Type].traits
	if config.Rate != nil {
		traits.Rate = *config.Rate
	}
	traits.Edits = config.Type == policy.SinkDiscord || config.Type == policy.SinkTelegram || config.Type == policy.SinkSlack && !config.Token.IsZero()
	return traits
}

type kind struct {
	traits Traits
	build  func(*setup) Sender
}

func chat(count int, per time.Duration) Traits {
	return Traits{Class: Chat, Rate: policy.Rate{Count: count, Per: per}, MinSeverity: event.Warning, Digests: true, Folds: true}
}

var opsgenieTraits = Traits{
	Class: Pager, Rate: policy.Rate{Count: 60, Per: time.Minute}, MinSeverity: event.Warning, SharedPages: true, Folds: true, Acks: true, Unacks: true,
}

// The rates are the services' own limits, or below where other senders share them.
var kinds = map[policy.SinkType]kind{
	policy.SinkAlertmanager: {Traits{Class: Pager, MinSeverity: event.Warning, ResendEvery: alertResendEvery}, newAlertmanager},
	policy.SinkDiscord:      {chat(30, time.Minute), newDiscord},
	policy.SinkEmail:        {chat(10, time.Minute), newEmail},
	policy.SinkGoogleChat:   {chat(30, time.Minute), newGoogleChat},
	policy.SinkJSM:          {opsgenieTraits, newOpsgenie},
	policy.SinkMattermost:   {chat(1, time.Second), newMattermost},
	policy.SinkOpsgenie:     {opsgenieTraits, newOpsgenie},
	policy.SinkPagerDuty:    {Traits{Class: Pager, Rate: policy.Rate{Count: 120, Per: time.Minute}, MinSeverity: event.Warning, SharedPages: true, Folds: true, Acks: true}, newPagerDuty},
	policy.SinkShoutrrr:     {chat(12, time.Minute), newShoutrrr},
	policy.SinkSlack:        {chat(1, time.Second), newSlack},
	policy.SinkStdout:       {Traits{Class: Raw}, newStdout},
	policy.SinkTeams:        {chat(25, 5*time.Minute), newTeams},
	policy.SinkTelegram:     {chat(20, time.Minute), newTelegram},
	policy.SinkWebhook:      {Traits{Class: Raw}, newWebhook},
}
