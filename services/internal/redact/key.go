package redact

import (
	"slices"
	"strings"
)

// keyHints are the parts, in lower case, of which the name of a credential has at least one.
var keyHints = []string{"pass", "pw", "secret", "token", "key", "cred", "auth", "cookie", "sig", "salt"}

// secretEndings end the keys that name a credential, whatever comes before.
var secretEndings = []string{
	"password", "passwd", "passphrase", "passcode", "pwd", "secret", "token", "credential", "credentials", "authorization", "cookie",
	"secret_key_base", "requirepass", "masterauth", "storepass", "keypass", "dbpass", "sshpass", "bindpw", "rootpw", "dbpw",
}

// keyKinds are the words that make a "key" a credential.
var keyKinds = []string{
	"api", "access", "secret", "private", "account", "client", "auth", "signing", "encryption", "master", "license", "routing", "app",
	"jwt", "hmac", "aes", "shared", "subscription",
}

// qualifiers may follow the word for a credential, as in DB_PASSWORD_B64 or password_confirmation.
var qualifiers = []string{"b64", "base64", "value", "hash", "confirm", "confirmation", "plain", "raw", "old", "new", "prod", "string"}

// describingEndings end the keys that say something of a credential, and do not hold it.
var describingEndings = []string{
	"file", "path", "dir", "name", "ref", "url", "uri", "endpoint", "host", "port", "type", "mode", "method", "provider", "header",
	"enabled", "ttl", "version", "user", "id", "arn", "algorithm", "store", "space",
}

// keyKind is what a key says of its value.
type keyKind int

const (
	ordinaryKey keyKind = iota
	// A doubtfulKey, such as "auth" or "STRIPE_KEY", holds a credential if the value looks like one.
	doubtfulKey
	secretKey
)

func kindOf(key string) keyKind {
	lower := lowerASCII(key)
	if !containsAny(lower, keyHints...) {
		return ordinaryKey
	}
	for _, qualifier := range qualifiers {
		if stem, ok := strings.CutSuffix(lower, qualifier); ok {
			lower = stem
			break
		}
	}
	lower = strings.TrimRight(lower, "_-.0123456789")
	endsInWord := func(word string) bool {
		at := len(lower) - len(word)
		return strings.HasSuffix(lower, word) && (at == 0 || !isAlphanumeric(key[at-1]) || isUpper(key[at]) && isLower(key[at-1]))
	}
	stem := strings.TrimRight(strings.TrimSuffix(lower, "key"), "_-.")
	switch {
	case hasAnySuffix(lower, secretEndings...), endsInWord("pass") && !hasAnySuffix(lower, "proxy_pass", "cgi_pass", "wsgi_pass"), endsInWord("pw"),
		strings.HasSuffix(lower, "key") && hasAnySuffix(stem, keyKinds...),
		// Only as in signed URLs: other signatures are those of methods.
		slices.Contains([]string{"sig", "x-amz-signature", "x-goog-signature"}, lower):
		return secretKey
	case hasAnySuffix(lower, "secret_id", "secretid"), lower != "key" && endsInWord("key"), endsInWord("auth"), endsInWord("salt"), endsInWord("creds"),
		containsAny(lower, "password", "passwd", "secret_", "token_", "_key_") && !hasAnySuffix(lower, describingEndings...):
		return doubtfulKey
	}
	return ordinaryKey
}

// holdsSecret reports whether the value of a key is a credential.
func holdsSecret(key, value string) bool {
	switch kindOf(key) {
	case secretKey:
		directory := (strings.EqualFold(key, "pwd") || strings.EqualFold(key, "oldpwd")) && strings.HasPrefix(value, "/")
		return !directory && !isEmptyValue(value)
	case doubtfulKey:
		return passwordLike(value)
	default:
		return false
	}
}

func isEmptyValue(value string) bool {
	return slices.ContainsFunc([]string{"", "true", "false", "null", "nil", "<nil>", "none", "yes", "no", "undefined", "%s", "?"},
		func(empty string) bool { return strings.EqualFold(value, empty) })
}
