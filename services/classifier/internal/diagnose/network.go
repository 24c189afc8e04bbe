package diagnose

import (
	"cmp"
	"net/netip"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
)

// endpoint has no name where the log gives no address, as MySQL's Java driver does not.
func (in *Input) endpoint() event.Culprit {
	return event.Culprit{Kind: event.KindEndpoint, Name: in.Log.Address.String()}
}

func dependencyOverloaded(in *Input) *Result {
	if in.loggedKind() != crashlog.Overloaded {
		return nil
	}
	at := in.endpoint()
	return found(event.DependencyOverloaded, at, at.Name,
		cmp.Or(at.Name, "A server that it needs")+" has too many connections. Raise its maximum, or shrink its clients' pools.").fromLog()
}

func dependencyUnreachable(in *Input) *Result {
	if !in.loggedKind().Unreachable() {
		return nil
	}
	at := in.endpoint()
	advice := "Check the address, and that the server is up."
	switch {
	case crashlog.IsLoopback(in.Log.Address.Host):
		advice = "That is the pod itself: unless a sidecar should listen there, give it the server's address."
	case in.Log.Kind == crashlog.ConnectionRefused:
		advice = "The connection is refused: check the port, and that the server is up."
	case in.Log.Kind == crashlog.ConnectionTimedOut:
		advice = "Nothing answers: check the address and port, NetworkPolicies and firewalls."
	}
	return found(event.DependencyUnreachable, at, at.Name, "It cannot reach "+cmp.Or(at.Name, "a server that it needs")+". "+advice).fromLog()
}

func clusterDNSDown(in *Input) *Result {
	if in.loggedKind() != crashlog.ResolverDown || !clusterResolver(in.Log.Resolver) {
		return nil
	}
	return found(event.ClusterDNSDown, event.Culprit{Kind: event.KindClusterDNS}, "",
		"The cluster's resolver at "+in.Log.Resolver+" does not answer. Check its pods, and that no NetworkPolicy blocks port 53.",
		kubectl("kube-system", "get", "pods", "-l", "k8s-app=kube-dns")).fromLog()
}

// clusterResolver reports whether an address is where installers put the cluster's DNS: the tenth of the Service range, which
// the node-local cache copies, or the third. A pod may be given another resolver, and that says nothing of the cluster's.
func clusterResolver(address string) bool {
	ip, err := netip.ParseAddr(address)
	if err != nil || ip.IsLoopback() {
		return false
	}
	bytes := ip.As16()
	return bytes[15] == 10 || ip.Is6() && bytes[15] == 0x10 || ip.IsPrivate() && bytes[15] == 3
}

func nameNotResolved(in *Input) *Result {
	if kind := in.loggedKind(); kind != crashlog.NoSuchHost && kind != crashlog.ResolverDown {
		return nil
	}
	summary := cmp.Or(prefixed("The name ", in.Log.Address.Host), "A name")
	if in.Log.Kind == crashlog.ResolverDown {
		summary += " is not resolved, since the resolver at " + in.Log.Resolver + " does not answer. Check the pod's dnsPolicy and dnsConfig."
	} else {
		summary += " does not resolve" + in.nameAdvice()
	}
	return found(event.NameNotResolved, in.workload(), in.Log.Address.String(), summary, kubectl(in.Namespace, "get", "services")).fromLog()
}
