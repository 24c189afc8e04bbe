package doctor

import (
	"context"
	"errors"
	"strings"

	"github.com/crashfeed/crashfeed/services/internal/kube"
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

var rights = []right{
	{"list watch", "", "pods", watchedNamespaces, Failed, "no crash can be seen"},
	{"list watch", "", "events", watchedNamespaces, Warning, "probe kills and failed mounts go unexplained"},
	{"list watch", "apps", "deployments replicasets statefulsets daemonsets", watchedNamespaces, Warning, "these workloads are known only through their pods"},
	{"list watch", "batch", "jobs cronjobs", watchedNamespaces, Warning, "these workloads are known only through their pods"},
	{"list watch", "apps", "controllerrevisions", watchedNamespaces, Warning, "a StatefulSet's or DaemonSet's last change is not shown"},
	{"list watch", "", "nodes", wholeCluster, Warning, "a lost node shows only through its pods"},
	{"list watch", "", "namespaces", wholeCluster, Warning, "namespaces' labels and annotations are not read"},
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
	for _, r := range rights {
		for _, namespace := range places[r.scope] {
			denied, err := r.denied(ctx, clients, namespace)
			if err != nil {
				return f.add(Failed, "cannot ask %s: %v", target.Config.Host, err)
			}
			for _, missing := range denied {
				f.add(r.missing, "%v: %s", &missing, r.consequence)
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
