package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/mail"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	maxSinks       = 256
	maxLinks       = 5
	minRemindEvery = time.Second
	maxSinkTimeout = time.Minute

	defaultGroupWait = time.Minute
	maxGroupWait     = 10 * time.Minute
)

var (
	// A sink's name is a token of subjects, keys and consumer names.
	sinkName       = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_-]{0,62}$`)
	alertLabelName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)
	// heloName is a host name, or an address in brackets.
	heloName = regexp.MustCompile(`^([a-zA-Z0-9][a-zA-Z0-9.-]{0,252}|\[(IPv6:)?[0-9a-fA-F.:]{2,45}\])$`)
)

// The mechanisms that send the password itself, and those that only prove that we know it.
var (
	clearMailAuths     = []MailAuth{"plain", "login"}
	challengeMailAuths = []MailAuth{"cram-md5", "scram-sha-1", "scram-sha-256", "ntlm"}
)

// sinkKeys lists, by type, the keys that it needs and those that it may have besides everySinkKey.
var sinkKeys = map[SinkType]struct{ required, optional string }{
	SinkAlertmanager: {"", "url urls headers labels group" + httpSinkKeys},
	SinkDiscord:      {"url", httpSinkKeys + groupKeys},
	SinkEmail:        {"host from to", "port tls username password auth helo caFile timeout" + groupKeys},
	SinkGoogleChat:   {"url", httpSinkKeys + groupKeys},
	SinkJSM:          {"apiKey", "url" + httpSinkKeys + groupKeys},
	SinkMattermost:   {"url", "channel channelFrom" + httpSinkKeys + groupKeys},
	SinkOpsgenie:     {"apiKey", "url" + httpSinkKeys + groupKeys},
	SinkPagerDuty:    {"routingKey", "url" + httpSinkKeys + groupKeys},
	SinkShoutrrr:     {"url", "timeout" + groupKeys},
	SinkSlack:        {"", "url token appToken channel channelFrom" + httpSinkKeys + groupKeys},
	SinkStdout:       {},
	SinkTeams:        {"url", httpSinkKeys + groupKeys},
	SinkTelegram:     {"token channel", "url channelFrom topic" + httpSinkKeys + groupKeys},
	SinkWebhook:      {"url", "secret headers body" + httpSinkKeys},
}

const (
	everySinkKey = "name type match exclude events for remindEvery rate logs template links"
	httpSinkKeys = " proxy caFile timeout"
	groupKeys    = " group groupWait"
)

// checkSinks covers what no sink can tell alone.
func checkSinks(sinks []Sink) error {
	if len(sinks) > maxSinks {
		return errAt("sinks", "there may be %d sinks at most", maxSinks)
	}
	for i := range sinks {
		if slices.ContainsFunc(sinks[:i], func(other Sink) bool { return other.Name == sinks[i].Name }) {
			return errAt(indexed("sinks", i)+".name", "another sink is named %q", sinks[i].Name)
		}
	}
	return nil
}

func (s *Sink) check() error {
	return cmp.Or(s.checkKeys(), s.checkRouting(), s.checkTemplates(), s.checkConnection(), s.checkByType())
}

func (s *Sink) checkKeys() error {
	if !sinkName.MatchString(s.Name) {
		return errAt("name", "want 1 to 63 letters, digits, - or _, not %q", s.Name)
	}
	keys, known := sinkKeys[s.Type]
	if !known {
		var types []string
		for _, name := range slices.Sorted(maps.Keys(sinkKeys)) {
			types = append(types, string(name))
		}
		return errAt("type", "%q is not one of %s%s", s.Type, strings.Join(types, ", "), nearest(string(s.Type), types))
	}
	required := strings.Fields(keys.required)
	own := append(strings.Fields(keys.optional), required...)
	for field, value := range reflect.ValueOf(*s).Fields() {
		key := field.Tag.Get("yaml")
		unset := value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0
		switch {
		case unset && slices.Contains(required, key):
			return errAt(key, "type %s needs %s", s.Type, key)
		case !unset && !slices.Contains(own, key) && !slices.Contains(strings.Fields(everySinkKey), key):
			slices.Sort(own)
			return errAt(key, "type %s takes no %s; its own keys are %v", s.Type, key, own)
		}
	}
	return nil
}

func (s *Sink) checkRouting() error {
	if err := s.Match.Validate(); err != nil {
		return errAt("match", "%w", err)
	}
	if s.Exclude != nil {
		if err := s.Exclude.Validate(); err != nil {
			return errAt("exclude", "%w", err)
		}
		if s.Exclude.IsZero() {
			return errAt("exclude", "is empty, which would exclude everything")
		}
	}
	for i, class := range s.Events {
		if class != CrashEvents && class != IncidentEvents {
			return errAt(fmt.Sprintf("events.%d", i), "want crash or incident, not %q", class)
		}
	}
	switch {
	case s.Wants(CrashEvents) && slices.Contains([]SinkType{SinkAlertmanager, SinkJSM, SinkOpsgenie, SinkPagerDuty}, s.Type):
		return errAt("events", "type %s takes only incidents: nothing would resolve a crash", s.Type)
	case s.For < 0:
		return errAt("for", "must not be negative")
	case s.LogWait() < 0 || s.LogWait() > maxGroupWait:
		return errAt("groupWait", "must be between 0s and %s", maxGroupWait)
	case s.GroupWait != nil && !s.Groups():
		return errAt("groupWait", "has no effect, as this sink groups no incidents")
	case s.RemindEvery != 0 && s.RemindEvery < minRemindEvery:
		return errAt("remindEvery", "must be at least %s", minRemindEvery)
	}
	return nil
}

func (s *Sink) checkTemplates() error {
	if len(s.Links) > maxLinks {
		return errAt("links", "there may be %d links at most", maxLinks)
	}
	templates := map[string]Template{"template.title": s.Template.Title, "template.text": s.Template.Text, "body": s.Body}
	for i, link := range s.Links {
		if link.Name == "" || link.URL == "" {
			return errAt(fmt.Sprintf("links.%d", i), "a link needs name and url")
		}
		templates[fmt.Sprintf("links.%d.url", i)] = link.URL
	}
	for name, label := range s.Labels {
		templates["labels."+name] = label
	}
	for _, key := range slices.Sorted(maps.Keys(templates)) {
		if err := templates[key].check(); err != nil {
			return errAt(key, "%w", err)
		}
	}
	return nil
}

func (s *Sink) checkConnection() error {
	urls := map[string]Secret{"url": s.URL}
	for i, u := range s.URLs {
		urls[fmt.Sprintf("urls.%d", i)] = u
	}
	for _, key := range slices.Sorted(maps.Keys(urls)) {
		if raw, ok := urls[key].literal(); ok && s.Type != SinkShoutrrr {
			if _, err := ParseSinkURL(raw); err != nil {
				return errAt(key, "%w", err)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		if !httpguts.ValidHeaderFieldName(name) {
			return errAt("headers", "%q is not a header name", name)
		}
	}
	if s.Timeout < 0 || s.Timeout > maxSinkTimeout {
		return errAt("timeout", "must be between 0s and %s", maxSinkTimeout)
	}
	return nil
}

// ParseSinkURL parses an http or https URL. Its error does not repeat the URL, which may be a secret.
func ParseSinkURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("want a URL that starts with http:// or https://")
	}
	return u, nil
}

func (s *Sink) checkByType() error {
	switch s.Type {
	case SinkSlack:
		return s.checkSlack()
	case SinkAlertmanager:
		return s.checkAlertmanager()
	case SinkShoutrrr:
		return s.checkShoutrrr()
	case SinkEmail:
		return s.checkEmail()
	case SinkWebhook:
		if s.Body == "" && s.Template != (MessageTemplate{}) {
			return errAt("template", "a webhook posts the CloudEvent; to change that, set body")
		}
	}
	return nil
}

func (s *Sink) checkSlack() error {
	switch {
	case s.URL.IsZero() && s.Token.IsZero():
		return errAt("url", "type slack needs the url of an incoming webhook, or a bot token")
	case !s.Token.IsZero() && s.Channel == "":
		return errAt("channel", `a bot token needs a channel; quote one that starts with #, as in "#ops"`)
	case s.Token.IsZero() && !s.AppToken.IsZero():
		return errAt("appToken", "buttons need a bot token too, as a webhook cannot tell which message is whose")
	case s.Token.IsZero() && s.ChannelFrom != "":
		return errAt("channelFrom", "an incoming webhook has one fixed channel; use a bot token")
	}
	return nil
}

