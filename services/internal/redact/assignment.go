package redact

import (
	"regexp"
	"slices"
	"strings"
)

// secretKeys are the endings of the keys that name a credential, in lower case.
var secretKeys = []string{
	"password", "passwd", "passphrase", "pwd", "pass", "secret", "token", "key", "credential", "credentials",
	"authorization", "cookie", "signature", "sig", "secret_key_base",
}

// keyKinds are the words that make a "key" a credential.
var keyKinds = []string{
	"api", "access", "secret", "private", "account", "client", "auth", "signing", "encryption", "master", "license", "routing", "app",
}

// maxKey bounds the look back from a key's ending to its start.
const maxKey = 128

// secretKey reports whether a key, in lower case, names a credential.
func secretKey(key string) bool {
	for _, ending := range secretKeys {
		stem, ok := strings.CutSuffix(key, ending)
		if !ok {
			continue
		}
		joined := strings.TrimRight(stem, "_-.")
		switch ending {
		case "key":
			return slices.ContainsFunc(keyKinds, func(kind string) bool { return strings.HasSuffix(joined, kind) })
		case "pass":
			return joined != stem || stem == "" || stem == "require" || stem == "db" || stem == "store"
		case "sig", "signature":
			// Only as in signed URLs: other signatures are those of methods.
			return stem == "x-amz-" || stem == "x-goog-" || key == "sig"
		}
		return true
	}
	return false
}

func secretFlag(arg string) bool {
	return strings.HasPrefix(arg, "-") && !strings.ContainsAny(arg, "= ") && secretKey(lowerASCII(arg))
}

// holdsSecret reports whether the value of a key is a credential.
func holdsSecret(key, value string) bool {
	key = lowerASCII(key)
	switch lowerASCII(value) {
	case "", "true", "false", "null", "nil", "<nil>", "none", "yes", "no", "undefined":
		return false
	}
	if (key == "pwd" || key == "oldpwd") && value[0] == '/' {
		return false
	}
	return secretKey(key)
}

// assignments finds the values in key=value, key: value, "key": "value" and --key value.
func assignments(s, lower string) []span {
	var found []span
	for _, ending := range secretKeys {
		done := 0
		for at := range occurrences(lower, ending) {
			end := at + len(ending)
			if at < done || end == len(s) || isKeyByte(s[end]) {
				continue
			}
			start := at
			for start > 0 && at-start < maxKey && isKeyByte(s[start-1]) {
				start--
			}
			if !secretKey(lower[start:end]) {
				continue
			}
			if value, ok := assigned(s, span{start, end}); ok && holdsSecret(s[start:end], s[value.start:value.end]) {
				found, done = append(found, value), value.end
			}
		}
	}
	return found
}

const (
	// valueEnd ends a value that has no quotes. In a URL's query and a connection string, so does the next field.
	valueEnd = " \t\r\n\"'"
	lineEnd  = "\r\n"
)

