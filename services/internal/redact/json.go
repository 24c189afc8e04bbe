package redact

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

func isJSON(s string) bool {
	s = strings.TrimSpace(s)
	return s != "" && (s[0] == '{' || s[0] == '[') && json.Valid([]byte(s))
}

// maskJSON rewrites the values of valid JSON that hold a secret, and leaves every other byte alone.
func (r *Redactor) maskJSON(s string) string {
	var out strings.Builder
	done, keyStart, key := 0, 0, ""
	told := toldByNeighbours(s)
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
		case told[at-1] > start && !strings.Contains(s[start:told[at-1]], `\`):
			masked = s[start+1:told[at-1]] + Mask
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

// toldByNeighbours finds the strings that other values show to be secret, as in ["--password", "x"] or
// {"name": "PASSWORD", "value": "x"}. It gives the start of each secret by its end.
func toldByNeighbours(s string) map[int]int {
	lower := lowerASCII(s)
	starts := map[int]int{}
	for _, secret := range slices.Concat(assignments(s, lower), commands(s, lower)) {
		if secret.start > 0 && secret.end < len(s) && s[secret.end] == '"' && strings.ContainsAny(s[max(0, secret.start-len(`"-p`)):secret.start], `"`) {
			starts[secret.end] = secret.start
		}
	}
	return starts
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
