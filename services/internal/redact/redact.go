// Package redact masks credentials in logs and messages: those that a pod is known to hold, and those that can be
// told by their looks or by the words around them. Its time is linear in the length of the text.
package redact

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Mask stands where a secret was.
const Mask = "[REDACTED]"

// maxPasses bounds the search for secrets that only show once their neighbours are masked.
const maxPasses = 8

// Redactor applies the built-in rules and a user's patterns. A nil one applies the built-in rules.
type Redactor struct {
	patterns []*regexp.Regexp
	// known holds credentials as they may be spelt in a text.
	known []string
}

// New adds patterns to the built-in rules. A group named "secret" limits what a pattern masks.
func New(patterns ...*regexp.Regexp) *Redactor { return &Redactor{patterns: patterns} }

// Text masks the secrets in s. JSON stays valid JSON, and masking twice changes nothing more.
func (r *Redactor) Text(s string) string {
	for range maxPasses {
		masked := r.pass(s)
		if masked == s {
			break
		}
		s = masked
	}
	return s
}

// span is the byte range of one secret.
type span struct{ start, end int }

func (r *Redactor) pass(s string) string {
	if isJSON(s) {
		return r.maskJSON(s)
	}
	// JSON is masked value by value; the stretches around it as a whole, for the sake of PEM blocks.
	var out strings.Builder
	plain, at := 0, 0
	for line := range strings.Lines(s) {
		if part, ok := r.jsonIn(line); ok {
			before := s[plain : at+part.start]
			out.WriteString(mask(before, r.find(before)))
			out.WriteString(r.maskJSON(line[part.start:part.end]))
			plain = at + part.end
		}
		at += len(line)
	}
	rest := mask(s[plain:], r.find(s[plain:]))
	if plain == 0 {
		return rest
	}
	return out.String() + rest
}

// jsonIn finds the JSON that a line is, or that it quotes after some words of its own.
func (r *Redactor) jsonIn(line string) (span, bool) {
	if isJSON(line) {
		return span{0, len(line)}, true
	}
	part := span{strings.Index(line, `{"`), strings.LastIndexByte(line, '}') + 1}
	if part.start < 0 || part.end < part.start || !isJSON(line[part.start:part.end]) {
		return span{}, false
	}
	// A secret that reaches into it from outside counts for more than its form.
	return part, !slices.ContainsFunc(r.find(line), func(secret span) bool { return secret.start <= part.start && secret.end > part.start })
}

func (r *Redactor) find(s string) []span {
	found := builtIn(s)
	found = append(found, repeats(s, found)...)
	if r == nil {
		return found
	}
	for _, pattern := range r.patterns {
		found = append(found, matches(pattern, s)...)
	}
	return append(found, places(s, r.known)...)
}

func builtIn(s string) []span {
	lower := lowerASCII(s)
	return slices.Concat(assignments(s, lower), knownShapes.find(s, lower), commands(s, lower), calls(s, lower), pemBlocks(s))
}

// maxRepeated bounds the credentials of one text that are looked for again.
const maxRepeated = 32

// repeats finds again what was found once: a shell's trace shows a password in its assignment, and then bare.
func repeats(s string, found []span) []span {
	var values []string
	for _, secret := range found {
		value := s[secret.start:secret.end]
		if len(values) < maxRepeated && passwordLike(value) && !strings.Contains(value, Mask) && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return places(s, values)
}

func matches(pattern *regexp.Regexp, s string) []span {
	group := 2 * max(pattern.SubexpIndex("secret"), 0)
	var found []span
	for _, m := range pattern.FindAllStringSubmatchIndex(s, -1) {
		if m[group] < m[group+1] {
			found = append(found, span{m[group], m[group+1]})
		}
	}
	return found
}

func mask(s string, secrets []span) string {
	if len(secrets) == 0 {
		return s
	}
	// An earlier mask merges with whatever overlaps it, so that no pattern nests one mask in another.
	for at := range occurrences(s, Mask) {
		secrets = append(secrets, span{at, at + len(Mask)})
	}
	slices.SortFunc(secrets, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for _, secret := range secrets {
		if secret.start >= done {
			out.WriteString(s[done:secret.start])
			out.WriteString(Mask)
		}
		done = max(done, secret.end)
	}
	return out.String() + s[done:]
}
