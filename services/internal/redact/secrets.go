package redact

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Secrets is a set of known credentials. It is one string, so that the pods of a template share it.
type Secrets string

const (
	separator = "\x00"
	// maxSecrets bounds the work on each text.
	maxSecrets = 512
	// A credential shorter than minSecret would be found all over any text. One shorter than minEmbedded counts only as a whole word.
	minSecret   = 3
	minEmbedded = 8
	// shortestToken is the least that any of tokenShapes matches without a space or a colon.
	shortestToken = 14
)

// commonWords are in so many errors that masking them would spoil those, and so give the password away.
var commonWords = strings.Fields(`password pass secret token key admin root user guest test default error failed login local localhost
	app dev api postgres postgresql mysql mariadb redis mongo mongodb rabbitmq elastic off enabled disabled required`)

// NewSecrets keeps the first 512 different values that can be masked without spoiling a text.
func NewSecrets(values []string) Secrets {
	var kept []string
	seen := map[string]bool{}
	for _, value := range values {
		value = strings.TrimSpace(value)
		if len(kept) < maxSecrets && len(value) >= minSecret && !seen[value] && !strings.Contains(value, separator) &&
			!strings.HasPrefix(value, Mask[:len(Mask)-1]) && !isEmptyValue(value) && !slices.Contains(commonWords, value) {
			kept, seen[value] = append(kept, value), true
		}
	}
	return Secrets(strings.Join(kept, separator))
}

// Join returns the union of the sets.
func Join(sets ...Secrets) Secrets {
	if len(sets) == 1 {
		return sets[0]
	}
	var values []string
	for _, set := range sets {
		values = append(values, strings.Split(string(set), separator)...)
	}
	return NewSecrets(values)
}

// String keeps the credentials out of a log line that prints the set by mistake.
func (Secrets) String() string { return Mask }

// Knowing returns a Redactor that also masks these credentials: as they are, quoted, URL-encoded and in base64.
func (r *Redactor) Knowing(secrets Secrets) *Redactor {
	if secrets == "" {
		return r
	}
	if r == nil {
		r = New()
	}
	known := slices.Clone(r.known)
	for value := range strings.SplitSeq(string(secrets), separator) {
		quoted := strconv.Quote(value)
		known = append(known, value, quoted[1:len(quoted)-1], strings.ReplaceAll(value, "'", `'\''`), url.QueryEscape(value), url.PathEscape(value))
		if plain, err := url.PathUnescape(value); err == nil && len(plain) >= minSecret {
			known = append(known, plain)
		}
		if len(value) >= minEmbedded {
			known = append(known, base64.StdEncoding.EncodeToString([]byte(value)))
		}
	}
	slices.Sort(known)
	return &Redactor{patterns: r.patterns, known: slices.Compact(known)}
}

// places finds each of the values in s.
func places(s string, values []string) []span {
	var found []span
	for _, value := range values {
		for at := range occurrences(s, value) {
			end := at + len(value)
			if len(value) >= minEmbedded || (at == 0 || !isAlphanumeric(s[at-1])) && (end == len(s) || !isAlphanumeric(s[end])) {
				found = append(found, span{at, end})
			}
		}
		// PHP cuts the arguments in a stack frame to this length.
		const cutAt = 15
		if len(value) > cutAt {
			for at := range occurrences(s, value[:cutAt]+"...") {
				found = append(found, span{at, at + cutAt})
			}
		}
	}
	return found
}

// Credentials returns those in the value of a variable, a flag or a header: the whole value if its name or its looks
// say so, and the passwords of any URL, command or settings in it.
func Credentials(name, value string) []string {
	var found []string
	// Most values are one short word, in which there is nothing to search for.
	if len(value) >= shortestToken || strings.ContainsAny(value, " =:(<%") {
		for _, secret := range builtIn(value) {
			found = append(found, value[secret.start:secret.end])
		}
	}
	describes := kindOf(name) == ordinaryKey && hasAnySuffix(lowerASCII(name), "host", "hostname", "name", "namespace", "addr", "address", "bucket", "version", "image")
	if holdsSecret(name, value) || random(value) && !describes {
		found = append(found, value)
	}
	if strings.Contains(value, "://") {
		found = append(found, URLCredentials(value)...)
	}
	for _, secret := range found {
		// A log may hold only some lines of a key.
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); line != secret && random(line) {
				found = append(found, line)
			}
		}
	}
	return found
}

// URLCredentials returns the parts of a URL's path and query that look generated, as in a webhook's address.
func URLCredentials(address string) []string {
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest[until(rest, 0, "/?"):]
	}
	return slices.DeleteFunc(strings.FieldsFunc(address, func(r rune) bool { return strings.ContainsRune("/?&=#\"' \n", r) }),
		func(part string) bool { return !random(part) })
}
