package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// discordUnknownWebhook is the error code for a webhook that was deleted.
const discordUnknownWebhook = 10015

var (
	// An embed's description holds 4,096 characters.
	discordLimit = message.Limit{Size: 4000, Cost: markdownCost}
	// A URL that is copied from Discord names no version of the API, and so gets the oldest.
	discordAPI = regexp.MustCompile(`/api(/v\d+)?/webhooks/`)
)

// discord edits an incident's first message when things get worse. Its handle is that message's id.
type discord struct {
	poster
	writer
	url *url.URL
	// deleted stops all requests, as Discord blocks the address of a client that keeps calling a deleted webhook.
	deleted atomic.Bool
}

func newDiscord(s *setup) Sender {
	hook := s.endpoint("url", s.URL, "")
	hook.Path = discordAPI.ReplaceAllString(hook.Path, "/api/v10/webhooks/")
	return &discord{poster: s.poster(), writer: s.writer, url: hook}
}

type discordMessage struct {
	Content  string         `json:"content"`
	Embeds   []discordEmbed `json:"embeds,omitempty"`
	Mentions struct {
		Parse [0]string `json:"parse"`
	} `json:"allowed_mentions"`
}

type discordEmbed struct {
	Description string `json:"description"`
	Color       int    `json:"color"`
}

type discordReply struct {
	MessageID  string  `json:"id"`
	Code       int     `json:"code"`
	RetryAfter float64 `json:"retry_after"`
}

func (d *discord) Send(ctx context.Context, n Notice) (Handle, error) {
	if d.deleted.Load() {
		return "", &Error{Reason: "Discord has said that this webhook is deleted; make a new one", Permanent: true, badCredentials: true}
	}
	if n.InPlace && n.Handle != "" {
		if err := d.edit(ctx, n, n.wait); !IsPermanent(err) {
			return n.Handle, err
		}
		n.Handle = ""
	}
	// Without wait, Discord reports success for a message that it then drops.
	body, err := d.sendJSON(ctx, request{to: withQuery(d.url, "wait", "true"), wait: n.wait}, discordMessageOf(d.compose(n, discordLimit)))
	var reply discordReply
	_ = json.Unmarshal(body, &reply) // A proxy's refusal is not JSON.
	if err != nil {
		if reply.Code == discordUnknownWebhook {
			d.deleted.Store(true)
		}
		return "", withWait(err, reply.RetryAfter)
	}
	if n.Action == Post {
		return n.Handle, nil
	}
	if n.Escalates && n.Handle != "" {
		// The new message is in the channel for all to see, so a failed edit loses nothing.
		_ = d.edit(ctx, n, min(n.wait, editTime))
	}
	return cmp.Or(n.Handle, Handle(reply.MessageID)), nil
}

func (d *discord) edit(ctx context.Context, n Notice, wait time.Duration) error {
	edit := request{method: http.MethodPatch, to: d.url.JoinPath("messages", string(n.Handle)), wait: wait}
	body, err := d.sendJSON(ctx, edit, discordMessageOf(d.composeFirst(n, discordLimit)))
	var reply discordReply
	_ = json.Unmarshal(body, &reply) // A proxy's refusal is not JSON.
	return withWait(err, reply.RetryAfter)
}

func discordMessageOf(m message.Message) discordMessage {
	out := discordMessage{Content: "**" + escapeMarkdown(markedTitle(m)) + "**"}
	if body := markdownBody(m); body != "" {
		out.Embeds = []discordEmbed{{Description: body, Color: lookOf(m).rgb}}
	}
	return out
}
