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

var knownShapes = slices.Concat(addressShapes, statementShapes, tokenShapes)

// tokenShapes are the credentials of known services and schemes.
var tokenShapes = []shape{
	newShape(`(?i)\bbearer +(?P<secret>[\w.~+/-]{6,}=*)`, "bearer ").when(func(s string) bool { return !wordy(strings.TrimRight(s, "=")) }),
	newShape(`(?i)\bbasic +(?P<secret>[a-z0-9+/]{4,}=*)`, "basic ").when(isUserAndPassword),
	newShape(`"auth\\?": ?\\?"(?P<secret>[A-Za-z0-9+/]{4,}=*)`, `"auth`).when(isUserAndPassword),
	newShape(`eyJ[\w-]{8,}\.[\w-]{2,}(?:\.[\w-]*)*`, "eyj"),
	newShape(`\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`, "akia", "asia"),
	newShape(`\bAIza[\w-]{35}|\bya29\.[\w.-]{20,}|\bGOCSPX-[\w-]{20,}`, "aiza", "ya29.", "gocspx-"),
	newShape(`\b(?:gh[pousr]_|github_pat_)\w{30,}`, "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
	newShape(`\b(?:glpat-|xox[abeprs]-|xapp-\d-|hv[sb]\.|dop_v1_|whsec_|[sr]k_(?:live|test)_)[\w+/=-]{16,}`,
		"glpat-", "xox", "xapp-", "hvs.", "hvb.", "dop_v1_", "whsec_", "k_live_", "k_test_"),
	// Upper case tells these from the name of a Kubernetes object.
	newShape(`\b(?:sk-|npm_|SG\.)[\w.-]{32,}`, "sk-", "npm_", "sg.").when(func(s string) bool { return s[3:] != lowerASCII(s[3:]) }),
	newShape(`(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]+)`, "hooks.slack.com", "/api/webhooks/"),
	newShape(`\$(?:2[aby]|argon2id?|apr1|[56])\$[\w./$=,+]{20,}`, "$2", "$argon2", "$apr1$", "$5$", "$6$"),
	newShape(`\bSignature=(?P<secret>[0-9a-f]{32,})`, "signature="),
	newShape(`/bot(?P<secret>\d+:[\w-]{30,})`, "/bot"),
}

func shapes(table []shape, s, lower string) []span {
	var found []span
	for _, known := range table {
		if !containsAny(lower, known.hints...) {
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

func isUserAndPassword(s string) bool {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "="))
	plain := string(decoded)
	return err == nil && strings.Contains(plain, ":") && !strings.ContainsFunc(plain, func(r rune) bool { return r < ' ' || r == '\uFFFD' })
}
