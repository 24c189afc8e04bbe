package sink

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// Mattermost splits a text of more than 16,383 characters into several posts.
var mattermostLimit = message.Limit{Size: 16000, Cost: markdownCost}

type mattermost struct {
	poster
	writer
	url     *url.URL
	channel string
}

func newMattermost(s *setup) Sender {
	return &mattermost{s.poster(), s.writer, s.endpoint("url", s.URL, ""), s.Channel}
}

type mattermostMessage struct {
	Channel string `json:"channel,omitempty"`
	Text    string `json:"text"`
}

func (s *mattermost) Send(ctx context.Context, n Notice) (Handle, error) {
	m := s.compose(n, mattermostLimit)
	post := mattermostMessage{Channel: strings.TrimPrefix(cmp.Or(n.Channel, s.channel), "#")}
	// Mattermost makes a link of <a|b> before it reads any Markdown, in a code block too, so only a look-alike is safe.
	post.Text = strings.ReplaceAll("#### "+escapeMarkdown(markedTitle(m))+"\n"+markdownBody(m), "<"+invisible, "˂")
	_, err := s.sendJSON(ctx, request{to: s.url, wait: n.wait}, post)
	// Mattermost's errors differ between versions, and some give 400 for an unknown channel and an unknown webhook alike.
	switch failure := failureOf(err); {
	case !failure.Permanent || failure.status < http.StatusBadRequest:
	case n.Channel != "" && n.Channel != s.channel:
		blameChannel(failure)
	default:
		failure.badCredentials = true
	}
	return "", err
}
