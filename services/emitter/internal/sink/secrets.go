package sink

import (
	"cmp"
	"encoding/base64"
	"html"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	// A shorter value, such as the 1 of a version header, guards nothing, and hiding it would garble "HTTP 401".
	minSecret = 4
	// A part of a secret that is shorter is more likely a word of the error, such as "api" or "true".
	minSecretPart  = 6
	maxReasonBytes = 400
)

// secrets holds what an error must not show: each secret, and the parts and encodings of it that a server may echo.
// It is filled while a sender is built, and only read afterwards.
type secrets struct{ hidden []string }

func (s *secrets) add(value string) {
	if len(value) < minSecret {
		return
	}
	s.hidden = append(s.hidden, value, url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value))
	for _, part := range strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(` /?&=:@#"\`, r) }) {
		if len(part) >= minSecretPart && net.ParseIP(part) == nil {
			s.hidden = append(s.hidden, part)
		}
	}
	// Longest first, so that hiding a part does not leave the rest of the whole.
	slices.SortFunc(s.hidden, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	s.hidden = slices.Compact(s.hidden)
}

func (s *secrets) addURL(u *url.URL) {
	if len(u.Path) > 1 {
		s.add(u.Path)
	}
	s.add(u.RawQuery)
	if query, err := url.QueryUnescape(u.RawQuery); err == nil {
		s.add(query)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		s.add(password)
		s.add(base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password)))
	}
}

// publicError returns an error that is safe to log and store. It wraps nothing, as the cause may hold a secret.
func (s *secrets) publicError(err error) *Error {
	public := *failureOf(err)
	public.Reason = s.hide(err.Error())
	return &public
}

// hide makes one short line of a reason, without the secrets.
func (s *secrets) hide(reason string) string {
	pairs := make([]string, 0, 2*len(s.hidden))
	for _, hidden := range s.hidden {
		pairs = append(pairs, hidden, "[secret]")
	}
	return text.Cut(text.Line(strings.NewReplacer(pairs...).Replace(reason)), maxReasonBytes)
}
