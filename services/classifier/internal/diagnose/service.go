package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// serviceFault is why a Service cannot reach the ready pods of the workload that it is meant for.
type serviceFault struct {
	// field is selector, targetPort or protocol.
	field string
	meant *snapshot.Backend
	// what continues a sentence that starts with the Service.
	what string
}

func (f *serviceFault) result(s *snapshot.Service) *Result {
	culprit := serviceCulprit(s)
	commands := []string{on(culprit, "edit")}
	if f.field == "selector" {
		commands = append(commands, kubectl(s.Namespace, "get", "pods", "--show-labels"))
	}
	return found(event.ServiceMisconfigured, culprit, f.field, culprit.String()+" "+f.what+". Correct its "+f.field+".", commands...)
}

func selectorFault(s *snapshot.Service) *serviceFault {
	meant := s.Unselected
	if meant == nil || !meant.Ready {
		return nil
	}
	fits := func(b snapshot.Backend) bool {
		return slices.ContainsFunc(s.Ports, func(p snapshot.ServicePort) bool { return portsOf(&b).reachedBy(p) })
	}
	misfits := func(b snapshot.Backend) bool { return len(s.Ports) > 0 && portsOf(&b).declaredInFull && !fits(b) }
	of := meant.Workload.Kind + " " + meant.Workload.Name
	switch {
	case len(s.Backends) > 0:
		// To point a Service at another workload than that of its name is usual. It is a slip if only the one of its name has the port.
		if !fits(*meant) || slices.ContainsFunc(s.Backends, func(b snapshot.Backend) bool { return !misfits(b) }) {
			return nil
		}
		return &serviceFault{"selector", meant, "selects pods that lack its port, and by the label " + meant.Label + " leaves out those of " + of}
	case meant.Likeness != snapshot.SameName && misfits(*meant):
		return nil
	}
	return &serviceFault{"selector", meant, "selects no pod: the ready pods of " + of + " do not match its label " + meant.Label}
}

// podPorts is what is known of the ports on which a backend's ready pods listen.
type podPorts struct {
	declared []snapshot.Port
	// probed holds the TCP ports on which probes pass.
	probed []int32
	// declaredInFull is false if the main container declares no port, or more than a snapshot holds.
	// To declare one is optional, so then a port that is not declared says nothing.
	declaredInFull bool
	truncated      bool
}

// meshProxies are injected into pods, sometimes ahead of the main container.
var meshProxies = []string{"istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane", "envoy"}

func portsOf(b *snapshot.Backend) podPorts {
	const maxDeclared = 32
	var ports podPorts
	for i := range b.Containers {
		c := &b.Containers[i]
		ports.declared, ports.truncated = append(ports.declared, c.Ports...), ports.truncated || len(c.Ports) >= maxDeclared
		for _, target := range c.Probes {
			// A probe that names its port adds nothing to those that are declared.
			if m := probeTarget.FindStringSubmatch(target); m != nil {
				if port, err := strconv.ParseUint(m[2], 10, 16); err == nil && port != 0 {
					ports.probed = append(ports.probed, int32(port))
				}
			}
		}
	}
	main := slices.IndexFunc(b.Containers, func(c snapshot.BackendContainer) bool {
		return c.Role == snapshot.Regular && !slices.Contains(meshProxies, c.Name)
	})
	ports.declaredInFull = main >= 0 && len(b.Containers[main].Ports) > 0 && !ports.truncated
	return ports
}

// targets reports whether a Service's port names a pod's, in whatever protocol.
func targets(p snapshot.ServicePort, declared snapshot.Port) bool {
	return p.TargetName != "" && p.TargetName == declared.Name || p.TargetName == "" && p.TargetNumber == declared.Number
}

// reachedBy reports whether a Service's port leads to one on which the pods are known to listen.
func (ports podPorts) reachedBy(p snapshot.ServicePort) bool {
	return slices.ContainsFunc(ports.declared, func(d snapshot.Port) bool { return targets(p, d) && d.Protocol == p.Protocol }) ||
		p.Protocol == "" && slices.Contains(ports.probed, p.TargetNumber)
}

func protocolName(protocol string) string { return cmp.Or(protocol, "TCP") }

// portFault is nil unless what a backend's pods declare speaks against one of a Service's ports.
func portFault(b *snapshot.Backend, p snapshot.ServicePort) *serviceFault {
	ports := portsOf(b)
	if len(b.Containers) == 0 || ports.truncated || ports.reachedBy(p) {
		return nil
	}
	pods := "the pods of " + b.Workload.Kind + " " + b.Workload.Name
	target := cmp.Or(p.TargetName, strconv.Itoa(int(p.TargetNumber)))
	other := slices.IndexFunc(ports.declared, func(d snapshot.Port) bool { return targets(p, d) })
	switch {
	case other >= 0 || slices.Contains(ports.probed, p.TargetNumber):
		protocol := ""
		if other >= 0 {
			protocol = ports.declared[other].Protocol
		}
		return &serviceFault{"protocol", b, fmt.Sprintf("forwards port %d as %s, but %s take %s on port %s", p.Number, protocolName(p.Protocol), pods, protocolName(protocol), target)}
	case p.TargetName != "":
		return &serviceFault{"targetPort", b, fmt.Sprintf("forwards port %d to the port named %s, which %s do not have", p.Number, target, pods)}
	case ports.declaredInFull:
		return &serviceFault{"targetPort", b, fmt.Sprintf("forwards port %d to %s, but %s declare %s", p.Number, target, pods, numbers(ports.declared))}
	}
	return nil
}

func numbers(ports []snapshot.Port) string {
	var list []string
	for _, p := range ports {
		if number := strconv.Itoa(int(p.Number)); !slices.Contains(list, number) {
			list = append(list, number)
		}
	}
	return strings.Join(list, ", ")
}

// faultOfAll returns the fault of a Service's port if it has one with every backend. One that is down may be what the port is meant for.
func faultOfAll(s *snapshot.Service, p snapshot.ServicePort) (fault *serviceFault) {
	if len(s.Backends) >= snapshot.MaxBackends {
		return nil
	}
	for i := range s.Backends {
		b := &s.Backends[i]
		if b.ScaledToZero && !b.Ready {
			continue
		}
		found := portFault(b, p)
		if found == nil {
			return nil
		}
		fault = cmp.Or(fault, found)
	}
	return fault
}

// dialledPortFault is for a client that is known to have failed on one of these ports.
func dialledPortFault(s *snapshot.Service, dialled []snapshot.ServicePort) (fault *serviceFault) {
	// A connection is made over TCP, so the Service's other protocols count only where it has nothing else.
	if slices.ContainsFunc(dialled, func(p snapshot.ServicePort) bool { return p.Protocol == "" }) {
		dialled = slices.DeleteFunc(dialled, func(p snapshot.ServicePort) bool { return p.Protocol != "" })
	}
	for _, p := range dialled {
		found := faultOfAll(s, p)
		if found == nil {
			return nil
		}
		fault = cmp.Or(fault, found)
	}
	return fault
}
