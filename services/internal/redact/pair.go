package redact

import (
	"regexp"
	"strings"
)

var (
	// valueField matches from a name to its value, where each has a field of its own: in JSON, YAML, XML and Go's structs.
	valueField = regexp.MustCompile(`^\\?["']?,?\s*\\?["']?[Vv]alue\\?["']?\s*[:=] *`)
	// nextItem matches from one string of a list to the next.
	nextItem = regexp.MustCompile(`^(?:\\?["']|"?>>)?,\s*(?:<<|b)?\\?["']`)
	element  = regexp.MustCompile(`^["']?>(?:<value>)?(?:<!\[CDATA\[)?(?P<secret>[^<\n]+?)(?:\]\]>)?</`)
)

// listed returns the value of a key that is itself a value, a tag or an item of a list.
func listed(s string, key span) (span, bool) {
	if key.end == len(s) || !strings.ContainsAny(s[key.end:key.end+1], "\"'\\,>\r\n ") {
		return span{}, false
	}
	after, before := s[key.end:min(len(s), key.end+maxJudged)], strings.TrimRight(s[max(0, key.start-maxName):key.start], `"'\<b`)
	if field := valueField.FindString(after); field != "" && hasAnySuffix(strings.TrimRight(lowerASCII(before), `"'\:= `), "name", "key") {
		start := key.end + len(field)
		if value, ok := quotedAt(s, start); ok {
			return value, true
		}
		return span{start, until(s, start, lineEnd+",}")}, true
	}
	if m := element.FindStringSubmatchIndex(after); m != nil && key.start > 0 && strings.ContainsAny(s[key.start-1:key.start], `<"':`) {
		return span{key.end + m[2], key.end + m[3]}, true
	}
	// A flag in a list of arguments, or the first of a tuple.
	flag := s[key.start] == '-'
	if item := nextItem.FindString(after); item != "" && (flag || hasAnySuffix(before, "(", "{", "{:")) {
		start := key.end + len(item) - 1
		if s[start-1] == '\\' {
			start--
		}
		value, _ := quotedAt(s, start)
		return value, !flag || !strings.HasPrefix(s[value.start:], "--")
	}
	if flag && strings.HasPrefix(after, ", ") && !strings.HasPrefix(after, ", -") {
		value := span{key.end + len(", "), until(s, key.end+len(", "), valueEnd+",]")}
		return value, value.end < len(s) && (s[value.end] == ',' || s[value.end] == ']') && !strings.HasPrefix(s[value.start:], Mask)
	}
	return span{}, false
}

// gap matches what stands between a key and its value in a table or a sentence.
var gap = regexp.MustCompile(`^[ \t]+(?:[|│]\s*|\.{3,} |(?:is|was|is set to|set to):? )?`)

// unseparated returns the value after a key and a space, as in SQL, in redis.conf, in a table and in a sentence.
func unseparated(s string, key span) (span, bool) {
	between := gap.FindString(s[key.end:min(len(s), key.end+maxKey)])
	if between == "" {
		return span{}, false
	}
	start, name := key.end+len(between), lowerASCII(s[key.start:key.end])
	password := containsAny(name, "pass", "pw", "masterauth")
	if value, ok := quotedAt(s, start); ok {
		// Kubernetes quotes the names of Secrets and their keys in this way.
		return value, password || strings.Contains(name, "token") && random(s[value.start:value.end]) ||
			!strings.HasSuffix(name, "secret") && !strings.HasSuffix(name, "key") && passwordLike(s[value.start:value.end])
	}
	value := span{start, bareEnd(s, start)}
	value.end = start + len(strings.TrimRight(s[start:value.end], ".:"))
	word := s[value.start:value.end]
	switch {
	case strings.ContainsAny(word, "=(") || strings.HasPrefix(word, "["):
		return value, false
	case name == "requirepass" || name == "masterauth" || name == "rootpw" || name == "bindpw":
		return value, value.end == len(s) || strings.ContainsAny(s[value.end:value.end+1], lineEnd+`'"`) || passwordLike(word)
	case password || strings.ContainsAny(between, "|│") || strings.Contains(name, "_") && len(between) > 1:
		return value, passwordLike(word)
	}
	// The name of a Secret may have a hash in it, but no capital.
	return value, random(word) && (word != lowerASCII(word) || !strings.HasSuffix(name, "secret"))
}
