package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// generalTopic is the topic that every forum has. Telegram refuses a message that names it.
const generalTopic = 1

var (
	// Telegram takes 4,096 characters, counted once the markup is parsed.
	telegramLimit = message.Limit{Size: 4000, Cost: func(s string) int { return len(s) + strings.Count(s, "@") }}
	// Telegram tells its errors apart only by their descriptions.
	telegramBadChat  = regexp.MustCompile(`(?i)chat|rights|peer_id|forbidden`)
	telegramBadTopic = regexp.MustCompile(`(?i)thread not found|topic_(closed|deleted)`)
)

// telegram answers an incident's first message with the later ones. Its handle is that message's "chat id".
type telegram struct {
	poster
	writer
	bot   *url.URL
	chat  string
	topic int

	mu sync.Mutex
	// moved holds the new id of each group that has become a supergroup, which any of its admins can cause by accident.
	moved map[string]string
}

func newTelegram(s *setup) Sender {
	api := s.endpoint("url", s.URL, "https://api.telegram.org")
	return &telegram{
		poster: s.poster(), writer: s.writer, bot: api.JoinPath("bot" + s.secret("token", s.Token)),
		chat: s.Channel, topic: s.Topic, moved: map[string]string{},
	}
}

type telegramMessage struct {
	Chat  string `json:"chat_id"`
	Topic int    `json:"message_thread_id,omitempty"`
	// Edited is the message that an edit replaces.
	Edited    int64           `json:"message_id,omitempty"`
	Text      string          `json:"text"`
	ParseMode string          `json:"parse_mode"`
	ReplyTo   telegramReplyTo `json:"reply_parameters,omitzero"`
	Preview   struct {
		Disabled bool `json:"is_disabled"`
	} `json:"link_preview_options"`
}

type telegramReplyTo struct {
	Message int64 `json:"message_id"`
	OrNone  bool  `json:"allow_sending_without_reply"`
}

type telegramReply struct {
	OK          bool   `json:"ok"`
	Description string `json:"description"`
	Result      struct {
		Message int64 `json:"message_id"`
	} `json:"result"`
	Parameters struct {
		RetryAfter float64 `json:"retry_after"`
		MovedTo    int64   `json:"migrate_to_chat_id"`
	} `json:"parameters"`
}

func (t *telegram) Send(ctx context.Context, n Notice) (Handle, error) {
	post := t.address(n)
	if n.InPlace && post.ReplyTo.Message != 0 {
		if err := t.edit(ctx, n, post, n.wait); !IsPermanent(err) {
			return n.Handle, err
		}
		post.ReplyTo = telegramReplyTo{}
	}
	post.Text = telegramText(t.compose(n, telegramLimit))
	reply, err := t.call(ctx, n.wait, "sendMessage", post)
	if moved := reply.Parameters.MovedTo; err != nil && moved != 0 {
		n.warn("chat %s has become a supergroup with the id %d; set the channel to that", post.Chat, moved)
		t.move(post.Chat, strconv.FormatInt(moved, 10))
		post.Chat, post.ReplyTo = t.currentID(post.Chat), t.address(n).ReplyTo
		reply, err = t.call(ctx, n.wait, "sendMessage", post)
	}
	if err != nil && post.Topic != 0 && telegramBadTopic.MatchString(reply.Description) {
		n.warn("topic %d takes no messages (%s), so they go to the group itself", post.Topic, reply.Description)
		post.Topic, post.ReplyTo = 0, telegramReplyTo{}
		reply, err = t.call(ctx, n.wait, "sendMessage", post)
	}
	switch {
	case err != nil || n.Action == Post:
		return n.Handle, err
	case post.ReplyTo.Message == 0:
		return Handle(post.Chat + " " + strconv.FormatInt(reply.Result.Message, 10)), nil
	case n.Escalates:
		// The new message is in the chat for all to see, so a failed edit loses nothing.
		_ = t.edit(ctx, n, post, min(n.wait, editTime))
	}
	return n.Handle, nil
}

// edit changes the message that the post answers. Telegram refuses an edit that changes nothing, which is no failure.
func (t *telegram) edit(ctx context.Context, n Notice, post telegramMessage, wait time.Duration) error {
	edit := telegramMessage{Chat: post.Chat, Edited: post.ReplyTo.Message, Text: telegramText(t.composeFirst(n, telegramLimit))}
	reply, err := t.call(ctx, wait, "editMessageText", edit)
	if strings.Contains(reply.Description, "message is not modified") {
		return nil
	}
	return err
}

// address returns a message without text, for the notice's chat and topic.
func (t *telegram) address(n Notice) telegramMessage {
	channel := cmp.Or(n.Channel, t.chat)
	post := telegramMessage{Chat: t.currentID(channel)}
	if channel == t.chat && t.topic != generalTopic {
		post.Topic = t.topic
	}
	// Each chat numbers its own messages, so the first one can be answered only where it is.
	chat, first, _ := strings.Cut(string(n.Handle), " ")
	if id, err := strconv.ParseInt(first, 10, 64); err == nil && chat == post.Chat {
		post.ReplyTo = telegramReplyTo{Message: id, OrNone: true}
	}
	return post
}

func (t *telegram) move(from, to string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.moved[from] = to
}

func (t *telegram) currentID(chat string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.moved[chat], chat)
}

func (t *telegram) call(ctx context.Context, wait time.Duration, method string, post telegramMessage) (telegramReply, error) {
	post.ParseMode, post.Preview.Disabled = "HTML", true
	var reply telegramReply
	body, err := t.sendJSON(ctx, request{to: t.bot.JoinPath(method), wait: wait}, post)
	if unreadable := json.Unmarshal(body, &reply) != nil; err == nil && (unreadable || !reply.OK) {
		err = errors.New("the reply does not say ok: " + string(body))
	}
	if failure := failureOf(err); failure.Permanent && failure.status != http.StatusUnauthorized && telegramBadChat.MatchString(reply.Description) {
		blameChannel(failure)
	}
	return reply, withWait(err, reply.Parameters.RetryAfter)
}

func telegramText(m message.Message) string {
	lines := []string{"<b>" + escapeEntities(markedTitle(m)) + "</b>"}
	for _, line := range m.Lines {
		lines = append(lines, escapeEntities(line))
	}
	if m.Log != "" {
		lines = append(lines, "Last log: <code>"+escapeCode(m.Log)+"</code>")
	}
	for _, command := range m.Commands {
		lines = append(lines, "<code>"+escapeCode(command)+"</code>")
	}
	for _, link := range m.Links {
		lines = append(lines, `<a href="`+escapeEntities(link.URL)+`">`+escapeEntities(link.Name)+"</a>")
	}
	return strings.Join(lines, "\n")
}
