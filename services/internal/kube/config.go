// Package kube connects to a cluster with small REST clients, in place of client-go's whole clientset.
package kube

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ErrNoConfig means that there is neither a kubeconfig nor a service account, as opposed to a broken one.
var ErrNoConfig = errors.New("no kubeconfig found, and not running in a cluster: set KUBECONFIG")

// Target is the cluster that a kubeconfig context, or the pod's service account, points at.
type Target struct {
	Config *rest.Config
	// Namespace is the context's or the pod's own, and never empty.
	Namespace string
	// Context is empty in a cluster.
	Context string
}

// Load finds the cluster as kubectl does: the named file, else KUBECONFIG, else ~/.kube/config, else the
// pod's service account. An empty context is the current one. Clients made from the Config pick up a token or
// certificate that is later renewed in the kubeconfig, and stay with this context if another becomes the current one.
func Load(kubeconfig, context string) (*Target, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil
	open := func() clientcmd.ClientConfig {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
	}
	loader := open()
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, configError(err)
	}
	config, err := loader.ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err) && len(raw.Contexts) > 0:
		return nil, errors.New("kubeconfig: no current context with a server: choose one with --context or CRASHFEED_CONTEXT")
	case clientcmd.IsEmptyConfig(err):
		return nil, missingConfig(kubeconfig)
	case err != nil:
		return nil, configError(err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, configError(err)
	}
	if context == "" {
		context = raw.CurrentContext
	}
	config.UserAgent = "crashfeed"
	config.WarningHandler = rest.NoWarnings{}
	if context != "" {
		err := followRenewals(config, rules.GetLoadingPrecedence(), func() (*rest.Config, error) { return open().ClientConfig() })
		if err != nil {
			return nil, configError(err)
		}
	}
	return &Target{Config: config, Namespace: namespace, Context: context}, nil
}

// missingConfig names the file that the user pointed at, which client-go passes over in silence.
func missingConfig(explicit string) error {
	if explicit != "" {
		return fmt.Errorf("kubeconfig: %s names no cluster", explicit)
	}
	for _, path := range filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)) {
		if _, err := os.Stat(path); path != "" && err != nil {
			return fmt.Errorf("%w (it names %s, which does not exist)", ErrNoConfig, path)
		}
	}
	return ErrNoConfig
}

func configError(err error) error {
	return fmt.Errorf("kubeconfig: %s", strings.Join(strings.Fields(err.Error()), " "))
}
