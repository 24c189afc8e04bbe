package doctor

import (
	"context"
	"errors"
	"strings"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/watcher"
)

type scope int

const (
	watchedNamespaces scope = iota
	ownNamespace
	wholeCluster
)

// right is something that crashfeed does in a cluster, and what follows if it may not.
type right struct {
	verbs, group, resources string
	scope                   scope
	missing                 Result
	consequence             string
}

// rights holds one for each kind that the watcher follows, and then the others.
func rights() []right {
	var all []right
	for _, kind := range watcher.Kinds() {
		r := right{"list watch", kind.Group, kind.Resource, watchedNamespaces, Warning, kind.Without}
		if kind.Clustered {
			r.scope = wholeCluster
		}
		if kind.Resource == "pods" {
			r.missing = Failed
		}
		all = append(all, r)
	}
	return append(all, otherRights...)
}

var otherRights = []right{
	{"get", "", "pods/log", watchedNamespaces, Warning, "incidents have no log tail"},
	{"create get patch", "", "events", watchedNamespaces, Warning, "no Kubernetes Events are written"},
	{"create get update", "coordination.k8s.io", "leases", ownNamespace, Warning, "crashfeed-watcher cannot lead, nor can `crashfeed run` on outside servers"},
}

// RBAC asks the cluster whether the target's user has each right, in those namespaces or else in all.
func RBAC(ctx context.Context, target *kube.Target, namespaces []string) []Finding {
	f := findings{check: "rbac"}
	clients, err := kube.NewClients(target.Config)
	if err != nil {
		return f.add(Failed, "%v", err)
	}
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	places := map[scope][]string{watchedNamespaces: namespaces, ownNamespace: {target.Namespace}, wholeCluster: {""}}
	for _, r := range rights() {
		for _, namespace := range places[r.scope] {
			denied, err := r.denied(ctx, clients, namespace)
			if err != nil {
				return f.add(Failed, "cannot ask %s: %v", target.Config.Host, err)
			}
			role := "Role"
			if namespace == "" {
				role = "ClusterRole"
			}
			for _, missing := range denied {
				f.add(r.missing, "%v: %s. To grant it, add {apiGroups: [%q], resources: [%s], verbs: [%s]} to a %s",
					&missing, r.consequence, r.group, missing.Resource, strings.ReplaceAll(r.verbs, " ", ", "), role)
			}
		}
	}
	if len(f.all) == 0 {
		f.add(OK, "%s grants the rights to watch, to read logs, to write Events and to hold a Lease", target.Config.Host)
	}
	return f.all
}

func (r right) denied(ctx context.Context, clients *kube.Clients, namespace string) (denied []kube.DeniedError, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for name := range strings.FieldsSeq(r.resources) {
		err := clients.Require(ctx, kube.Right{Verbs: strings.Fields(r.verbs), Group: r.group, Resource: name, Namespace: namespace})
		if missing, ok := errors.AsType[*kube.DeniedError](err); ok {
			denied = append(denied, *missing)
		} else if err != nil {
			return nil, err
		}
	}
	return denied, nil
}
