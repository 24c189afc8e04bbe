package instance

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/kube"
)

// Cluster is the one that a user means, as far as that is known.
type Cluster struct {
	Context string
	// Endpoint is empty if no kubeconfig here has the context.
	Endpoint string
}

// ClusterOf reads the kubeconfig as run does, and contacts nobody. A terminal need not have a kubeconfig at all.
func ClusterOf(kubeconfig, context string) (Cluster, error) {
	context = cmp.Or(context, os.Getenv("CRASHFEED_CONTEXT"))
	target, err := kube.Load(kubeconfig, context)
	switch {
	case err == nil:
		return Cluster{Context: target.Context, Endpoint: state.Endpoint(target.Config)}, nil
	case kubeconfig == "" && (context != "" || errors.Is(err, kube.ErrNoConfig)):
		return Cluster{Context: context}, nil
	}
	return Cluster{}, err
}

// Of returns the runs that watch the cluster, or all runs if nothing is known of it. Dry runs count only when there is no other.
func Of(running []Instance, cluster Cluster) []Instance {
	for _, kind := range []Kind{Run, DryRun} {
		found := slices.DeleteFunc(slices.Clone(running), func(i Instance) bool { return i.Kind != kind || !cluster.covers(i) })
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

func (c Cluster) covers(i Instance) bool {
	return c == Cluster{} || c.Context == i.Context && (c.Endpoint == "" || c.Endpoint == i.Endpoint)
}

// At returns the one that a server's URL names, if any.
func At(running []Instance, server string) (Instance, bool) {
	named, err := url.Parse(server)
	if err != nil || named.Scheme != "http" || strings.Trim(named.Path, "/") != "" {
		return Instance{}, false
	}
	for _, i := range running {
		host, port, _ := net.SplitHostPort(i.Address)
		local := net.ParseIP(host).IsLoopback() && (strings.EqualFold(named.Hostname(), "localhost") || net.ParseIP(named.Hostname()).IsUnspecified())
		if port == cmp.Or(named.Port(), "80") && (local || named.Hostname() == host) {
			return i, true
		}
	}
	return Instance{}, false
}

// In returns the one that keeps its data in a directory, if any.
func In(running []Instance, dataDir string) (Instance, bool) {
	named, err := os.Stat(dataDir)
	if err != nil {
		return Instance{}, false
	}
	for _, i := range running {
		if own, err := os.Stat(i.DataDir); err == nil && os.SameFile(named, own) {
			return i, true
		}
	}
	return Instance{}, false
}

// Refuse returns an error that says why no instance was chosen, and lists them with the flag that chooses each.
func Refuse(running []Instance, why string) error {
	if len(running) == 0 {
		return fmt.Errorf("%s: start one, or name an api with --server", why)
	}
	lines := []string{why + ". Name one of these, or any other api, with --server:"}
	for _, i := range running {
		what := string(i.Kind)
		if i.Kind != Demo {
			what += " of " + i.watches()
		}
		lines = append(lines, fmt.Sprintf("  --server %s   %s", i.URL(), what))
	}
	return errors.New(strings.Join(lines, "\n"))
}
