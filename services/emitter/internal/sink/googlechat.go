package sink

import (
	"context"
	"net/url"
	"strings"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// A whole message may have 32,000 bytes, but clients show 4,096 characters of its text.
var googleChatLimit = message.Limit{Size: 4000, Cost: func(s string) int { return len(escapeFenced(s)) + strings.Count(s, "*")*len("∗") }}

type googleChat struct {
	poster
	writer
	url *url.URL
}

func newGoogleChat(s *setup) Sender {
	return &googleChat{s.poster(), s.writer, s.endpoint("url", s.URL, "")}
}

type googleChatMessage struct {
	Text   string `json:"text"`
	Thread struct {
		Key string `json:"threadKey"`
	} `json:"thread,omitzero"`
}

func (g *googleChat) Send(ctx context.Context, n Notice) (Handle, error) {
	post := googleChatMessage{Text: googleChatText(g.compose(n, googleChatLimit))}
	to := withQuery(g.url, "requestId", n.id())
	// A webhook can neither edit a message nor broadcast a reply, so what the whole space must see stays out of the thread.
	if key := n.incidentKey(); key != "" && n.Action != Remind && !n.Escalates {
		post.Thread.Key = key
		to = withQuery(to, "messageReplyOption", "REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD")
	}
	_, err := g.sendJSON(ctx, request{to: to, wait: n.wait}, post)
	return "", err
}

// googleChatText fences the whole body, since Google Chat's markup has no escape.
func googleChatText(m message.Message) string {
	links := m.Links
	m.Links = nil
	lines := []string{"*" + strings.ReplaceAll(escapeFenced(markedTitle(m)), "*", "∗") + "*"}
	if body := m.Body(); body != "" {
		lines = append(lines, fenced(escapeFenced(body)))
	}
	for _, link := range links {
		lines = append(lines, "<"+link.URL+"|"+escapeFenced(link.Name)+">")
	}
	return strings.Join(lines, "\n")
}
