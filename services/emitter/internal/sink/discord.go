package sink

import (
	"context"
	"encoding/json"
	"net/url"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// An embed's description holds 4,096 characters.
var discordLimit = message.Limit{Size: 4000, Cost: markdownCost}

type discord struct {
	poster
	writer
	url *url.URL
}

func newDiscord(s *setup) Sender {
	// Without wait, Discord reports success for a message that it then drops.
	return &discord{s.poster(), s.writer, withQuery(s.endpoint("url", s.URL, ""), "wait", "true")}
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

func (d *discord) Send(ctx context.Context, n Notice) (Handle, error) {
	m := d.compose(n, discordLimit)
	post := discordMessage{Content: "**" + escapeMarkdown(markedTitle(m)) + "**"}
	if body := markdownBody(m); body != "" {
		post.Embeds = []discordEmbed{{Description: body, Color: lookOf(m).rgb}}
	}
	body, err := d.postJSON(ctx, d.url, nil, post)
	var reply struct {
		RetryAfter float64 `json:"retry_after"`
	}
	if err != nil && json.Unmarshal(body, &reply) == nil {
		err = withWait(err, reply.RetryAfter)
	}
	return "", err
}
