package sink

import (
	"context"
	"net/url"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// teamsBlockSize allows for the JSON around each text.
const teamsBlockSize = 100

// Teams takes 28 KB, which it may count in UTF-16.
var teamsLimit = message.Limit{Size: 12000, Cost: func(s string) int { return jsonSize(s) + teamsBlockSize }}

// teams posts an Adaptive Card to a Workflows webhook.
type teams struct {
	poster
	writer
	url *url.URL
}

func newTeams(s *setup) Sender { return &teams{s.poster(), s.writer, s.endpoint("url", s.URL, "")} }

type teamsMessage struct {
	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

type teamsAttachment struct {
	ContentType string    `json:"contentType"`
	ContentURL  *string   `json:"contentUrl"`
	Content     teamsCard `json:"content"`
}

type teamsCard struct {
	Type    string        `json:"type"`
	Version string        `json:"version"`
	Body    []teamsBlock  `json:"body"`
	Actions []teamsAction `json:"actions,omitempty"`
	Teams   struct {
		Width string `json:"width"`
	} `json:"msteams"`
}

type teamsBlock struct {
	Type    string     `json:"type"`
	Inlines []teamsRun `json:"inlines"`
}

// teamsRun is shown as it is, unlike a TextBlock, whose Markdown has no escape.
type teamsRun struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Weight   string `json:"weight,omitempty"`
	Color    string `json:"color,omitempty"`
	FontType string `json:"fontType,omitempty"`
}

type teamsAction struct {
	Type  string `json:"type"`
	Title string `json:"title"`
	URL   string `json:"url"`
}

func (t *teams) Send(ctx context.Context, n Notice) (Handle, error) {
	m := t.compose(n, teamsLimit)
	card := teamsCard{Type: "AdaptiveCard", Version: "1.2"}
	card.Teams.Width = "Full"
	add := func(run teamsRun) {
		run.Type = "TextRun"
		card.Body = append(card.Body, teamsBlock{Type: "RichTextBlock", Inlines: []teamsRun{run}})
	}
	add(teamsRun{Text: m.Title, Weight: "Bolder", Color: lookOf(m).cardColor})
	for _, line := range m.Lines {
		add(teamsRun{Text: line})
	}
	if m.Log != "" {
		add(teamsRun{Text: "Last log: " + m.Log, FontType: "Monospace"})
	}
	for _, command := range m.Commands {
		add(teamsRun{Text: command, FontType: "Monospace"})
	}
	for _, link := range m.Links {
		card.Actions = append(card.Actions, teamsAction{Type: "Action.OpenUrl", Title: link.Name, URL: link.URL})
	}
	_, err := t.sendJSON(ctx, request{to: t.url, wait: n.wait}, teamsMessage{
		Type: "message", Attachments: []teamsAttachment{{ContentType: "application/vnd.microsoft.card.adaptive", Content: card}},
	})
	return "", err
}
