package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// Telegram takes 4,096 characters, counted once the markup is parsed.
var telegramLimit = message.Limit{Size: 4000, Cost: func(s string) int { return len(s) + strings.Count(s, "@") }}

// telegram answers an incident's first message with the later ones. Its handle is that message's "chat id".
type telegram struct {
	poster
	writer
	url   *url.URL
	chat  string
	topic int
}

func newTelegram(s *setup) Sender {
	api := s.endpoint("url", s.URL, "https://api.telegram.org")
	return &telegram{s.poster(), s.writer, api.JoinPath("bot"+s.secret("token", s.Token), "sendMessage"), s.Channel, s.Topic}
}

type telegramMessage struct {
	Chat      string `json:"chat_id"`
	Topic     int    `json:"message_thread_id,omitempty"`
	Text      string `json:"text"`
	ParseMode string `json:"parse_mode"`
	ReplyTo   struct {
		Message int64 `json:"message_id"`
		OrNone  bool  `json:"allow_sending_without_reply"`
	} `json:"reply_parameters,omitzero"`
	Preview struct {
		Disabled bool `json:"is_disabled"`
	} `json:"link_preview_options"`
}

type telegramReply struct {
	OK     bool `json:"ok"`
	Result struct {
		Message int64 `json:"message_id"`
	} `json:"result"`
	Parameters struct {
		RetryAfter float64 `json:"retry_after"`
		MovedTo    int64   `json:"migrate_to_chat_id"`
	} `json:"parameters"`
}

func (t *telegram) Send(ctx context.Context, n Notice) (Handle, error) {
	post := telegramMessage{Chat: cmp.Or(n.Channel, t.chat), Text: telegramText(t.compose(n, telegramLimit)), ParseMode: "HTML"}
	post.Preview.Disabled = true
	if post.Chat == t.chat {
		post.Topic = t.topic
	}
	chat, first, _ := strings.Cut(string(n.Handle), " ")
	if id, err := strconv.ParseInt(first, 10, 64); err == nil {
		post.Chat, post.ReplyTo.Message, post.ReplyTo.OrNone = chat, id, true
	}
	reply, err := t.call(ctx, post)
	// A group gets a new id when it becomes a supergroup, which any of its admins can cause by accident.
	if moved := reply.Parameters.MovedTo; err != nil && moved != 0 {
		post.Chat = strconv.FormatInt(moved, 10)
		reply, err = t.call(ctx, post)
	}
	if err != nil || n.Handle != "" || n.Event.Incident == nil {
		return n.Handle, err
	}
	return Handle(post.Chat + " " + strconv.FormatInt(reply.Result.Message, 10)), nil
}

func (t *telegram) call(ctx context.Context, post telegramMessage) (telegramReply, error) {
	var reply telegramReply
	body, err := t.postJSON(ctx, t.url, nil, post)
	if unreadable := json.Unmarshal(body, &reply) != nil; err == nil && (unreadable || !reply.OK) {
		err = errors.New("the reply does not say ok: " + string(body))
	}
	return reply, withWait(err, reply.Parameters.RetryAfter)
}

func telegramText(m message.Message) string {
	lines := []string{"<b>" + escapeEntities(markedTitle(m)) + "</b>"}
	for _, line := range m.Lines {
		lines = append(lines, escapeEntities(line))
	}
	if m.Log != "" {
		lines = append(lines, "Last log: <code>"+escapeEntities(m.Log)+"</code>")
	}
	for _, command := range m.Commands {
		lines = append(lines, "<code>"+escapeEntities(command)+"</code>")
	}
	for _, link := range m.Links {
		lines = append(lines, `<a href="`+escapeEntities(link.URL)+`">`+escapeEntities(link.Name)+"</a>")
	}
	return strings.Join(lines, "\n")
}
