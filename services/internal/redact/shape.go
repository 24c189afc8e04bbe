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
	// bounds is set if each match holds a hint and has none of these bytes inside it. The pattern then runs only around the hints.
	bounds string
}

func newShape(pattern string, hints ...string) shape {
	return shape{hints: hints, pattern: regexp.MustCompile(pattern)}
}

func (s shape) when(confirm func(secret string) bool) shape {
	s.confirm = confirm
	return s
}

const (
	aLine = "\n"
	aWord = " \t\n\f\r"
)

func (s shape) within(bounds string) shape {
	s.bounds = bounds
	return s
}

// shapeTable holds shapes, with a finder of all their hints.
type shapeTable struct {
	shapes []shape
	hints  *wordFinder
	// hinted gives the shape for each hint.
	hinted []int
}

func newShapeTable(shapes ...shape) *shapeTable {
	t := &shapeTable{shapes: shapes}
	var hints []string
	for i, known := range shapes {
		hints, t.hinted = append(hints, known.hints...), append(t.hinted, slices.Repeat([]int{i}, len(known.hints))...)
	}
	t.hints = newWordFinder(hints)
	return t
}

var knownShapes = newShapeTable(slices.Concat(addressShapes, statementShapes, tokenShapes)...)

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

func (t *shapeTable) find(s, lower string) []span {
	// parts holds, for each shape, the stretches of the text that its pattern must run on.
	var parts [][]span
	for at, hint := range t.hints.in(lower) {
		if parts == nil {
			parts = make([][]span, len(t.shapes))
		}
		i := t.hinted[hint]
		if n := len(parts[i]); n == 0 || at >= parts[i][n-1].end {
			parts[i] = append(parts[i], t.shapes[i].around(s, at))
		}
	}
	var found []span
	for i := range parts {
		for _, part := range parts[i] {
			found = t.shapes[i].appendSecrets(found, s, part)
		}
	}
	return found
}

func (s *shape) around(text string, at int) span {
	return span{strings.LastIndexAny(text[:at], s.bounds) + 1, until(text, at, s.bounds)}
}

func (s *shape) appendSecrets(found []span, text string, part span) []span {
	for _, m := range matches(s.pattern, text[part.start:part.end]) {
		if m = (span{part.start + m.start, part.start + m.end}); s.confirm == nil || s.confirm(text[m.start:m.end]) {
			found = append(found, m)
		}
	}
	return found
}

func isUserAndPassword(s string) bool {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "="))
	plain := string(decoded)
	return err == nil && strings.Contains(plain, ":") && !strings.ContainsFunc(plain, func(r rune) bool { return r < ' ' || r == '\uFFFD' })
}
