package redact

import "strings"

// maxCall bounds the look at one call's arguments, and maxName the look back at its name.
const (
	maxCall = 2048
	maxName = 96
)

// calls finds passwords among the arguments of a call, as stack frames and quoted source lines show them.
func calls(s, lower string) []span {
	var found []span
	done := 0
	for open := range occurrences(s, "(") {
		if open < done {
			continue
		}
		start := open
		for start > 0 && open-start < maxName && (isKeyByte(s[start-1]) || s[start-1] == '=') {
			start--
		}
		name := strings.TrimSuffix(lower[start:open], "=")
		name = name[strings.LastIndexAny(name, ".=")+1:]
		frame := isPHPFrame(s[max(0, start-maxName):start])
		signsIn := containsAny(name, "auth", "login", "passw", "credential", "simple_bind", "ldap_bind", "signin") && !hasAnyPrefix(name, "get", "read", "load", "fetch", "require")
		connects := containsAny(name, "connect", "construct", "mysqli", "pdo", "datasource")
		if !frame && !signsIn && !connects {
			continue
		}
		var texts []span
		texts, done = stringArguments(s[:min(len(s), open+maxCall)], open+1)
		// A constructor that is given no address is likely to start with the user and the password.
		userFirst := frame && name == "__construct" && !strings.HasSuffix(lower[:start], "mysqli->") && len(texts) > 2 && !isAddress(s[texts[0].start:texts[0].end])
		for i, text := range texts {
			value := s[text.start:text.end]
			// The usual orders are (user, password) and (address, user, password, database).
			expected := signsIn && i == len(texts)-1 && (i > 0 || !wordy(value) || strings.Contains(name, "pass")) || connects && i == 2 || userFirst && i == 1
			suspect := (frame || signsIn || i > 0) && (!connects || i > 0) && passwordLike(value)
			if value != "" && (expected && !isAddress(value) || suspect) {
				found = append(found, text)
			}
		}
	}
	return found
}

// isPHPFrame reports whether the text before a function's name is as in "#0 /app/Db.php(22): PDO->".
func isPHPFrame(before string) bool {
	i := strings.LastIndex(before, ": ")
	return i >= 0 && !strings.ContainsAny(before[i+2:], " \n") &&
		(strings.HasSuffix(before[:i], "[internal function]") || strings.HasSuffix(strings.TrimRight(before[:i], "0123456789)"), ".php("))
}

// stringArguments returns the arguments that are strings and have no name, and where the call ends.
func stringArguments(s string, at int) (texts []span, end int) {
	for depth, fresh := 0, true; at < len(s) && s[at] != '\n' && depth >= 0; at++ {
		switch c := s[at]; {
		case c == '\'' || c == '"':
			text := span{at + 1, argumentEnd(s, at+1, c)}
			if at = text.end; fresh && depth == 0 {
				texts = append(texts, text)
			}
			fresh = false
			if at < len(s) && s[at] == '\n' {
				return texts, at
			}
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c != ' ':
			fresh = c == ','
		}
	}
	return texts, at
}

// argumentEnd passes over quotes that no comma or bracket follows, since PHP does not escape them.
func argumentEnd(s string, at int, quote byte) int {
	for ; at < len(s) && s[at] != '\n'; at++ {
		if s[at] == quote && (at+1 == len(s) || strings.ContainsAny(s[at+1:at+2], ",)]}: ")) {
			break
		}
	}
	return at
}