func (s *Sink) checkAlertmanager() error {
	if s.URL.IsZero() == (len(s.URLs) == 0) {
		return errAt("url", "type alertmanager needs either url or urls")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		if !alertLabelName.MatchString(name) {
			return errAt("labels", "%q is not a Prometheus label name", name)
		}
	}
	return nil
}

func (s *Sink) checkEmail() error {
	if _, err := mail.ParseAddress(s.From); err != nil {
		return errAt("from", "%q is not a mail address", s.From)
	}
	for i, to := range s.To {
		if _, err := mail.ParseAddress(to); err != nil {
			return errAt(fmt.Sprintf("to.%d", i), "%q is not a mail address", to)
		}
	}
	switch {
	case strings.Count(s.Host, ":") == 1 || strings.ContainsAny(s.Host, "/ "):
		return errAt("host", "want a host name alone; the port has its own key")
	case s.Port < 0 || s.Port > 65535:
		return errAt("port", "must be between 1 and 65535")
	case !slices.Contains([]MailTLS{"", MailStartTLS, MailImplicitTLS, MailNoTLS}, s.TLS):
		return errAt("tls", "want starttls, implicit or none, not %q", s.TLS)
	case s.Username.IsZero() != s.Password.IsZero():
		return errAt("username", "username and password go together")
	case s.Helo != "" && !heloName.MatchString(s.Helo):
		return errAt("helo", "want a host name such as crashfeed.example.com, not %q", s.Helo)
	}
	return s.checkMailAuth()
}

func (s *Sink) checkMailAuth() error {
	known := slices.Concat(clearMailAuths, challengeMailAuths)
	switch {
	case s.Auth == "":
	case !slices.Contains(known, s.Auth):
		return errAt("auth", "want one of %v, not %q", known, s.Auth)
	case s.Username.IsZero():
		return errAt("auth", "needs username and password")
	case s.TLS == MailNoTLS && slices.Contains(clearMailAuths, s.Auth):
		return errAt("auth", "%s would send the password in the clear; use tls, or one of %v", s.Auth, challengeMailAuths)
	}
	return nil
}
