package diagnose

import (
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Unreachable says why a Service that is meant for a workload cannot reach it, or returns nil. No client is known to
// have failed here, so it passes over what clusters are full of: spare ports, and Services for features that are off.
func Unreachable(w *snapshot.Workload) *Result {
	if w.NoService != nil {
		return serviceOverQuota(w)
	}
	var idle *Result
	for i := range w.Services {
		s := &w.Services[i]
		fault := selectorFault(s)
		if fault != nil && fault.meant.Likeness == snapshot.OneValueOff && len(siblings(w, s)) > 0 {
			continue // It is the other colour of a blue-green pair, or for replicas that are not deployed.
		}
		if fault == nil && !s.Headless && !besideMainService(w, s) {
			fault = unusedPortFault(w, s)
		}
		switch {
		case fault != nil && isWorkload(fault.meant, w):
			return fault.result(s).bounded()
		case idle == nil && len(s.Backends) > 0 && isWorkload(&s.Backends[0], w) && s.Backends[0].ScaledToZero && !s.Backends[0].Ready:
			// Backends that run or want to are listed first, so there are none.
			self := backendCulprit(s, &s.Backends[0])
			idle = found(event.ScaledToZero, self, "", self.String()+" wants no pods, so "+serviceCulprit(s).String()+
				" leads nowhere. Scale it up, unless that is meant.", on(self, "scale", "--replicas=1")).bounded()
		}
	}
	return idle
}

// serviceOverQuota passes over a workload that shows no sign of serving anything but its own health and metrics.
func serviceOverQuota(w *snapshot.Workload) *Result {
	ports := portsOf(&snapshot.Backend{Containers: w.NoService.Containers})
	serves := slices.ContainsFunc(ports.declared, func(p snapshot.Port) bool {
		return !containsAny(p.Name, "metric", "prom", "health", "probe", "admin", "debug")
	})
	i := slices.IndexFunc(w.NoService.Quotas, full)
	if i < 0 || !ports.declaredInFull || !serves || w.Workload.Kind == "DaemonSet" {
		return nil
	}
	limit := w.NoService.Quotas[i]
	return overQuota(&Input{Namespace: w.Namespace}, limit.Name, limit.Resource,
		w.Workload.Kind+" "+w.Workload.Name+" has no Service, and "+limit.Used+" of "+limit.Hard+" are in use.").bounded()
}

func isWorkload(b *snapshot.Backend, w *snapshot.Workload) bool {
	return b.Workload.Kind == w.Workload.Kind && b.Workload.Name == w.Workload.Name
}

// siblings returns the other Services that select the workload.
func siblings(w *snapshot.Workload, s *snapshot.Service) []snapshot.Service {
	return slices.DeleteFunc(slices.Clone(w.Services), func(other snapshot.Service) bool {
		return other.Name == s.Name || !slices.ContainsFunc(other.Backends, func(b snapshot.Backend) bool { return isWorkload(&b, w) })
	})
}

// besideMainService reports whether a Service offers something extra, such as metrics, while another carries the workload's traffic.
func besideMainService(w *snapshot.Workload, s *snapshot.Service) bool {
	others := siblings(w, s)
	return s.Name != w.Workload.Name && len(others) > 0 && !slices.ContainsFunc(others, func(other snapshot.Service) bool {
		return slices.ContainsFunc(other.Ports, func(p snapshot.ServicePort) bool { return offers(s, p.Number) })
	})
}

func offers(s *snapshot.Service, number int32) bool {
	return slices.ContainsFunc(s.Ports, func(p snapshot.ServicePort) bool { return p.Number == number })
}

// unusedPortFault returns the fault of a Service none of whose ports leads anywhere, or of one port that was plainly meant to.
func unusedPortFault(w *snapshot.Workload, s *snapshot.Service) *serviceFault {
	var faults []*serviceFault
	for _, p := range s.Ports {
		fault := faultOfAll(s, p)
		if fault == nil || !isWorkload(fault.meant, w) {
			continue
		}
		ports := portsOf(fault.meant)
		if p.Protocol != "" && p.TargetName == "" && mayListenOnUDP(s, p, ports) {
			continue
		}
		// A port of the pods that has this one's name or number, and to which nothing leads, is where it should go.
		if slices.ContainsFunc(ports.declared, func(d snapshot.Port) bool {
			return (d.Number == p.Number || d.Name != "" && d.Name == p.Name || targets(p, d)) && !slices.ContainsFunc(s.Ports, func(other snapshot.ServicePort) bool {
				return targets(other, d) && other.Protocol == d.Protocol
			})
		}) {
			return fault
		}
		faults = append(faults, fault)
	}
	if len(faults) == 0 || len(faults) < len(s.Ports) {
		return nil
	}
	return faults[0]
}

// udpPorts are those of DNS, DHCP, TFTP, NTP, SNMP, QUIC, syslog, OpenVPN, RADIUS, X-Ray, STUN, SIP, Jaeger, StatsD, GELF and WireGuard.
var udpPorts = []int32{53, 1053, 5353, 67, 69, 123, 161, 162, 443, 514, 1514, 5514, 1194, 1812, 1813, 2000, 3478, 5060, 5775, 6831, 6832, 8125, 9125, 12201, 51820}

// mayListenOnUDP reports whether pods may take a Service's UDP although they declare the port as TCP, which is what a
// forgotten protocol defaults to and breaks nothing.
func mayListenOnUDP(s *snapshot.Service, p snapshot.ServicePort, ports podPorts) bool {
	alsoTCP := slices.ContainsFunc(s.Ports, func(other snapshot.ServicePort) bool { return other.Protocol == "" && other.Number == p.Number })
	declared := slices.IndexFunc(ports.declared, func(d snapshot.Port) bool { return targets(p, d) })
	if declared < 0 {
		return alsoTCP
	}
	names := strings.ToLower(p.Name + " " + ports.declared[declared].Name)
	return alsoTCP || slices.Contains(udpPorts, p.TargetNumber) || containsAny(names, "udp", "dns", "statsd", "syslog", "quic", "game")
}
