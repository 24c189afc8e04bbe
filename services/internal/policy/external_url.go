package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxExternalURL leaves room for the news in the smallest message, which is Pushover's.
const maxExternalURL = 200

// plainURL holds nothing that any service's markup would have to escape.
var plainURL = regexp.MustCompile(`^[a-zA-Z0-9._~:/%\[\]-]+$`)

// ExternalURL is where people open the web page. It has no slash at its end, and is empty if the policy names none.
type ExternalURL string

// UnmarshalText reads an http or https URL, which may have a path.
func (e *ExternalURL) UnmarshalText(b []byte) error {
	raw := string(b)
	if raw == "" {
		*e = ""
		return nil
	}
	u, err := ParseSinkURL(raw)
	switch {
	case strings.Contains(raw, "${"):
		return errors.New("is no secret, so it takes no ${VAR}; write the URL itself")
	case err != nil:
		return err
	case u.User != nil:
		return errors.New("must hold no user or password, as every message shows it")
	case strings.ContainsAny(raw, "?#"):
		return errors.New("must end before any ? or #, as in https://crashfeed.example.com")
	case len(raw) > maxExternalURL:
		return fmt.Errorf("may be %d bytes at most", maxExternalURL)
	case !plainURL.MatchString(raw):
		return errors.New("may hold only ASCII letters, digits and . _ ~ - : /; write any other character of a path as %XX")
	}
	*e = ExternalURL(strings.TrimRight(raw, "/"))
	return nil
}
