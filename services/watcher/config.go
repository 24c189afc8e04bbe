package watcher

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/internal/kube"
)

// Config says what to watch. A field left at zero takes its default.
type Config struct {
	Cluster    string   `envconfig:"CLUSTER" default:"default" desc:"the cluster's name in events"`
	Namespaces []string `envconfig:"NAMESPACES" desc:"namespaces to watch, comma-separated (all if unset)"`
	Source     string   `envconfig:"SOURCE" desc:"name of this set of namespaces (derived from it if unset)"`
	Context    string   `envconfig:"CONTEXT" desc:"kubeconfig context (the current one if unset)"`
	// CommandContext is apart from Context because a watcher inside the cluster has no kubeconfig.
	CommandContext string `envconfig:"COMMAND_CONTEXT" desc:"--context of the commands in messages (the watcher's own kubeconfig context if unset)"`

	LeaseNamespace string        `envconfig:"LEASE_NAMESPACE" desc:"namespace of the Lease (the pod's or the kubeconfig's if unset)"`
	LeaseDuration  time.Duration `envconfig:"LEASE_DURATION" default:"10s" desc:"how long a standby waits for a silent leader"`
	Buffer         int           `envconfig:"BUFFER" default:"32768" desc:"snapshots kept while NATS is away, before they are merged"`
	AnnotateClaims bool          `envconfig:"ANNOTATE_CLAIMS" desc:"keep crashfeed.io/in-use-pods on PersistentVolumeClaims"`

	Play      string  `envconfig:"PLAY" desc:"play a recording in place of a cluster: demo, or a file"`
	PlaySpeed float64 `envconfig:"PLAY_SPEED" desc:"how many times faster than it was recorded (so that it takes 30s if unset)"`

	// Kube is the cluster. Prepare loads it from the environment if it is nil.
	Kube *rest.Config `ignored:"true"`
	// Identified, if set, is called once the cluster's identity is known, before its name is claimed. Its error ends Run.
	Identified func(kube.Identity) error `ignored:"true"`
}

var validName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,63}$`)

// Validate fills in the defaults, and names the first variable that cannot be right.
func (c *Config) Validate() error {
	var namespaces []string
	for _, namespace := range c.Namespaces {
		if namespace = strings.TrimSpace(namespace); namespace == "" {
			continue
		}
		if validation.IsDNS1123Label(namespace) != nil {
			return fmt.Errorf("CRASHFEED_NAMESPACES: %q is not the name of a namespace", namespace)
		}
		namespaces = append(namespaces, namespace)
	}
	slices.Sort(namespaces)
	c.Namespaces = slices.Compact(namespaces)
	c.Cluster, c.Source = cmp.Or(c.Cluster, "default"), cmp.Or(c.Source, sourceOf(c.Namespaces))
	c.LeaseDuration, c.Buffer = cmp.Or(c.LeaseDuration, 10*time.Second), cmp.Or(c.Buffer, 32768)
	switch {
	case !validName.MatchString(c.Cluster):
		return fmt.Errorf("CRASHFEED_CLUSTER: %q must be at most 63 letters, digits, - and _", c.Cluster)
	case !validName.MatchString(c.Source):
		return fmt.Errorf("CRASHFEED_SOURCE: %q must be at most 63 letters, digits, - and _", c.Source)
	case c.LeaseNamespace != "" && validation.IsDNS1123Label(c.LeaseNamespace) != nil:
		return fmt.Errorf("CRASHFEED_LEASE_NAMESPACE: %q is not the name of a namespace", c.LeaseNamespace)
	case c.LeaseDuration < time.Second || c.LeaseDuration > time.Hour:
		return errors.New("CRASHFEED_LEASE_DURATION: must be from 1s to 1h")
	case c.Buffer < 0:
		return errors.New("CRASHFEED_BUFFER: must be more than 0")
	case c.PlaySpeed != 0 && !(c.PlaySpeed >= 0.01 && c.PlaySpeed <= 10_000):
		return errors.New("CRASHFEED_PLAY_SPEED: must be from 0.01 to 10000")
	}
	return nil
}

// Prepare validates, and finds the cluster unless it is given or not needed.
func (c *Config) Prepare() error {
	if err := c.Validate(); err != nil || c.Kube != nil || c.Play != "" {
		return err
	}
	target, err := kube.Load("", c.Context)
	if err != nil {
		return err
	}
	c.Kube, c.LeaseNamespace = target.Config, cmp.Or(c.LeaseNamespace, target.Namespace)
	c.Context = target.Context
	return nil
}

// home is the namespace of the Lease.
func (c *Config) home() string { return cmp.Or(c.LeaseNamespace, metav1.NamespaceDefault) }

func sourceOf(namespaces []string) string {
	joined := strings.Join(namespaces, "_")
	switch {
	case joined == "":
		return wholeCluster
	case joined != wholeCluster && validName.MatchString(joined):
		return joined
	}
	return fmt.Sprintf("%.50s_%s", joined, digest(joined))
}

// leaseName adds a digest where the names had to be changed to fit, so that two sources never share a Lease.
func (c *Config) leaseName() string {
	name := "crashfeed-watcher-" + c.Cluster + "-" + c.Source
	if validation.IsDNS1123Subdomain(name) == nil {
		return name
	}
	return strings.ToLower(strings.ReplaceAll(name, "_", "-")) + "-" + digest(name)
}

func digest(s string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(s))) }
