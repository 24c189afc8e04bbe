package redact

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

// shape is a credential that can be told by its looks. Its pattern runs only on text that has one of the hints.
type shape struct {
	hints   []string
	pattern *regexp.Regexp
	confirm func(secret string) bool
}

func newShape(pattern string, hints ...string) shape {
	return shape{hints: hints, pattern: regexp.MustCompile(pattern)}
}

func (s shape) when(confirm func(secret string) bool) shape {
	s.confirm = confirm
	return s
}

var knownShapes = []shape{
	newShape(`://[^\s:/"']*:(?P<secret>[^\s/"']+)@`, "@"),
	newShape(`://[^\s:/"'@]*:(?P<secret>[^\s"'@]*[^\s"'@\d/][^\s"'@/]*/[^\s"'@]*)@[\w.-]+`, "@").when(notPortAndPath),
	newShape(`://(?P<secret>[\w-]{20,})@`, "@"),
	newShape(`[\w.-]+:(?P<secret>[^\s"']+)@(?:tcp|unix)\(`, "@tcp(", "@unix("),
	newShape(`(?i)\bbearer +(?P<secret>[\w.~+/-]{6,}=*)`, "bearer ").when(func(s string) bool { return !wordy(strings.TrimRight(s, "=")) }),
	newShape(`(?i)\bbasic +(?P<secret>[a-z0-9+/]{4,}=*)`, "basic ").when(isUserAndPassword),
	newShape(`"auth\\?": ?\\?"(?P<secret>[A-Za-z0-9+/]{4,}=*)`, `"auth`).when(isUserAndPassword),
	newShape(`\bcurl\b.* (?:-u|--user) ["']?[^\s:]+:(?P<secret>[^\s"']+)`, "curl "),
	newShape(`\bmysql\w* (?:.* )?-p(?P<secret>\S+)`, "mysql"),
	newShape(`(?i)<(?:password|secret|token|apikey)>(?P<secret>[^<\n]+)</`, "</"),
	newShape(`eyJ[\w-]{8,}\.[\w-]{2,}(?:\.[\w-]*)*`, "eyj"),
	newShape(`\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`, "akia", "asia"),
	newShape(`\bAIza[\w-]{35}|\bya29\.[\w.-]{20,}|\bGOCSPX-[\w-]{20,}`, "aiza", "ya29.", "gocspx-"),
	newShape(`\b(?:gh[pousr]_|github_pat_)\w{30,}`, "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
	newShape(`\b(?:glpat-|xox[abeprs]-|xapp-\d-|hv[sb]\.|dop_v1_|whsec_|[sr]k_(?:live|test)_)[\w+/=-]{16,}`,
		"glpat-", "xox", "xapp-", "hvs.", "hvb.", "dop_v1_", "whsec_", "k_live_", "k_test_"),
	// Upper case tells these from the name of a Kubernetes object.
	newShape(`\b(?:sk-|npm_|SG\.)[\w.-]{32,}`, "sk-", "npm_", "sg.").when(func(s string) bool { return s[3:] != lowerASCII(s[3:]) }),
	newShape(`(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]+)`, "hooks.slack.com", "/api/webhooks/"),
	newShape(`/bot(?P<secret>\d+:[\w-]{30,})`, "/bot"),
}

func shapes(s, lower string) []span {
	var found []span
	for _, known := range knownShapes {
		if !slices.ContainsFunc(known.hints, func(hint string) bool { return strings.Contains(lower, hint) }) {
			continue
		}
		for _, m := range matches(known.pattern, s) {
			if known.confirm == nil || known.confirm(s[m.start:m.end]) {
				found = append(found, m)
			}
		}
	}
	return found
}

// notPortAndPath tells a password with a slash in it from the likes of registry:5000/app@sha256.
func notPortAndPath(s string) bool {
	port, _, _ := strings.Cut(s, "/")
	return strings.Trim(port, "0123456789") != "" && !strings.Contains(port, "]")
}

func isUserAndPassword(s string) bool {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "="))
	plain := string(decoded)
	return err == nil && strings.Contains(plain, ":") && !strings.ContainsFunc(plain, func(r rune) bool { return r < ' ' || r == '\uFFFD' })
}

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
