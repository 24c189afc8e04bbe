package sink

import (
	"regexp"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// invisible is a zero-width space. It breaks a mention up where a service has no escape for one.
const invisible = "\u200b"

var (
	escapeEntities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@"+invisible).Replace
	escapeMarkdown = strings.NewReplacer(
		`\`, `\\`, "*", `\*`, "_", `\_`, "~", `\~`, "`", "\\`", "|", `\|`, "[", `\[`, "]", `\]`, "#", `\#`, ">", `\>`, "$", `\$`,
		"@", "@"+invisible, "<", "<"+invisible,
	).Replace
)

var (
	fencedMarks = strings.NewReplacer("`", "ˋ", "@", "@"+invisible, "<", "<"+invisible)
	atInWord    = regexp.MustCompile(`([[:alnum:]])@` + invisible)
)

// escapeFenced is for a code block, where escapes would show. A look-alike stands in for the backtick.
func escapeFenced(s string) string { return keepWords(fencedMarks.Replace(s)) }

// defuseMentions is for plain text.
var defuseMentions = strings.NewReplacer("@", "@"+invisible, "<", "<"+invisible).Replace

// escapeCode is escapeEntities for text that is shown as code.
func escapeCode(s string) string { return keepWords(escapeEntities(s)) }

// keepWords joins up again an @ within a word. That is no mention, and a command with a context such as
// kubernetes-admin@prod must run as it is copied.
func keepWords(escaped string) string {
	if !strings.Contains(escaped, "@") {
		return escaped
	}
	return atInWord.ReplaceAllString(escaped, "$1@")
}

// markdownCost bounds the size of a text in prose and in a code block alike.
func markdownCost(s string) int { return len(escapeMarkdown(s)) }

func fenced(lines ...string) string { return "```\n" + strings.Join(lines, "\n") + "\n```" }

// markdownBody is everything below the title.
func markdownBody(m message.Message) string {
	var parts, links []string
	for _, line := range m.Lines {
		// A line of dashes or equals signs would turn the one above into a heading.
		if strings.Trim(line, "-= ") == "" {
			line = invisible + line
		}
		parts = append(parts, escapeMarkdown(line))
	}
	if m.Log != "" {
		parts = append(parts, "Last log:", fenced(escapeFenced(m.Log)))
	}
	if len(m.Commands) > 0 {
		parts = append(parts, "Next:", fenced(escapeFenced(strings.Join(m.Commands, "\n"))))
	}
	for _, link := range m.Links {
		links = append(links, "["+escapeMarkdown(link.Name)+"]("+link.URL+")")
	}
	return strings.TrimSpace(strings.Join(append(parts, strings.Join(links, " · ")), "\n"))
}

// look is how a message's severity shows.
type look struct {
	emoji string
	rgb   int
	// cardColor is the name that an Adaptive Card has for it.
	cardColor string
}

func lookOf(m message.Message) look {
	switch m.Severity {
	case event.Critical:
		return look{"🔴", 0xd1242f, "Attention"}
	case event.Warning:
		return look{"🟠", 0xd4a72c, "Warning"}
	case event.Info:
		return look{"🔵", 0x0969da, "Accent"}
	}
	if m.Recovered {
		return look{"🟢", 0x1a7f37, "Good"}
	}
	return look{"⚪", 0x8c959f, "Default"}
}

func markedTitle(m message.Message) string { return lookOf(m).emoji + " " + m.Title }
