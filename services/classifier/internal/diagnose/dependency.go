package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// freshFor is how long after a crash the state of a Service still speaks for it. It is twice the kubelet's longest back-off.
const freshFor = 10 * time.Minute

// dependency returns what the watcher found at the address in the log, or nil.
func (in *Input) dependency() *snapshot.Dependency {
	if in.End == nil || in.End.Dependency == nil || in.End.Dependency.Address != in.Log.Address.String() {
		return nil
	}
	return in.End.Dependency
}

// service returns the Service at the address in the log, if it was there when the run ended.
func (in *Input) service() *snapshot.Service {
	if d := in.dependency(); d != nil && d.Service != nil && (in.End.FinishedAt.IsZero() || !d.Service.Created.After(in.End.FinishedAt)) {
		return d.Service
	}
	return nil
}

// unreachedService returns the Service that the process could not connect to. A headless one has no name while it has no ready pod.
func (in *Input) unreachedService() *snapshot.Service {
	if s, kind := in.service(), in.loggedKind(); s != nil && (kind.Unreachable() || kind == crashlog.NoSuchHost && s.Headless) {
		return s
	}
	return nil
}

// seenSoonAfter reports whether the watcher looked at the dependency soon enough after the crash.
func (in *Input) seenSoonAfter() bool {
	return in.End.FinishedAt.IsZero() || in.End.Dependency.At.Sub(in.End.FinishedAt) < freshFor
}

// dialled returns the ports of a Service that the process may have tried. It is empty for a headless one, whose ports play no part.
func (in *Input) dialled(s *snapshot.Service) []snapshot.ServicePort {
	if s.Headless {
		return nil
	}
	port := in.Log.Address.Port
	return slices.DeleteFunc(slices.Clone(s.Ports), func(p snapshot.ServicePort) bool { return port != 0 && int(p.Number) != port })
}

func serviceCulprit(s *snapshot.Service) event.Culprit {
	return event.Culprit{Kind: "Service", Namespace: s.Namespace, Name: s.Name}
}

func backendCulprit(s *snapshot.Service, b *snapshot.Backend) event.Culprit {
	return event.Culprit{Kind: b.Workload.Kind, Namespace: s.Namespace, Name: b.Workload.Name}
}

func portNotOffered(in *Input) *Result {
	s := in.unreachedService()
	if s == nil || s.Headless || len(s.Ports) == 0 || len(in.dialled(s)) > 0 || !in.seenSoonAfter() {
		return nil
	}
	var offered []snapshot.Port
	for _, p := range s.Ports {
		offered = append(offered, p.Port)
	}
	at := in.endpoint()
	// What a Service offers is for those who may see its namespace.
	instead := ""
	if s.Namespace == in.Namespace {
		instead = ", only " + numbers(offered)
	}
	return found(event.DependencyUnreachable, at, at.Name,
		fmt.Sprintf("It cannot reach %s: %s has no port %d%s. Correct the port that the pod is given, or add it to the Service.", at.Name, serviceCulprit(s), in.Log.Address.Port, instead),
		on(serviceCulprit(s), "describe")).fromLog()
}

func serviceMisconfigured(in *Input) *Result {
	s := in.unreachedService()
	if s == nil || !in.seenSoonAfter() {
		return nil
	}
	fault := selectorFault(s)
	if fault == nil {
		fault = dialledPortFault(s, in.dialled(s))
	}
	if fault == nil {
		return nil
	}
	r := fault.result(s)
	if s.Namespace != in.Namespace {
		r.Summary = serviceCulprit(s).String() + " does not lead to the pods that it is meant for. Correct its " + fault.field + "."
	}
	r.Summary = "It cannot reach " + in.Log.Address.String() + ". " + r.Summary
	return r.fromLog()
}