// assigned returns the value that the text gives to a key.
func assigned(s string, key span) (span, bool) {
	name := lowerASCII(s[key.start:key.end])
	at := key.end + len(quoteAt(s, key.end))
	quotedKey := at > key.end
	at = skipBlanks(s, at)
	var separator string
	for _, candidate := range []string{"=>", ":=", "==", "::", "=", ":"} {
		if strings.HasPrefix(s[at:], candidate) {
			separator = candidate
			break
		}
	}
	flag := separator == "" && !quotedKey && at > key.end && name[0] == '-'
	if separator == "==" || separator == "::" || separator == "" && !flag {
		return span{}, false
	}
	after := at + len(separator)
	start := skipBlanks(s, after)
	switch {
	case start == len(s), flag && s[start] == '-', separator == "=" && at == key.end && start > after:
		return span{}, false
	case separator == ":" && key.start > 0 && (s[key.start-1] == '/' || s[key.start-1] == ':'):
		// The end of a path, an image or an ARN.
		return span{}, false
	}
	if quote := quoteAt(s, start); quote != "" {
		return span{start + len(quote), closingQuote(s, start+len(quote), quote)}, true
	}
	switch {
	case strings.HasPrefix(s[start:], Mask) && quotedKey, s[start] == '{', s[start] == '[' && !strings.HasPrefix(s[start:], Mask):
		return span{}, false
	case quotedKey:
		// Kubernetes quotes names and goes on after a colon, as in: volume "token" : secret not found.
		end := until(s, start, valueEnd+",}]")
		return span{start, end}, !wordy(s[start:end])
	case strings.HasSuffix(name, "cookie") && strings.Contains(s[start:until(s, start, valueEnd)], "="):
		return span{start, until(s, start, lineEnd+`"'`)}, true
	case strings.HasSuffix(name, "authorization"):
		if scheme := until(s, start, valueEnd); isScheme(s[start:scheme]) {
			start = skipBlanks(s, scheme)
		}
	}
	value := span{start, bareEnd(s, start)}
	switch {
	case separator != ":":
		return value, true
	case start == after:
		return value, !imageTag.MatchString(s[value.start:value.end])
	}
	return afterColon(s, key, value)
}

var imageTag = regexp.MustCompile(`^(?:latest$|v?\d+\.\d|v\d+$)`)

// afterColon tells "password: hunter" in YAML from "failed to fetch token: connection refused" in a sentence.
func afterColon(s string, key, value span) (span, bool) {
	before := strings.TrimRight(s[max(0, key.start-maxKey):key.start], " \t-")
	startsLine := before == "" || before[len(before)-1] == '\n'
	rest := strings.TrimLeft(s[value.end:], " \t")
	endsLine := rest == "" || strings.ContainsAny(rest[:1], lineEnd+",}")
	word, name := s[value.start:value.end], lowerASCII(s[key.start:key.end])
	password := strings.Contains(name, "pass")
	switch {
	case startsLine && (word == "|" || word == ">" || word == "|-" || word == ">-"):
		return indentedBlock(s, key, value), true
	case startsLine && password:
		return span{value.start, until(s, value.start, lineEnd)}, true
	case startsLine && endsLine, password && endsLine:
		return value, true
	}
	// A status code, a URL or a word that ends in a colon goes on to explain an error.
	explains := len(word) <= 3 || strings.HasSuffix(word, ":") || strings.Contains(word, "://")
	return value, !explains && !wordy(word)
}

// indentedBlock extends a YAML block scalar's indicator over the lines that are indented below its key.
func indentedBlock(s string, key, value span) span {
	indent := key.start - (strings.LastIndexByte(s[:key.start], '\n') + 1)
	for {
		next := until(s, value.end, "\n") + 1
		if next >= len(s) || skipBlanks(s, next)-next <= indent {
			return value
		}
		value.end = until(s, next, "\n")
	}
}

// bareEnd finds the end of a value without quotes. Punctuation ends it only where a new field or a space follows.
func bareEnd(s string, start int) int {
	for at := start; ; at++ {
		at = until(s, at, valueEnd+"&;,)}")
		if at == len(s) || strings.ContainsAny(s[at:at+1], valueEnd) {
			return start + len(strings.TrimRight(s[start:at], `\`))
		}
		next := at + 1
		for next < len(s) && isKeyByte(s[next]) {
			next++
		}
		if next == at+1 && (next == len(s) || strings.ContainsAny(s[next:next+1], valueEnd)) || next < len(s) && s[next] == '=' {
			return at
		}
	}
}

// quoteAt returns the quote at that place, with its backslash if it is inside another string.
func quoteAt(s string, at int) string {
	for _, quote := range []string{`"`, `'`, `\"`} {
		if strings.HasPrefix(s[at:], quote) {
			return quote
		}
	}
	return ""
}

func isScheme(word string) bool {
	return slices.Contains([]string{"bearer", "basic", "token", "digest", "negotiate", "apikey", "bot", "geniekey"}, lowerASCII(word))
}
