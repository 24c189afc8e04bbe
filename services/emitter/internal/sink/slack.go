package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// maxDigestEdits keeps a storm's three digests a minute under the 50 edits that Slack takes in that time.
const maxDigestEdits = 15

func newSlack(s *setup) Sender {
	if s.Token.IsZero() {
		return &slackWebhook{s.poster(), s.writer, s.endpoint("url", s.URL, "")}
	}
	return &slackBot{
		poster: s.poster(), writer: s.writer, api: s.endpoint("url", s.URL, "https://slack.com/api"), channel: s.Channel,
		header: slackHeader(s.headerValue("token", s.Token)), name: s.Name, app: newSlackApp(s),
	}
}

func slackHeader(token string) http.Header {
	return http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json; charset=utf-8"}}
}

// slackWebhook learns no message id, so it can neither thread nor edit.
type slackWebhook struct {
	poster
	writer
	url *url.URL
}

func (s *slackWebhook) Send(ctx context.Context, n Notice) (Handle, error) {
	_, err := s.sendJSON(ctx, request{to: s.url, wait: n.wait}, slackMessageOf(s.compose(n, slackLimit)))
	return "", err
}

// slackBot keeps a thread for each incident. Its handle is the first message's "channel ts".
type slackBot struct {
	poster
	writer
	api     *url.URL
	header  http.Header
	channel string
	// name is the sink's, and app is nil unless its messages have buttons.
	name string
	app  *slackApp
}

func slackHandle(channel, ts string) Handle { return Handle(channel + " " + ts) }

type slackReply struct {
	OK      bool   `json:"ok"`
	Error   string `json:"error"`
	Channel string `json:"channel"`
	TS      string `json:"ts"`
}

func (s *slackBot) Send(ctx context.Context, n Notice) (Handle, error) {
	s.editDigested(ctx, n)
	post := slackMessageOf(s.compose(n, slackLimit))
	switch channel, first, threaded := strings.Cut(string(n.Handle), " "); {
	case !threaded || len(n.Digest) > 0:
	case n.InPlace:
		if _, err := s.edit(ctx, n, channel, first); !IsPermanent(err) {
			return n.Handle, err
		}
	default:
		if gone, err := s.answer(ctx, n, post, channel, first); !gone {
			return n.Handle, err
		}
	}
	post.Channel = cmp.Or(n.Channel, s.channel)
	reply, err := s.call(ctx, n.wait, "chat.postMessage", s.withButtons(post, n))
	// Only an incident's own message can head its thread, as it is edited later.
	if err != nil || n.Action == Post || reply.TS == "" {
		return n.Handle, err
	}
	return slackHandle(cmp.Or(reply.Channel, post.Channel), reply.TS), nil
}

// answer posts in the thread of an incident's first message. It reports whether that, or its channel, is gone.
func (s *slackBot) answer(ctx context.Context, n Notice, post slackMessage, channel, first string) (gone bool, err error) {
	post.Channel, post.ThreadTS, post.Broadcast = channel, first, n.Escalates || n.Action == Remind
	if n.Action == Resolve || n.Escalates && n.Action != Post {
		// The edit is safe to repeat and the reply is not, so the reply comes last and alone decides the outcome.
		reply, err := s.edit(ctx, n, channel, first)
		switch {
		case RetryAfter(err) > 0:
			return false, err
		case reply.Error == "message_not_found":
			return true, err
		case err != nil:
			// The first message is out of date, so the whole channel must see the reply.
			post.Broadcast = true
		}
	}
	reply, err := s.call(ctx, n.wait, "chat.postMessage", post)
	if slices.Contains(slackThreadErrors, reply.Error) {
		post.ThreadTS, post.Broadcast = "", false
		_, err = s.call(ctx, n.wait, "chat.postMessage", post)
	}
	return failureOf(err).BadChannel, err
}

// editDigested edits the first messages that a digest has made wrong. The digest is the
// news, so it waits for only so many edits and outlasts their failure.
func (s *slackBot) editDigested(ctx context.Context, n Notice) {
	ctx, cancel := context.WithTimeout(ctx, editTime)
	defer cancel()
	edits := 0
	for _, page := range n.Outdated {
		channel, first, threaded := strings.Cut(string(page.Handle), " ")
		if !threaded {
			continue
		}
		_, err := s.edit(ctx, Notice{Action: page.Action, Event: page.Event, Outage: page.Outage, Demo: n.Demo, ExternalURL: n.ExternalURL, wait: n.wait}, channel, first)
		if edits++; edits == maxDigestEdits || err != nil && !IsPermanent(err) {
			return
		}
	}
}

func (s *slackBot) edit(ctx context.Context, n Notice, channel, first string) (slackReply, error) {
	edit := slackMessageOf(s.composeFirst(n, slackLimit))
	edit.Channel, edit.TS = channel, first
	return s.call(ctx, n.wait, "chat.update", s.withButtons(edit, n))
}

// Slack's error codes, by what can be done about them.
var (
	slackTransientErrors = []string{
		"ratelimited", "rate_limited", "service_unavailable", "internal_error", "fatal_error", "request_timeout",
		"team_added_to_org", "org_login_required",
	}
	slackThreadErrors = []string{
		"restricted_action_thread_locked", "restricted_action_non_threadable_channel", "cannot_reply_to_message", "thread_not_found",
	}
	slackChannelErrors = []string{
		"channel_not_found", "not_in_channel", "is_archived", "team_not_found",
		"restricted_action", "restricted_action_read_only_channel", "restricted_action_thread_only_channel",
	}
	slackTokenErrors = []string{"invalid_auth", "not_authed", "token_expired", "token_revoked", "account_inactive"}
)

func (s *slackBot) call(ctx context.Context, wait time.Duration, method string, m slackMessage) (slackReply, error) {
	var reply slackReply
	body, err := s.sendJSON(ctx, request{to: s.api.JoinPath(method), header: s.header, wait: wait}, m)
	switch {
	case err != nil:
		return reply, err
	case json.Unmarshal(body, &reply) != nil || !reply.OK && reply.Error == "":
		return reply, errors.New("the reply is not one of Slack's API; with a token, url is the API's base")
	case !reply.OK:
		return reply, &Error{
			Reason:         method + " in " + m.Channel + ": " + reply.Error + slackAdvice[reply.Error],
			Permanent:      !slices.Contains(slackTransientErrors, reply.Error),
			BadChannel:     slices.Contains(slackChannelErrors, reply.Error),
			badCredentials: slices.Contains(slackTokenErrors, reply.Error),
		}
	}
	return reply, nil
}

var slackAdvice = map[string]string{
	"not_in_channel":    " (invite the bot to the channel)",
	"channel_not_found": " (check the name; a private channel must invite the bot)",
	"missing_scope":     " (the token needs chat:write)",
	"team_not_found":    " (a token for a whole organization needs the channel's id, not its name)",
}
