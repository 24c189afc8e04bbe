package message

import (
	"sort"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	maxTitleBytes = 400
	maxLogBytes   = 500
	// partMarkup allows for what a sink puts around a line, a command or a link.
	partMarkup = 16
)

// Limit is the room that a service gives one message.
type Limit struct {
	Size int
	// Cost is the size of a text once the sink has escaped it. Nil counts its bytes.
	Cost func(string) int
}

func (l Limit) cost(s string) int {
	if l.Cost == nil {
		return len(s) + partMarkup
	}
	return l.Cost(s) + partMarkup
}

// shorten cuts before escaping, so that no escape sequence is cut in half.
func (l Limit) shorten(s string, bytes, room int) string {
	if cut := text.Cut(s, bytes); l.cost(cut) <= room {
		return cut
	}
	return text.Cut(s, largest(min(len(s), bytes), func(n int) bool { return l.cost(text.Cut(s, n)) > room }))
}

// Less returns the room that is left once those texts are in the message.
func (l Limit) Less(texts ...string) Limit {
	for _, s := range texts {
		l.Size -= l.cost(s)
	}
	return l
}

// largest bisects for the highest n up to most that does not overflow, or else 0.
func largest(most int, overflows func(int) bool) int {
	return sort.Search(most, func(n int) bool { return overflows(n + 1) })
}

// Fit shortens a message to the limit. Each part has a share, so that a long one cannot crowd out the rest.
// Commands and links are of no use in part, so they are kept whole or dropped.
func (m Message) Fit(l Limit) Message {
	fitted := Message{
		Severity: m.Severity, Recovered: m.Recovered,
		Title: l.shorten(m.Title, maxTitleBytes, l.Size/6),
		Log:   l.shorten(m.Log, maxLogBytes, l.Size/6),
	}
	room := l.Size - l.cost(fitted.Title) - l.cost(fitted.Log)
	share := l.Size / 4
	for _, link := range m.Links {
		if cost := l.cost(link.Name) + l.cost(link.URL); cost <= share {
			fitted.Links = append(fitted.Links, link)
			share, room = share-cost, room-cost
		}
	}
	share = l.Size / 5
	for _, command := range m.Commands {
		if cost := l.cost(command); cost <= share {
			fitted.Commands = append(fitted.Commands, command)
			share, room = share-cost, room-cost
		}
	}
	for i, line := range m.Lines {
		share = room
		if i < len(m.Lines)-1 {
			share = room * 2 / 3
		}
		if line = l.shorten(line, maxLineBytes, share); line != "" {
			fitted.Lines = append(fitted.Lines, line)
			room -= l.cost(line)
		}
	}
	return fitted
}
