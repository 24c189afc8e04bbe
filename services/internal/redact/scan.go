package redact

import (
	"iter"
	"slices"
	"strings"
)

// lowerASCII keeps every byte in its place, which strings.ToLower does not.
func lowerASCII(s string) string {
	b := []byte(s)
	for i, c := range b {
		if isUpper(c) {
			b[i] = c + 'a' - 'A'
		}
	}
	return string(b)
}

func occurrences(s, word string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := 0; ; at += len(word) {
			i := strings.Index(s[at:], word)
			if at += i; i < 0 || !yield(at) {
				return
			}
		}
	}
}

// closingQuote finds the quote that ends a string begun before from, or else the end of the line.
func closingQuote(s string, from int, quote string) int {
	for at := from; at < len(s); at++ {
		switch {
		case s[at] == '\n' || strings.HasPrefix(s[at:], quote):
			return at
		case s[at] == '\\':
			at++
		}
	}
	return len(s)
}

// until finds the first of the stop characters at or after from, or else the end.
func until(s string, from int, stops string) int {
	if i := strings.IndexAny(s[from:], stops); i >= 0 {
		return from + i
	}
	return len(s)
}

func skipBlanks(s string, at int) int {
	return len(s) - len(strings.TrimLeft(s[at:], " \t"))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isKeyByte(c byte) bool {
	return isAlphanumeric(c) || c == '_' || c == '-' || c == '.'
}

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }

func isAlphanumeric(c byte) bool { return isDigit(c) || isLower(c) || isUpper(c) }

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

func hasAnySuffix(s string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(s, suffix) })
}
