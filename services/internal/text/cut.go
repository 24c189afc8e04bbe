package text

import (
	"strings"
	"unicode/utf8"
)

const ellipsis = "…"

// Cut shortens s to at most limit bytes, on a character boundary. An ellipsis, within the limit, marks the cut.
func Cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit - len(ellipsis)
	if end < 0 {
		return ""
	}
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}

// CutRunes is Cut with a limit in characters.
func CutRunes(s string, limit int) string {
	if limit <= 0 {
		return ""
	}
	seen, end := 0, 0
	for i := range s {
		if seen == limit {
			return s[:end] + ellipsis
		}
		seen, end = seen+1, i
	}
	return s
}

// Tail returns the last lines of s that fit both limits, without a final line break.
// If not even the last line fits, it returns that line's end.
func Tail(s string, lines, bytes int) string {
	s = strings.TrimRight(s, "\r\n")
	if lines <= 0 || bytes <= 0 {
		return ""
	}
	start := len(s) + 1
	for ; lines > 0 && start > 0; lines-- {
		previous := strings.LastIndexByte(s[:start-1], '\n') + 1
		if len(s)-previous > bytes {
			break
		}
		start = previous
	}
	if start > len(s) {
		start = len(s) - bytes
		for start < len(s) && !utf8.RuneStart(s[start]) {
			start++
		}
	}
	return s[start:]
}
