package redact

import (
	"regexp"
	"strings"
)

// wordy reports whether s could be a word of a sentence or the name of a Kubernetes object, and so is no credential.
func wordy(s string) bool {
	s = strings.TrimRight(s, ".:)")
	return len(s) < 24 && (s == "" || !isDigit(s[0]) && strings.Trim(s[1:], "abcdefghijklmnopqrstuvwxyz-'") == "")
}

var address = regexp.MustCompile(`^(?:` +
	`[a-z][\w+.-]*://.*|\w+:\w+=.*|jdbc:.*` + // a URL or a DSN, whose password other rules find
	`|\.{0,2}/[\w./*-]*` + // a path
	`|(?:[\w.+-]+@)?(?:[a-z0-9_-]+\.)+[a-z]{2,}\.?(?::\d+)?(?:/[\w./:@-]*)?` + // a host, a file, an image or a mailbox
	`|[a-z0-9._-]+:\d+(?:,[a-z0-9._-]+:\d+)*` + // hosts with their ports
	`|\[?[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*(?:\]:\d+)?` + // IPv6
	`|v?\d+(?:\.\d+)+(?:[/+-][\w.+-]*)?` + // IPv4, or a version
	`|\d{4}-\d\d-\d\dT[\d:.+Z-]+` +
	`|(?:[\d.]+(?:[KMGT]i?[Bb]?|[kmg]b?|[nmu]?s|h|d|%))+` + // a size or a duration
	`)$`)

// isAddress reports whether s says where or how much, which is what a reader of an error needs.
func isAddress(s string) bool { return address.MatchString(s) }

// passwordLike reports whether s could be a password where one is expected: no word, number or address.
func passwordLike(s string) bool {
	const shortest = 6
	if len(s) < shortest || strings.ContainsAny(s, " \t\n") || s[0] == '-' || s[0] == '$' && len(s) > 1 && strings.ContainsAny(s[1:2], "({") {
		return false
	}
	letters := strings.ContainsFunc(s, func(r rune) bool { return r > 'z' || isLower(byte(r)) || isUpper(byte(r)) })
	return letters && (strings.ContainsAny(s, "0123456789!@#$%^&*+~") || hasRandomWord(s)) && !isAddress(s)
}

// random reports whether s looks generated, and so is taken for a credential whatever it is called.
func random(s string) bool {
	const shortest = 8
	if len(s) < shortest || strings.ContainsAny(s, " \t\n") || s[0] == '-' {
		return false
	}
	mixed := strings.ContainsAny(s, "0123456789") && s != strings.ToLower(s) && s != strings.ToUpper(s) && !strings.ContainsAny(s, "./:=,")
	return (mixed || hasRandomWord(s)) && !isAddress(s)
}

// hasRandomWord looks for a run of letters and digits that changes between the two, or between the cases, more often than a name does.
func hasRandomWord(s string) bool {
	for word := range strings.FieldsFuncSeq(s, func(r rune) bool { return r > 'z' || !isAlphanumeric(byte(r)) }) {
		digitChanges, capitals := 0, 0
		for i := 1; i < len(word); i++ {
			switch {
			case isDigit(word[i]) != isDigit(word[i-1]):
				digitChanges++
			case isUpper(word[i]) && isLower(word[i-1]):
				capitals++
			}
		}
		if len(word) >= 6 && digitChanges >= 3 || len(word) >= 16 && 5*(digitChanges+capitals) >= len(word) {
			return true
		}
	}
	return false
}
