package doctor

import (
	"context"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/datadir"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/instance"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/kube"
)

// Cluster checks that the namespaces exist, that the cluster can be told from others, and that dataDir, if one is named,
// is not another's.
func Cluster(ctx context.Context, target *kube.Target, namespaces []string, dataDir string) []Finding {
	f := findings{check: "cluster"}
	clients, err := kube.NewClients(target.Config)
	if err != nil {
		return f.add(Failed, "%v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	identity, err := clients.Identify(ctx, target.Namespace)
	switch {
	case err != nil:
		return f.add(Failed, "cannot ask %s: %v", target.Config.Host, err)
	case len(identity) == 0:
		f.add(Warning, "%s cannot be told from another cluster at the same address: grant get on namespace %s", target.Config.Host, target.Namespace)
	default:
		f.add(OK, "%s has the UID %s", target.Config.Host, identity.UID())
	}
	for _, namespace := range namespaces {
		if err := clients.CheckNamespace(ctx, namespace); err != nil {
			f.add(Failed, "%v", err)
		}
	}
	if dataDir != "" {
		if err := datadir.Check(dataDir, datadir.Cluster{Identity: identity}); err != nil {
			f.add(Failed, "%v", err)
		}
	}
	return f.all
}

// Commands says which of the user's processes the commands find for the target.
func Commands(target *kube.Target, running []instance.Instance) []Finding {
	f := findings{check: "commands"}
	switch found := instance.Of(running, instance.Cluster{Context: target.Context, Endpoint: state.Endpoint(target.Config)}); {
	case len(running) == 0:
		return f.add(Skipped, "no `crashfeed run` of yours is running")
	case len(found) == 1:
		return f.add(OK, "this context has %s", found[0])
	}
	for _, i := range running {
		f.add(Warning, "give --server to use %s", i)
	}
	return f.all
}
