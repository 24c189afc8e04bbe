package kubecache

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// services holds what a builder knows of Services beyond the objects themselves.
type services struct {
	byIP map[netip.Addr]namespacedName
	// labels was last emptied at indexed.
	labels  map[*space]labelIndex
	indexed time.Time
	// nearest remembers the answers of nearestService until a Service comes or goes.
	nearest map[hostIn]string
	// JoinServices fills byWorkload, and notes the namespaces in which a workload has a Service of its own name.
	byWorkload          map[*owner][]snapshot.Service
	namedAfterWorkloads map[*space]bool
}

type namespacedName struct{ namespace, name string }

// hostIn is a host name as the pods of a namespace would look it up.
type hostIn struct{ host, namespace string }

func newServices() services {
	return services{byIP: map[netip.Addr]namespacedName{}, labels: map[*space]labelIndex{}, nearest: map[hostIn]string{}}
}

// dependency says what the address in a pod's log or termination message leads to, or is nil. It only reads the cache.
func (b *Builder) dependency(namespace, log string) *snapshot.Dependency {
	if log == "" {
		return nil
	}
	root := crashlog.Read(log)
	if root.Address.Host == "" || !root.Kind.Unreachable() && root.Kind != crashlog.NoSuchHost && root.Kind != crashlog.Overloaded {
		return nil
	}
	found := &snapshot.Dependency{Address: root.Address.String(), At: b.now}
	host := hostIn{strings.ToLower(strings.TrimSuffix(root.Address.Host, ".")), namespace}
	service, podName := b.serviceAt(host, root.Address.IP)
	switch {
	case service != nil:
		found.Service = b.joinService(service, podName)
	case root.Kind == crashlog.NoSuchHost:
		found.Nearest = b.nearestService(host)
	}
	if found.Service == nil && found.Nearest == "" {
		return nil
	}
	return found
}

// resolveLastWords adds its dependency to each container's newest end.
func (b *Builder) resolveLastWords(p *snapshot.Pod) {
	for i := range p.Containers {
		if end := cmp.Or(p.Containers[i].Ended, p.Containers[i].Previous); end != nil {
			end.Dependency = b.dependency(p.Namespace, end.Message)
		}
	}
}

// serviceAt also returns the pod's name if the host is that of one pod. The IP, which may be empty, is what the client resolved the host to.
func (b *Builder) serviceAt(host hostIn, resolved string) (service *serviceObject, podName string) {
	service, podName = b.serviceNamed(host)
	const maxAliases = 4
	for range maxAliases {
		if service == nil || service.ExternalName == "" {
			break
		}
		// The cluster's DNS does not search for the name in an ExternalName, so only a full one leads to a Service.
		next, nextPod := b.serviceNamed(hostIn{host: service.ExternalName})
		if next == nil || !strings.Contains(service.ExternalName, ".svc.") {
			break
		}
		service, podName = next, nextPod
	}
	ip, err := netip.ParseAddr(cmp.Or(resolved, host.host))
	switch ip = ip.Unmap(); {
	case err != nil:
	case b.services.byIP[ip] != namespacedName{}:
		holder := b.services.byIP[ip]
		return b.service(holder.namespace, holder.name), ""
	case service != nil && len(service.ClusterIPs) > 0:
		return nil, "" // The name led elsewhere, as hostAliases or a stale cache can make it.
	}
	return service, podName
}

// serviceName is one way to read a host name.
type serviceName struct{ pod, service, namespace string }

// readings returns what a host can mean to the cluster's DNS, in the order of a pod's search path.
func (h hostIn) readings() []serviceName {
	name, domain, full := strings.Cut(h.host+".", ".svc.")
	if domain == "clusterset.local." {
		return nil // It stands for the Services of several clusters.
	}
	switch parts := strings.Split(strings.TrimSuffix(name, "."), "."); {
	case len(parts) == 1 && !full:
		return []serviceName{{"", parts[0], h.namespace}}
	case len(parts) == 2 && !full:
		return []serviceName{{parts[0], parts[1], h.namespace}, {"", parts[0], parts[1]}}
	case len(parts) == 2:
		return []serviceName{{"", parts[0], parts[1]}}
	case len(parts) == 3:
		return []serviceName{{parts[0], parts[1], parts[2]}}
	}
	return nil
}

func (b *Builder) serviceNamed(host hostIn) (service *serviceObject, podName string) {
	for _, name := range host.readings() {
		found := b.service(name.namespace, name.service)
		switch {
		case found == nil:
		case name.pod == "":
			return found, ""
		case found.Headless && b.spaces[name.namespace].hasPodName(name.pod):
			return found, name.pod
		}
	}
	return nil, ""
}

// service returns nil for one that is missing or cannot be seen.
func (b *Builder) service(namespace, name string) *serviceObject {
	all, _ := usable[serviceObject](b, KindService, namespace)
	return all.get(name)
}

// nearestService returns the name that was probably meant: the same one in the only namespace that has it,
// or else a similar one in the namespace that the host names.
func (b *Builder) nearestService(host hostIn) string {
	readings := host.readings()
	if len(readings) == 0 || readings[len(readings)-1].pod != "" {
		return ""
	}
	meant := readings[len(readings)-1]
	nearest, known := b.services.nearest[host]
	if !known {
		here, _ := usable[serviceObject](b, KindService, meant.namespace)
		var elsewhere []string
		for place := range b.related {
			if place.kind == KindService && b.service(place.namespace, meant.service) != nil {
				elsewhere = append(elsewhere, place.namespace)
			}
		}
		// Any other name of two parts is more likely one from the internet.
		ofCluster := len(readings) == 1 || b.spaces[meant.namespace] != nil
		switch similar := text.Similar(meant.service, slices.Collect(maps.Keys(here.packed))); {
		case len(elsewhere) == 1 && (ofCluster || text.Misspelt(meant.namespace, elsewhere[0])):
			nearest = meant.service + "." + elsewhere[0]
		case similar != "" && meant.namespace != host.namespace:
			nearest = similar + "." + meant.namespace
		default:
			nearest = similar
		}
		// With no Service in sight the answer cost nothing, and may change once they can be seen.
		if len(here.packed) > 0 {
			share(b.services.nearest, host, nearest)
		}
	}
	return nearest
}
