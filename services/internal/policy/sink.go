package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SinkType names the service that a sink talks to.
type SinkType string

// The sink types.
const (
	SinkAlertmanager SinkType = "alertmanager"
	SinkDiscord      SinkType = "discord"
	SinkEmail        SinkType = "email"
	SinkGoogleChat   SinkType = "googlechat"
	SinkJSM          SinkType = "jsm"
	SinkMattermost   SinkType = "mattermost"
	SinkOpsgenie     SinkType = "opsgenie"
	SinkPagerDuty    SinkType = "pagerduty"
	SinkShoutrrr     SinkType = "shoutrrr"
	SinkSlack        SinkType = "slack"
	SinkStdout       SinkType = "stdout"
	SinkTeams        SinkType = "teams"
	SinkTelegram     SinkType = "telegram"
	SinkWebhook      SinkType = "webhook"
)

// EventClass is what a sink's events key lists.
type EventClass string

// The event classes.
const (
	CrashEvents    EventClass = "crash"
	IncidentEvents EventClass = "incident"
)

// MailTLS says how a connection to a mail server is encrypted.
type MailTLS string

// The ways to encrypt mail. The zero value is MailImplicitTLS on port 465 and MailStartTLS elsewhere.
const (
	MailStartTLS    MailTLS = "starttls"
	MailImplicitTLS MailTLS = "implicit"
	MailNoTLS       MailTLS = "none"
)

// MailAuth names an SMTP authentication mechanism, in lower case. Empty picks one of those that the server offers.
type MailAuth string

// Sink is one destination for notifications. It holds only plain values, so reflect.DeepEqual tells whether a
// reload changed it.
type Sink struct {
	// Name keys what the sink was told, so a renamed sink is a new one.
	Name string   `yaml:"name"`
	Type SinkType `yaml:"type"`

	Match Match `yaml:"match"`
	// Exclude is nil when nothing is excluded.
	Exclude *Match `yaml:"exclude"`
	// Events is empty for incidents only.
	Events []EventClass `yaml:"events"`
	// ChannelFrom names the label or annotation that picks a channel. Channel is the fallback.
	Channel     string `yaml:"channel"`
	ChannelFrom string `yaml:"channelFrom"`
	// For holds a notice back, and drops it if the incident ends first.
	For time.Duration `yaml:"for"`
	// RemindEvery is zero for no reminders.
	RemindEvery time.Duration `yaml:"remindEvery"`
	// Group is nil for on: incidents with one root then share a page. GroupWait is nil for a minute.
	Group     *Switch        `yaml:"group"`
	GroupWait *time.Duration `yaml:"groupWait"`
	// Rate is nil for the type's own pace.
	Rate *Rate `yaml:"rate"`

	// Logs is nil for on.
	Logs     *Switch         `yaml:"logs"`
	Template MessageTemplate `yaml:"template"`
	Links    []Link          `yaml:"links"`
	// ExternalURL is the policy's.
	ExternalURL ExternalURL `yaml:"-"`

	// URL is the webhook, or the base URL of the service's API.
	URL  Secret   `yaml:"url"`
	URLs []Secret `yaml:"urls"`
	// Proxy overrides HTTPS_PROXY and its kin.
	Proxy Secret `yaml:"proxy"`
	// CAFile holds PEM certificates to trust besides the system's.
	CAFile string `yaml:"caFile"`
	// Timeout bounds the first attempt at a request. Zero is 15 seconds.
	Timeout time.Duration     `yaml:"timeout"`
	Headers map[string]Secret `yaml:"headers"`

	Token      Secret `yaml:"token"`
	RoutingKey Secret `yaml:"routingKey"`
	APIKey     Secret `yaml:"apiKey"`
	// AppToken lets a Slack bot's messages have buttons.
	AppToken Secret `yaml:"appToken"`
	// Secret signs a webhook's requests, and Body replaces the CloudEvent in them.
	Secret Secret   `yaml:"secret"`
	Body   Template `yaml:"body"`
	// Topic is a topic of the Telegram group that Channel names.
	Topic int `yaml:"topic"`
	// Labels are added to every Alertmanager alert, as they come out at its first send.
	Labels map[string]Template `yaml:"labels"`

	Host     string   `yaml:"host"`
	Port     int      `yaml:"port"`
	TLS      MailTLS  `yaml:"tls"`
	Username Secret   `yaml:"username"`
	Password Secret   `yaml:"password"`
	Auth     MailAuth `yaml:"auth"`
	// Helo is the name that crashfeed gives itself when it greets a mail server.
	Helo string   `yaml:"helo"`
	From string   `yaml:"from"`
	To   []string `yaml:"to"`
}

// Wants reports whether the sink takes events of that class.
func (s *Sink) Wants(class EventClass) bool {
	if len(s.Events) == 0 {
		return class == IncidentEvents
	}
	return slices.Contains(s.Events, class)
}

// HidesLogs reports whether what containers logged is kept from the sink.
func (s *Sink) HidesLogs() bool { return s.Logs != nil && !bool(*s.Logs) }

// Groups reports whether the sink is told which incidents have one root. A program gets each incident as it is.
func (s *Sink) Groups() bool {
	return s.Type != SinkWebhook && s.Type != SinkStdout && s.Wants(IncidentEvents) && (s.Group == nil || bool(*s.Group))
}

// LogWait is the longest that a new incident waits for its log while an outage is growing.
func (s *Sink) LogWait() time.Duration {
	if s.GroupWait == nil {
		return defaultGroupWait
	}
	return *s.GroupWait
}

// Files lists the files that the sink's secrets and certificates are read from, in a fixed order.
func (s *Sink) Files() []string {
	var files []string
	for _, secret := range s.secrets() {
		files = append(files, secret.files()...)
	}
	if s.CAFile != "" {
		files = append(files, s.CAFile)
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// HasSecretFile reports whether a secret comes from a file, and so may change while the sink runs.
func (s *Sink) HasSecretFile() bool {
	return slices.ContainsFunc(s.secrets(), func(secret Secret) bool { return len(secret.files()) > 0 })
}

func (s *Sink) secrets() []Secret {
	single := []Secret{s.URL, s.Proxy, s.Token, s.RoutingKey, s.APIKey, s.AppToken, s.Secret, s.Username, s.Password}
	return slices.AppendSeq(append(single, s.URLs...), maps.Values(s.Headers))
}

// Rate is a pace of Count messages in each Per. The zero value is unlimited.
type Rate struct {
	Count int
	Per   time.Duration
}

// Interval is the time between two messages: zero when unlimited.
func (r Rate) Interval() time.Duration {
	if r.Count == 0 {
		return 0
	}
	return r.Per / time.Duration(r.Count)
}

// UnmarshalText reads "20/m", "25/5m" or "unlimited".
func (r *Rate) UnmarshalText(b []byte) error {
	if string(b) == "unlimited" {
		*r = Rate{}
		return nil
	}
	count, per, _ := strings.Cut(string(b), "/")
	if per == "s" || per == "m" || per == "h" {
		per = "1" + per
	}
	n, countErr := strconv.Atoi(count)
	d, perErr := time.ParseDuration(per)
	if errors.Join(countErr, perErr) != nil || n <= 0 || d <= 0 {
		return fmt.Errorf("want a rate such as 20/m, 25/5m or unlimited, not %q", b)
	}
	*r = Rate{Count: n, Per: d}
	return nil
}