func dependencyDown(in *Input) *Result {
	s := in.unreachedService()
	if s == nil {
		return nil
	}
	backends := s.Backends
	if len(backends) == 0 && s.Unselected != nil && s.Unselected.Likeness == snapshot.SameName && !s.Unselected.Ready {
		// An operator gives the label that is selected only to a pod that runs.
		backends = []snapshot.Backend{*s.Unselected}
	}
	if len(backends) == 0 || slices.ContainsFunc(backends, func(b snapshot.Backend) bool { return !in.wasDown(&b) }) {
		return nil
	}
	b, address := &backends[0], in.Log.Address.String()
	culprit := backendCulprit(s, b)
	// A workload whose pods look for each other has no ready pod because it fails, and not the other way round.
	if slices.ContainsFunc(backends, func(b snapshot.Backend) bool { return backendCulprit(s, &b) == in.workload() }) {
		return nil
	}
	state := " has no ready pod. Mend that first."
	switch {
	case b.Ready:
		state = " had no ready pod at the time."
	case b.OthersReady:
		state = " has no ready pod at that address. Mend that first."
	case b.ScaledToZero:
		state = " has no ready pod, and wants none. Scale it up."
	}
	return found(event.DependencyDown, culprit, address, "It cannot reach "+address+": "+culprit.String()+state, on(culprit, "describe")).fromLog()
}

// wasDown reports whether a backend had no ready pod when the process failed.
func (in *Input) wasDown(b *snapshot.Backend) bool {
	end := in.End
	if !b.Ready {
		return in.seenSoonAfter() || !b.Since.IsZero() && !b.Since.After(end.FinishedAt)
	}
	// A pod that crashes in a loop is ready for moments. One that became so much later may only have replaced another.
	const justAfter = 30 * time.Second
	return !end.FinishedAt.IsZero() && b.Since.After(end.FinishedAt) && b.Since.Sub(end.FinishedAt) < justAfter
}

// workloadOverloaded passes over a Service with several workloads that run, since the log does not say which one answered.
func workloadOverloaded(in *Input) *Result {
	s := in.service()
	if s == nil || in.loggedKind() != crashlog.Overloaded || len(s.Backends) == 0 {
		return nil
	}
	if len(s.Backends) > 1 && !s.Backends[1].ScaledToZero {
		return nil
	}
	culprit, address := backendCulprit(s, &s.Backends[0]), in.Log.Address.String()
	return found(event.DependencyOverloaded, culprit, address,
		culprit.String()+", at "+address+", has too many connections. Raise its maximum, or shrink its clients' pools.", on(culprit, "describe")).fromLog()
}

// databasePorts are those of MySQL, PostgreSQL and Redis.
var databasePorts = []int{3306, 5432, 6379}

// serverOverloaded is a database that has no connection left for its own probe. The probe of any other container may be a client's.
func serverOverloaded(f *probeFailure) *Result {
	said := crashlog.Read(f.failure.Message)
	local := said.Address.Host == "" || crashlog.IsLoopback(said.Address.Host)
	if f.protocol != "exec" || said.Kind != crashlog.Overloaded || !local ||
		!slices.ContainsFunc(tcpPorts(f.Container), func(port int) bool { return slices.Contains(databasePorts, port) }) {
		return nil
	}
	return found(event.DependencyOverloaded, f.workload(), "",
		"Container "+f.Container.Name+" has too many connections to take its own probe's. Raise its maximum, or shrink its clients' pools.")
}

// nameAdvice ends the sentence that says that a name does not resolve.
func (in *Input) nameAdvice() string {
	switch d := in.dependency(); {
	case d == nil:
		return ". Check its spelling; a Service of another namespace is NAME.NAMESPACE."
	case d.Service == nil:
		return ", and no Service has it. Did you mean " + d.Nearest + "?"
	case in.service() == nil:
		return ". " + serviceCulprit(d.Service).String() + " was created only after this run."
	case d.Service.ExternalName != "":
		return ". Check the externalName of " + serviceCulprit(d.Service).String() + "."
	case d.Service.Headless:
		return ". The headless " + serviceCulprit(d.Service).String() + " has a name only while it selects a ready pod."
	default:
		return ", although " + serviceCulprit(d.Service).String() + " exists. Check the name's domain, and the pod's dnsPolicy and dnsConfig."
	}
}
