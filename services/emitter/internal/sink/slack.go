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

	"github.com/crashfeed/crashfeed/pkg/event"
)

const (
	// maxDigestEdits keeps a storm's three digests a minute under the 50 edits that Slack takes in that time.
	maxDigestEdits = 15
	digestEditTime = 5 * time.Second
)

func newSlack(s *setup) Sender {
	if s.Token.IsZero() {
		return &slackWebhook{s.poster(), s.writer, s.endpoint("url", s.URL, "")}
	}
	return &slackBot{
		poster: s.poster(), writer: s.writer, api: s.endpoint("url", s.URL, "https://slack.com/api"), channel: s.Channel,
		header: http.Header{
			"Authorization": {"Bearer " + s.headerValue("token", s.Token)},
			"Content-Type":  {"application/json; charset=utf-8"},
		},
	}
}

// slackWebhook learns no message id, so it can neither thread nor edit.
type slackWebhook struct {
	poster
	writer
	url *url.URL
}

func (s *slackWebhook) Send(ctx context.Context, n Notice) (Handle, error) {
	_, err := s.postJSON(ctx, s.url, nil, slackMessageOf(s.compose(n, slackLimit)))
	return "", err
}

// slackBot keeps a thread for each incident. Its handle is the first message's "channel ts".
type slackBot struct {
	poster
	writer
	api     *url.URL
	header  http.Header
	channel string
}

type slackReply struct {
	OK      bool   `json:"ok"`
	Error   string `json:"error"`
	Channel string `json:"channel"`
	TS      string `json:"ts"`
}

func (s *slackBot) Send(ctx context.Context, n Notice) (Handle, error) {
	s.closeDigested(ctx, n)
	post := slackMessageOf(s.compose(n, slackLimit))
	channel, thread, threaded := strings.Cut(string(n.Handle), " ")
	if !threaded || len(n.Digest) > 0 {
		post.Channel = cmp.Or(n.Channel, s.channel)
		reply, err := s.call(ctx, "chat.postMessage", post)
		// Only an incident's own message can head its thread, as it is edited in the end.
		if err != nil || n.Event.Incident == nil || reply.TS == "" {
			return n.Handle, err
		}
		return Handle(cmp.Or(reply.Channel, post.Channel) + " " + reply.TS), nil
	}
	post.Channel, post.ThreadTS, post.Broadcast = channel, thread, !n.RemindAt.IsZero()
	if n.resolves() {
		// The edit is safe to repeat and the reply is not, so the reply comes last and alone decides the outcome.
		reply, err := s.call(ctx, "chat.update", s.closedFirstMessage(n, channel, thread))
		switch {
		case RetryAfter(err) > 0:
			return "", err
		case reply.Error == "message_not_found":
			post.ThreadTS = ""
		case err != nil:
			// The first message still says failing, so the whole channel must see the reply.
			post.Broadcast = true
		}
	}
	_, err := s.call(ctx, "chat.postMessage", post)
	return n.Handle, err
}

// closeDigested edits the first messages of the incidents whose end a digest reports. The digest is the news,
// so it waits for only so many edits and outlasts their failure.
func (s *slackBot) closeDigested(ctx context.Context, n Notice) {
	ctx, cancel := context.WithTimeout(ctx, digestEditTime)
	defer cancel()
	edits := 0
	for _, e := range n.Digest {
		channel, ts, threaded := strings.Cut(string(n.Handles[e.IncidentID()]), " ")
		if !threaded || e.Type != event.TypeResolved {
			continue
		}
		_, err := s.call(ctx, "chat.update", s.closedFirstMessage(Notice{Event: e}, channel, ts))
		if edits++; edits == maxDigestEdits || err != nil && !IsPermanent(err) {
			return
		}
	}
}

// closedFirstMessage keeps the evidence under the resolved title, and drops the commands that no longer apply.
func (s *slackBot) closedFirstMessage(n Notice, channel, ts string) slackMessage {
	resolved := s.composer.Compose(n.Event, n.RemindAt)
	n.Event.Type = event.TypeOpened
	m := s.composer.Compose(n.Event, n.RemindAt)
	m.Title, m.Severity, m.Commands = resolved.Title, resolved.Severity, nil
	edit := slackMessageOf(m.Fit(slackLimit))
	edit.Channel, edit.TS = channel, ts
	return edit
}

var slackTransientErrors = []string{
	"ratelimited", "rate_limited", "service_unavailable", "internal_error", "fatal_error", "request_timeout",
}

func (s *slackBot) call(ctx context.Context, method string, m slackMessage) (slackReply, error) {
	var reply slackReply
	body, err := s.postJSON(ctx, s.api.JoinPath(method), s.header, m)
	switch {
	case err != nil:
		return reply, err
	case json.Unmarshal(body, &reply) != nil || !reply.OK && reply.Error == "":
		return reply, errors.New("the reply is not one of Slack's API; with a token, url is the API's base")
	case !reply.OK:
		return reply, &Error{
			Reason:    method + " in " + m.Channel + ": " + reply.Error + slackAdvice[reply.Error],
			Permanent: !slices.Contains(slackTransientErrors, reply.Error),
		}
	}
	return reply, nil
}

var slackAdvice = map[string]string{
	"not_in_channel":    " (invite the bot to the channel)",
	"channel_not_found": " (check the name; a private channel must invite the bot)",
	"missing_scope":     " (the token needs chat:write)",
}
