package sink

import (
	"cmp"
	"context"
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
	_, err := s.postJSON(ctx, s.url, nil, mattermostMessage{
		Channel: strings.TrimPrefix(cmp.Or(n.Channel, s.channel), "#"),
		Text:    "#### " + escapeMarkdown(markedTitle(m)) + "\n" + markdownBody(m),
	})
	return "", err
}
