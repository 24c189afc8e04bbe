package redact

import (
	"regexp"
	"slices"
	"strings"
)

const (
	// maxKey bounds the length of a key.
	maxKey = 128
	// maxJudged bounds the values that may be let through. Judging one long stretch again for each key in it would take quadratic time.
	maxJudged = 1024

	// valueEnd ends a value that has no quotes. In a URL's query and a connection string, so does the next field.
	valueEnd = " \t\r\n\"'"
	lineEnd  = "\r\n"
)

// assignments finds the values that a text gives to the keys which name a credential.
func assignments(s, lower string) []span {
	var found []span
	for _, hint := range keyHints {
		done := 0
		for at := range occurrences(lower, hint) {
			if at < done {
				continue
			}
			key := span{at, at}
			for key.start > 0 && at-key.start < maxKey && isKeyByte(s[key.start-1]) {
				key.start--
			}
			for key.end < len(s) && isKeyByte(s[key.end]) {
				key.end++
			}
			if done = key.end; key.end-at > maxKey {
				continue
			}
			name := strings.TrimRight(s[key.start:key.end], ".")
			if len(name) < key.end-key.start || kindOf(name) == ordinaryKey {
				continue
			}
			value, ok := assigned(s, key)
			if ok && holdsSecret(name, s[value.start:value.end]) || value.end-value.start > maxJudged {
				found, done = append(found, value), max(done, value.end)
			}
		}
	}
	return found
}

// assigned returns the value that follows a key, and whether the text gives it to that key.
func assigned(s string, key span) (span, bool) {
	if value, ok := listed(s, key); ok {
		return value, true
	}
	name := lowerASCII(s[key.start:key.end])
	at := key.end + len(quoteAt(s, key.end))
	quotedKey := at > key.end
	if strings.HasPrefix(s[at:], "]") && strings.HasPrefix(s[skipBlanks(s, at+1):], "=") {
		at++
	}
	at = skipBlanks(s, at)
	var separator string
	for _, candidate := range []string{"=>", "->", ":=", "==", "::", "=", ":", "%3D", "%3d"} {
		if strings.HasPrefix(s[at:], candidate) {
			separator = candidate
			break
		}
	}
	flag := separator == "" && !quotedKey && at > key.end && name[0] == '-'
	switch {
	case separator == "==" || separator == "::" || separator == "->" && at == key.end:
		return span{}, false
	case separator == "" && !flag:
		return unseparated(s, key)
	}
	after := at + len(separator)
	start := skipBlanks(s, after)
	if wrapped := wrapper.FindString(s[start:min(len(s), start+maxKey)]); wrapped != "" {
		start += len(wrapped) - 1
	}
	switch {
	case start == len(s), flag && s[start] == '-', separator == "=" && at == key.end && s[after] == ' ':
		return span{}, false
	case separator == ":" && key.start > 0 && (s[key.start-1] == '/' || s[key.start-1] == ':'):
		// The end of a path, an image or an ARN.
		return span{}, false
	}
	if value, ok := quotedAt(s, start); ok {
		return value, true
	}
	afterField := key.start > 0 && strings.HasSuffix(strings.TrimRight(s[max(0, key.start-2):key.start], " "), ";")
	switch {
	case s[start] == '{' && afterField:
		// ODBC's quotes.
		return span{start + 1, until(s, start, "}\n")}, true
	case strings.HasPrefix(s[start:], Mask) && quotedKey, s[start] == '{', s[start] == '[' && !strings.HasPrefix(s[start:], Mask):
		return span{}, false
	case quotedKey && separator == ":":
		// Kubernetes quotes names and goes on after a colon, as in: volume "token" : secret not found.
		end := until(s, start, valueEnd+",}]")
		return span{start, end}, !wordy(s[start:end])
	case separator == "=" && hasAnySuffix(s[:key.start], "export '", "env '", "-e '"):
		// A shell's trace quotes the name together with the value.
		return span{start, until(s, start, lineEnd+"'")}, true
	case afterField && separator == "=":
		// The values of a connection string may hold spaces.
		if end := until(s[:min(len(s), start+maxKey)], start, ";=\"'"+lineEnd); end < len(s) && s[end] == ';' && strings.Contains(s[start:end], " ") {
			return span{start, end}, true
		}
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

// wrapper matches what languages print before a string, up to its first quote or bracket: b', Some(", string(7) ", <<", [".
var wrapper = regexp.MustCompile(`^(?:\s*string\(\d+\) |\(string\) \(len=\d+\) |(?:Some|Secret\w*|String|Optional)\(|[buN$]|""|''|~c|<<|(?:\[\]string\{|\[) ?)["']`)

func quotedAt(s string, at int) (span, bool) {
	quote := quoteAt(s, at)
	if quote == "" {
		return span{}, false
	}
	return span{at + len(quote), closingQuote(s, at+len(quote), quote)}, true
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
	before := s[max(0, key.start-maxKey):key.start]
	indent := len(before) - (strings.LastIndexByte(before, '\n') + 1)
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
		if at > start && at+1 < len(s) && s[at] == '\'' && isAlphanumeric(s[at+1]) {
			continue
		}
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
	return slices.Contains([]string{"bearer", "basic", "token", "digest", "negotiate", "apikey", "bot", "geniekey", "aws4-hmac-sha256"}, lowerASCII(word))
}
