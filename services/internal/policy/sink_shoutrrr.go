package policy

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// ShoutrrrServices are the schemes that the url of a shoutrrr sink may have. They are listed here, so that the programs
// which only read the policy need not link the library.
var ShoutrrrServices = []string{
	"bark", "generic", "gotify", "ifttt", "join", "lark", "matrix", "notifiarr", "ntfy", "pushbullet", "pushover", "rocketchat",
	"signal", "wecom", "zulip",
}

// ParseShoutrrrURL also returns the URL's service. Its error does not repeat the URL, which is a secret.
func ParseShoutrrrURL(raw string) (service string, u *url.URL, err error) {
	if u, err = url.Parse(raw); err != nil || u.Scheme == "" || u.Opaque != "" {
		return "", nil, errors.New("want a shoutrrr URL such as ntfy://ntfy.sh/TOPIC; write special characters in it as %XX")
	}
	service, transport, custom := strings.Cut(u.Scheme, "+")
	own := SinkType(service)
	if alias, ok := map[string]SinkType{"smtp": SinkEmail, "hangouts": SinkGoogleChat}[service]; ok {
		own = alias
	}
	// Through the library these could not end an alert, or keep a log from mentioning people.
	if _, native := sinkKeys[own]; native && own != SinkShoutrrr {
		return "", nil, fmt.Errorf("this service has a type of its own; use type: %s", own)
	}
	switch {
	case !slices.Contains(ShoutrrrServices, service):
		return "", nil, fmt.Errorf("its scheme is not one of %s%s", strings.Join(ShoutrrrServices, ", "), nearest(service, ShoutrrrServices))
	case custom && (service != "generic" || transport != "http" && transport != "https"):
		return "", nil, errors.New("the only schemes with a + are generic+http and generic+https")
	case u.Host == "":
		return "", nil, fmt.Errorf("it has nothing after %s://", u.Scheme)
	}
	return service, u, nil
}

func (s *Sink) checkShoutrrr() error {
	if raw, ok := s.URL.literal(); ok {
		if _, _, err := ParseShoutrrrURL(raw); err != nil {
			return errAt("url", "%w", err)
		}
	}
	return nil
}
