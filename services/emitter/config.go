package emitter

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/emitter/internal/deliver"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

var clusterName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,63}$`)

// Config holds the emitter's settings. Fill it with service.Load, which applies the defaults.
type Config struct {
	Cluster    string   `envconfig:"CLUSTER" default:"default" desc:"name of the cluster that gets Kubernetes Events"`
	Context    string   `envconfig:"CONTEXT" desc:"kubeconfig context of that cluster"`
	Namespaces []string `envconfig:"NAMESPACES" desc:"namespaces that get Kubernetes Events, comma-separated (all if unset)"`

	Sinks           bool   `envconfig:"SINKS" default:"true" desc:"false leaves the sinks and the heartbeat to another emitter"`
	WebhookURL      string `envconfig:"WEBHOOK_URL" desc:"adds a webhook sink named webhook"`
	SlackWebhookURL string `envconfig:"SLACK_WEBHOOK_URL" desc:"adds a Slack sink named slack"`

	KubernetesEvents          bool    `envconfig:"KUBERNETES_EVENTS" default:"true" desc:"false writes no Kubernetes Events, and needs no cluster"`
	KubernetesEventsPerSecond float64 `envconfig:"KUBERNETES_EVENTS_PER_SECOND" default:"25" desc:"most Kubernetes Events written in a second"`

	DryRun bool `envconfig:"DRY_RUN" desc:"true writes, sends and records nothing"`

	// Demo says that the events are not of a real cluster: messages say so, and no heartbeat is sent.
	Demo bool `envconfig:"DEMO" desc:"true marks every message as a demo and sends no heartbeat, for a played recording"`

	// Kube, if set, is used in place of the kubeconfig.
	Kube *rest.Config `ignored:"true"`
}

// Validate names the first variable that cannot be right.
func (c *Config) Validate() error {
	if !clusterName.MatchString(c.Cluster) {
		return fmt.Errorf("CRASHFEED_CLUSTER: want 1 to 63 letters, digits, - or _, got %q", c.Cluster)
	}
	if c.KubernetesEvents && !(c.KubernetesEventsPerSecond >= 1) {
		return errors.New("CRASHFEED_KUBERNETES_EVENTS_PER_SECOND: want 1 or more")
	}
	for _, v := range c.sinkVariables() {
		if _, err := policy.ParseSinkURL(v.url); err != nil {
			return fmt.Errorf("%s: %w", v.name, err)
		}
	}
	return nil
}

// LoadKube sets Kube from the kubeconfig or the service account, if it is needed and not set.
func (c *Config) LoadKube() error {
	if !c.KubernetesEvents || c.DryRun || c.Kube != nil {
		return nil
	}
	target, err := kube.Load("", c.Context)
	if errors.Is(err, kube.ErrNoConfig) {
		return fmt.Errorf("%w, or set CRASHFEED_KUBERNETES_EVENTS=false", err)
	}
	if err == nil {
		c.Kube = target.Config
	}
	return err
}

func (c *Config) namespaces() []string {
	var names []string
	for _, name := range c.Namespaces {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

type sinkVariable struct {
	name, url string
	kind      policy.SinkType
}

func (c *Config) sinkVariables() []sinkVariable {
	return slices.DeleteFunc([]sinkVariable{
		{"CRASHFEED_WEBHOOK_URL", strings.TrimSpace(c.WebhookURL), policy.SinkWebhook},
		{"CRASHFEED_SLACK_WEBHOOK_URL", strings.TrimSpace(c.SlackWebhookURL), policy.SinkSlack},
	}, func(v sinkVariable) bool { return v.url == "" })
}

// AllSinks returns the policy's sinks and those that the variables make. A policy's sink with the name of one of
// those takes its place.
func (c *Config) AllSinks(p *policy.Policy) []policy.Sink {
	sinks := slices.Clone(p.Sinks)
	for _, v := range c.sinkVariables() {
		if !slices.ContainsFunc(p.Sinks, func(s policy.Sink) bool { return s.Name == string(v.kind) }) {
			literal := strings.ReplaceAll(v.url, "$", "$$")
			sinks = append(sinks, policy.Sink{Name: string(v.kind), Type: v.kind, URL: policy.NewSecret(literal), ExternalURL: p.ExternalURL})
		}
	}
	return sinks
}

// outputs is a policy with its secrets resolved.
type outputs struct {
	policy    *policy.Policy
	sinks     []deliver.Sink
	heartbeat bool
}

func (c *Config) resolve(p *policy.Policy) (outputs, error) {
	out := outputs{policy: p}
	if !c.Sinks {
		return out, nil
	}
	for _, config := range c.AllSinks(p) {
		sender, err := sink.New(config)
		if err != nil {
			return outputs{}, err
		}
		out.sinks = append(out.sinks, deliver.Sink{Config: config, Sender: sender, Settings: sink.Fingerprint(config)})
	}
	if c.Demo {
		return out, nil
	}
	url, err := HeartbeatURL(p)
	if err != nil {
		return outputs{}, err
	}
	out.heartbeat = url != ""
	return out, nil
}

// HeartbeatURL resolves and checks the policy's, which may be empty. It contacts nobody.
func HeartbeatURL(p *policy.Policy) (string, error) {
	url, err := p.Heartbeat.URL.Resolve()
	if err == nil && url != "" {
		_, err = policy.ParseSinkURL(url)
	}
	if err != nil {
		return "", fmt.Errorf("heartbeat.url: %w", err)
	}
	return url, nil
}
