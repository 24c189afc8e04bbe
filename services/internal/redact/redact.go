// Package redact masks credentials in logs and messages. It is best effort: it knows shapes, not secrets.
package redact

import (
	"bytes"
	"cmp"
	"encoding/json"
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

// Args masks the secrets in a command line, including the value that follows a flag such as --password.
func (r *Redactor) Args(args []string) []string {
	masked := slices.Clone(args)
	for i, arg := range args {
		flag, _, assigns := strings.Cut(arg, "=")
		switch {
		case i > 0 && secretFlag(args[i-1]) && !strings.HasPrefix(arg, "-"):
			masked[i] = Mask
		case assigns && secretFlag(flag):
			masked[i] = flag + "=" + Mask
		default:
			masked[i] = r.Text(arg)
		}
	}
	return masked
}

// span is the byte range of one secret.
type span struct{ start, end int }

func (r *Redactor) pass(s string) string {
	if isJSON(s) {
		return r.maskJSON(s)
	}
	if !strings.Contains(s, "\n") {
		return mask(s, r.find(s))
	}
	// Lines of JSON are masked value by value; the stretches between them as a whole, for the sake of PEM blocks.
	var out strings.Builder
	plain, at := 0, 0
	for line := range strings.Lines(s) {
		if isJSON(line) {
			out.WriteString(mask(s[plain:at], r.find(s[plain:at])))
			out.WriteString(r.maskJSON(line))
			plain = at + len(line)
		}
		at += len(line)
	}
	rest := mask(s[plain:], r.find(s[plain:]))
	if plain == 0 {
		return rest
	}
	return out.String() + rest
}

func (r *Redactor) find(s string) []span {
	lower := lowerASCII(s)
	found := slices.Concat(assignments(s, lower), shapes(s, lower), pemBlocks(s))
	return append(found, r.custom(s)...)
}

func (r *Redactor) custom(s string) []span {
	if r == nil {
		return nil
	}
	var found []span
	for _, pattern := range r.patterns {
		found = append(found, matches(pattern, s)...)
	}
	return found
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

func isJSON(s string) bool {
	s = strings.TrimSpace(s)
	return s != "" && (s[0] == '{' || s[0] == '[') && json.Valid([]byte(s))
}

// maskJSON rewrites the values of valid JSON that hold a secret, and leaves every other byte alone.
func (r *Redactor) maskJSON(s string) string {
	var out strings.Builder
	done, keyStart, key := 0, 0, ""
	for at := 0; at < len(s); {
		start, number := at, s[at] == '-' || isDigit(s[at])
		switch {
		case s[at] == '"':
			at = closingQuote(s, at+1, `"`) + 1
		case number:
			at += strings.IndexAny(s[at:], ",]} \t\r\n")
		default:
			if s[at] == '{' || s[at] == '}' || s[at] == ']' {
				key = ""
			}
			at++
			continue
		}
		value := s[start:at]
		if !number {
			value = unquote(value)
		}
		var masked string
		switch {
		case strings.HasPrefix(strings.TrimLeft(s[at:], " \t\r\n"), ":"):
			keyStart, key = start, value
			masked = r.pass(value)
		case key != "" && (holdsSecret(key, value) || at-keyStart <= maxPair && r.spansPair(s[keyStart:at], start-keyStart)):
			masked = Mask
		default:
			masked = r.pass(value)
		}
		if masked != value {
			out.WriteString(s[done:start])
			out.WriteString(quote(masked))
			done = at
		}
	}
	if done == 0 {
		return s
	}
	return out.String() + s[done:]
}

// maxPair bounds the text of one key and value that a user's pattern is tried on.
const maxPair = 4096

// spansPair reports whether a user's pattern, such as `"pin":"\d+"`, starts in a key and ends in its value.
func (r *Redactor) spansPair(pair string, valueAt int) bool {
	return r != nil && slices.ContainsFunc(r.patterns, func(pattern *regexp.Regexp) bool {
		m := pattern.FindStringIndex(pair)
		return m != nil && m[0] < valueAt && m[1] > valueAt
	})
}

func unquote(literal string) string {
	value := literal[1 : len(literal)-1]
	if strings.Contains(value, `\`) {
		_ = json.Unmarshal([]byte(literal), &value) // part of a document that is known to be valid
	}
	return value
}

func quote(value string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // any string encodes
	return strings.TrimSuffix(out.String(), "\n")
}
