package policy

import (
	"encoding/base64"
	"fmt"
	"strings"
)

// MinSigningKey is the length in bytes of the shortest key that Standard Webhooks allows.
const MinSigningKey = 24

// Warnings names the settings that are accepted but will not do what their author expects, as "key: why".
// It looks into the secrets that can be read here, and shows none of them.
func (s *Sink) Warnings() []string {
	var warnings []string
	warnIf := func(wrong bool, format string, args ...any) {
		if wrong {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	switch s.Type {
	case SinkSlack:
		warnIf(s.Token.IsZero() && s.Channel != "",
			"channel: it is ignored, as an incoming webhook posts to the channel that it was made for; to choose one, use a bot token")
		warnIf(!s.Token.IsZero() && s.urlHost() == "hooks.slack.com",
			"url: it is an incoming webhook, but beside a token it must be the API's base; remove one of the two")
		appToken, _ := s.AppToken.Resolve()
		warnIf(appToken != "" && !strings.HasPrefix(appToken, "xapp-"),
			"appToken: it does not start with xapp-; make an app-level token under the app's Basic Information")
	case SinkTeams:
		warnIf(strings.HasSuffix(s.urlHost(), ".webhook.office.com"),
			"url: it is an Office 365 connector, which Microsoft has retired; make a Workflows webhook")
	case SinkTelegram:
		warnIf(s.Topic > 1 && !strings.HasPrefix(s.Channel, "-100") && !strings.HasPrefix(s.Channel, "@"),
			"channel: a group with topics has an id that starts with -100; a group gets that new id when topics are turned on")
	case SinkAlertmanager:
		warnIf(s.Labels["severity"] != "" && s.Labels["alertname"] == "",
			"labels: with a severity and one alertname for all workloads, the stock inhibit rules of kube-prometheus let one "+
				`critical incident hide every warning in its namespace; add alertname: "%s"`, perWorkloadAlertname)
	case SinkWebhook:
		secret, _ := s.Secret.Resolve()
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		const advice = `make one with: echo "whsec_$(openssl rand -base64 32)"`
		warnIf(err == nil && len(key) > 0 && len(key) < MinSigningKey,
			"secret: as base64 it is under %d bytes, which Standard Webhooks forbids and a receiver may refuse; %s", MinSigningKey, advice)
		warnIf(err != nil,
			"secret: it is not base64, so a receiver's Standard Webhooks library must be told to take it as a raw key; %s", advice)
	}
	return warnings
}

const perWorkloadAlertname = "CrashfeedIncident {{.Cluster}} {{.Workload.Kind}}/{{.Workload.Name}}"

// urlHost is empty where the URL cannot be read.
func (s *Sink) urlHost() string {
	raw, _ := s.URL.Resolve()
	u, err := ParseSinkURL(raw)
	if err != nil {
		return ""
	}
	return u.Hostname()
}
