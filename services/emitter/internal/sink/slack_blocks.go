package sink

import (
	"strings"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	slackHeaderSize  = 150
	slackSectionSize = 3000
	// slackEscapeGrowth is the most that escaping makes of one byte: & becomes &amp;.
	slackEscapeGrowth = 5
)

// Slack refuses blocks of about 13,000 characters in all. At this size the log, the commands and the links each fit a section.
var slackLimit = message.Limit{Size: 11000, Cost: func(s string) int { return len(escapeEntities(s)) + strings.Count(s, "`") }}

type slackMessage struct {
	Channel   string `json:"channel,omitempty"`
	TS        string `json:"ts,omitempty"`
	ThreadTS  string `json:"thread_ts,omitempty"`
	Broadcast bool   `json:"reply_broadcast,omitempty"`
	// User is the only one to see an ephemeral message.
	User string `json:"user,omitempty"`
	// Text is what a phone's notification shows.
	Text        string       `json:"text"`
	Markup      bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
	Blocks      []slackBlock `json:"blocks,omitempty"`
}

type slackBlock struct {
	Type     string        `json:"type"`
	Text     slackText     `json:"text,omitzero"`
	Elements []slackButton `json:"elements,omitempty"`
}

type slackText struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Verbatim bool   `json:"verbatim,omitempty"`
}

// slackMessageOf puts prose in plain_text, since Slack's markup has no escape for * _ and ~.
func slackMessageOf(m message.Message) slackMessage {
	title := escapeEntities(markedTitle(m))
	out := slackMessage{Text: title, Blocks: []slackBlock{{Type: "header", Text: slackText{Type: "plain_text", Text: title}}}}
	// Bytes are the one count that cannot be below Slack's.
	if len(title) > slackHeaderSize {
		out.Blocks[0].Type = "section"
	}
	for _, section := range slackSections(m.Lines) {
		out.Blocks = append(out.Blocks, slackBlock{Type: "section", Text: slackText{Type: "plain_text", Text: section}})
	}
	addMarkup := func(markup string) {
		out.Blocks = append(out.Blocks, slackBlock{Type: "section", Text: slackText{Type: "mrkdwn", Text: markup, Verbatim: true}})
	}
	if m.Log != "" {
		addMarkup("Last log:\n" + fenced(slackCode(m.Log)))
	}
	if len(m.Commands) > 0 {
		addMarkup("Next:\n" + fenced(slackCode(strings.Join(m.Commands, "\n"))))
	}
	var links []string
	for _, link := range m.Links {
		links = append(links, "<"+escapeEntities(link.URL)+"|"+escapeEntities(link.Name)+">")
	}
	if len(links) > 0 {
		addMarkup(strings.Join(links, " · "))
	}
	return out
}

func slackCode(s string) string { return escapeCode(strings.ReplaceAll(s, "`", "ˋ")) }

// slackSections escapes lines and packs them into as few sections as hold them.
func slackSections(lines []string) []string {
	var sections []string
	for _, line := range lines {
		escaped := escapeEntities(line)
		if len(escaped) > slackSectionSize {
			escaped = escapeEntities(text.Cut(line, slackSectionSize/slackEscapeGrowth))
		}
		if last := len(sections) - 1; last >= 0 && len(sections[last])+len(escaped) < slackSectionSize {
			sections[last] += "\n" + escaped
		} else {
			sections = append(sections, escaped)
		}
	}
	return sections
}
