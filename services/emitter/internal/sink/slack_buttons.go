package sink

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

// maxUserBytes is well within what an ack takes as a name.
const maxUserBytes = 100

// Wish is what a button asks for. The zero value is an ack.
type Wish struct {
	// Snooze is how long the ack lasts, unless it is zero.
	Snooze   time.Duration
	TakeBack bool
}

type slackChoice struct {
	actionID, label, style string
	Wish
}

// The ids are in messages that have been posted, so they cannot change.
var slackChoices = []slackChoice{
	{"ack", "Acknowledge", "primary", Wish{}},
	{"snooze-1h", "Snooze 1h", "", Wish{Snooze: time.Hour}},
	{"snooze-4h", "Snooze 4h", "", Wish{Snooze: 4 * time.Hour}},
	{"snooze-24h", "Snooze 24h", "", Wish{Snooze: 24 * time.Hour}},
	{"unack", "Take back", "", Wish{TakeBack: true}},
}

type slackButton struct {
	Type     string    `json:"type"`
	ActionID string    `json:"action_id"`
	Text     slackText `json:"text"`
	Style    string    `json:"style,omitempty"`
	Value    string    `json:"value"`
}

// withButtons is for the first message of a page. A button names only the sink: the page is the one that has that message.
func (s *slackBot) withButtons(m slackMessage, n Notice) slackMessage {
	if s.app == nil || n.Action == Post || n.Action == Resolve {
		return m
	}
	row := slackBlock{Type: "actions"}
	for _, c := range slackChoices {
		if c.TakeBack == (n.Ack != nil) {
			row.Elements = append(row.Elements, slackButton{"button", c.actionID, slackText{Type: "plain_text", Text: c.label}, c.style, s.name})
		}
	}
	m.Blocks = append(slices.Clip(m.Blocks), row)
	return m
}

// Click is one press of a button.
type Click struct {
	Wish
	// ID is the same however often, and wherever, this press arrives.
	ID string
	// Sink is the name that the button carries, and Handle is that of the page whose first message has the button.
	Sink   string
	Handle Handle
	// By is the user's name, and As their id, which Slack vouches for.
	By, As string

	channel, user string
}

// clickOf reads the payload of an interactive envelope. It returns false for anything but a press of one of our buttons.
func clickOf(envelope slackEnvelope) (Click, bool) {
	var in struct {
		Type      string
		User      struct{ ID, Username, Name string }
		Container struct {
			Channel string `json:"channel_id"`
			TS      string `json:"message_ts"`
		}
		Channel struct{ ID string }
		Message struct{ TS string }
		Actions []struct {
			ID    string `json:"action_id"`
			TS    string `json:"action_ts"`
			Value string
		}
	}
	if json.Unmarshal(envelope.Payload, &in) != nil || in.Type != "block_actions" || len(in.Actions) == 0 || in.User.ID == "" {
		return Click{}, false
	}
	action, channel, ts := in.Actions[0], cmp.Or(in.Container.Channel, in.Channel.ID), cmp.Or(in.Container.TS, in.Message.TS)
	i := slices.IndexFunc(slackChoices, func(c slackChoice) bool { return c.actionID == action.ID })
	if i < 0 || channel == "" || ts == "" {
		return Click{}, false
	}
	name := func(s string) string { return text.Cut(text.Line(s), maxUserBytes) }
	id := sha256.Sum256(fmt.Appendln(nil, channel, ts, in.User.ID, action.ID, cmp.Or(action.TS, envelope.ID)))
	return Click{
		Wish: slackChoices[i].Wish, ID: fmt.Sprintf("slack-%.8x", id), Sink: action.Value, Handle: slackHandle(channel, ts),
		By: name(cmp.Or(in.User.Username, in.User.Name)), As: name("slack:" + in.User.ID), channel: channel, user: in.User.ID,
	}, true
}

// Buttons is the way back from a Slack sink that has an appToken. Its errors hold no secret.
type Buttons struct{ guard *guard }

// ButtonsOf returns nil for a sender whose messages have none.
func ButtonsOf(sender Sender) *Buttons {
	if g, ok := sender.(*guard); ok && !g.config.AppToken.IsZero() {
		return &Buttons{g}
	}
	return nil
}

// bot has the secrets as they are now. While a file cannot be read it has the last ones, and Send says so.
func (b *Buttons) bot() (*slackBot, *secrets) {
	current, _ := b.guard.latest()
	bot, _ := current.Sender.(*slackBot)
	return bot, current.secrets
}

func (b *Buttons) timeout() time.Duration { return cmp.Or(b.guard.config.Timeout, defaultTimeout) }

// Tell shows a sentence to the one who clicked, and to nobody else.
func (b *Buttons) Tell(ctx context.Context, c Click, sentence string) error {
	bot, secrets := b.bot()
	answer := slackMessage{Channel: c.channel, User: c.user, Text: escapeEntities(secrets.hide(sentence))}
	if _, err := bot.call(ctx, b.timeout(), "chat.postEphemeral", answer); err != nil {
		return secrets.publicError(err)
	}
	return nil
}
