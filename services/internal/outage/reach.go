package outage

import (
	"net"
	"net/netip"
	"regexp"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// reach says how widely a name means the same thing. Where that is unsure the narrower wins: it costs a second page,
// and the wider would merge failures that are unrelated.
type reach int

const (
	onePod reach = iota
	oneNamespace
	oneCluster
	everywhere
)

var (
	// Managed clusters take pod and Service addresses from the carriers' range as well as from the private ones.
	carrierRange = netip.MustParsePrefix("100.64.0.0/10")
	privateName  = regexp.MustCompile(`\.(svc|pod)(\.|$)|\.(local|localdomain|localhost|internal|lan)$`)
	// Many top-level domains, such as shop, data and dev, are also likely names of namespaces. These are not.
	publicName = regexp.MustCompile(`\.(com|net|org|io)$`)
	// A StatefulSet's pod is POD.SERVICE within its namespace, and POD.SERVICE.NAMESPACE from outside.
	podName = regexp.MustCompile(`^[^.]+-\d+\.`)
)

func reachOf(c event.Culprit) reach {
	switch c.Kind {
	case event.KindEndpoint:
		return endpointReach(host(c.Name))
	case event.KindRegistry:
		return hostReach(host(c.Name))
	case event.KindImage:
		// As for a container runtime, the first part is a registry only if it looks like a host. Else it is Docker Hub.
		if first, _, more := strings.Cut(c.Name, "/"); more && (strings.ContainsAny(first, ".:") || first == "localhost") {
			return hostReach(host(first))
		}
		return everywhere
	}
	return oneCluster
}

func host(address string) string {
	if name, _, err := net.SplitHostPort(address); err == nil {
		address = name
	}
	return strings.ToLower(strings.Trim(address, "[]."))
}

// hostReach is for a host as a node looks it up.
func hostReach(host string) reach {
	local := !strings.Contains(host, ".") || privateName.MatchString(host)
	if ip, err := netip.ParseAddr(host); err == nil {
		local = !ip.IsGlobalUnicast() || ip.IsPrivate() || carrierRange.Contains(ip.Unmap())
	}
	if local {
		return oneCluster
	}
	return everywhere
}

// endpointReach is for a host as a pod looks it up, which tries its namespace and its cluster first.
func endpointReach(host string) reach {
	if ip, err := netip.ParseAddr(host); err == nil {
		if ip.IsLoopback() || ip.IsUnspecified() {
			return onePod
		}
		return hostReach(host)
	}
	switch dots := strings.Count(host, "."); {
	case host == "", host == "localhost", host == "localhost.localdomain", strings.HasSuffix(host, ".localhost"), strings.Contains(host, "/"):
		return onePod
	case publicName.MatchString(host):
		return hostReach(host)
	case dots == 0, dots == 1 && podName.MatchString(host):
		return oneNamespace
	case dots == 1, dots == 2 && podName.MatchString(host):
		return oneCluster
	}
	return hostReach(host)
}
