package redact

import (
	"regexp"
	"strings"
)

var (
	pemBegin = regexp.MustCompile(`-----BEGIN [A-Z0-9 ]+-----`)
	pemEnd   = regexp.MustCompile(`-----END [A-Z0-9 ]+-----`)
	// pemLines matches two or more lines of a body whose first and last lines were both cut off.
	pemLines = regexp.MustCompile(`(?m)(?:^[A-Za-z0-9+/]{64,76}\r?\n)+[A-Za-z0-9+/]{64,76}(?:\r?\n[A-Za-z0-9+/]+=+)?\r?$`)
	// pemRest matches the body that follows a first line, and pemLead the body that precedes a last line.
	pemRest = regexp.MustCompile(`^(?:\s|\\[rn])*(?:.*?[A-Za-z0-9+/=]{16,}(?:\s|\\[rn])*)*(?:[A-Za-z0-9+/=]+$)?`)
	pemLead = regexp.MustCompile(`(?m)(?:^[A-Za-z0-9+/=]+\s+)?(?:[A-Za-z0-9+/=]{16,}(?:\s|\\[rn])+(?:.*[ \t])?)*[A-Za-z0-9+/=]+(?:\s|\\[rn])*\z`)
)

// pemBlocks finds PEM blocks, whole or with either end cut off.
func pemBlocks(s string) []span {
	var found []span
	if strings.Contains(s, "-----") {
		found = markedBlocks(s)
	}
	if hasBase64Line(s) {
		for _, m := range matches(pemLines, s) {
			// Lines of hexadecimal digits are digests.
			if strings.Trim(s[m.start:m.end], "0123456789abcdef\r\n") != "" {
				found = append(found, m)
			}
		}
	}
	return found
}

func markedBlocks(s string) []span {
	var found []span
	done := 0
	for _, end := range matches(pemEnd, s) {
		block := span{end.start, end.end}
		if m := pemBegin.FindStringIndex(s[done:end.start]); m != nil {
			block.start = done + m[0]
		} else if m := pemLead.FindStringIndex(s[done:end.start]); m != nil {
			block.start = done + m[0]
		}
		found, done = append(found, block), end.end
	}
	for {
		begin := pemBegin.FindStringIndex(s[done:])
		if begin == nil {
			return found
		}
		start := done + begin[0]
		done += begin[1]
		rest, _, _ := strings.Cut(s[done:], "-----")
		body := strings.TrimRight(pemRest.FindString(rest), " \t\r\n")
		done += len(body)
		found = append(found, span{start, done})
	}
}

func hasBase64Line(s string) bool {
	for line := range strings.Lines(s) {
		if len(line) > 64 && len(line) <= 78 && !strings.ContainsAny(line, " .:") {
			return true
		}
	}
	return false
}
