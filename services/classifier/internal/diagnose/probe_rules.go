package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func probeWrongPort(f *probeFailure) *Result {
	if f.protocol != "exec" && f.port == 0 && f.says(`"`+f.portName+`"`) {
		return f.found(event.ProbeWrongPort, "names the port "+f.portName+", which the container does not declare. Correct the name.")
	}
	if f.port == 0 || !f.unanswered() || f.provedRight() || f.passing(f.samePort) != nil || slices.Contains(f.Log.Listening, f.port) {
		return nil
	}
	wrong := func(but string, port int) *Result {
		return f.found(event.ProbeWrongPort, fmt.Sprintf("gets no answer on port %d, and %s %d. Correct the probe's port.", f.port, but, port))
	}
	declared := tcpPorts(f.Container)
	// A port for health checks is often left undeclared. Two probes that agree on one are no slip, and may only be early.
	agreed := slices.ContainsFunc(f.others, func(other probe) bool { return f.samePort(&other) })
	switch other := f.passing(func(other *probe) bool { return other.port != 0 }); {
	case !f.declared() && other != nil:
		return wrong("the "+other.name+" probe passes on", other.port)
	case !f.declared() && len(declared) > 0 && !agreed:
		return wrong("the container declares", declared[0])
	case len(f.Log.Listening) > 0 && (!f.declared() || len(declared) == 1):
		return wrong("the log says that it listens on", f.Log.Listening[0]).fromLog()
	}
	return nil
}

// notHTTP holds the ports of servers that hang up on a request of HTTP or gRPC: MySQL, PostgreSQL, AMQP, Redis, Kafka and Memcached.
var notHTTP = []int{3306, 5432, 5672, 6379, 9092, 11211}

func probeWrongProtocol(f *probeFailure) *Result {
	if f.protocol == "exec" || f.protocol == "TCP" || f.provedRight() {
		return nil
	}
	wrong := func(but string) *Result {
		return f.found(event.ProbeWrongProtocol, fmt.Sprintf("speaks %s to port %s, %s. Use the server's protocol, or tcpSocket.", f.protocol, f.portName, but))
	}
	switch {
	case f.says("server gave HTTP response to HTTPS client"):
		return wrong("which answers in plain HTTP")
	case f.says("malformed HTTP", "does not look like a TLS handshake", "HTTP request to an HTTPS server"):
		return wrong("which answers in another protocol")
	case f.says("does not implement the grpc health protocol"):
		return wrong("which has no gRPC health service")
	case !f.says("EOF", "connection reset", "statuscode: 400", "statuscode: 404", "statuscode: 415", "failed to connect service", "server preface"):
		return nil
	}
	// A server that is down or unwell says these things too, so they need a second witness.
	if other := f.passing(func(o *probe) bool { return f.samePort(o) && o.protocol != f.protocol && o.protocol != "TCP" }); other != nil {
		return wrong("where the " + other.name + " probe passes with " + other.protocol)
	}
	namedGRPC := f.protocol != "gRPC" && slices.ContainsFunc(f.Container.Ports, func(p snapshot.Port) bool { return int(p.Number) == f.port && p.Name == "grpc" })
	answered := !f.unanswered() || f.passing(f.samePort) != nil
	if (namedGRPC || slices.Contains(notHTTP, f.port)) && answered {
		return wrong("which is for another protocol and does not understand it")
	}
	return nil
}

func probeWrongPath(f *probeFailure) *Result {
	if !strings.HasPrefix(f.protocol, "HTTP") || !f.says("statuscode: 404") || f.provedRight() {
		return nil
	}
	// A server such as Tomcat is up, and says 404, when its application has failed to start.
	if f.Log.Unhandled || slices.ContainsFunc(f.others, func(o probe) bool {
		return o.path != f.path && o.failure != nil && strings.Contains(o.failure.Message, "statuscode: 404")
	}) {
		return nil
	}
	advice := "Correct the probe's path."
	if other := f.passing(func(o *probe) bool { return f.samePort(o) && o.path != "" }); other != nil {
		advice = "The " + other.name + " probe passes on " + other.path + ". " + advice
	}
	return f.found(event.ProbeWrongPath, "gets 404 for "+f.path+". "+advice)
}

const (
	// hairTrigger is a time within which an ordinary pause or start fails a probe.
	hairTrigger = 10 * time.Second
	// ampleStart is an allowance past which a container that has not started may as well be hung.
	ampleStart = 90 * time.Second
	// stopTime is the default grace period, which a killed run may use up, and a little more.
	stopTime = 35 * time.Second
)

func probeTooStrict(f *probeFailure) *Result {
	// What refuses a command's connection may be another server.
	if f.Period == 0 || !f.timedOut() && (!f.unanswered() || f.protocol == "exec") {
		return nil
	}
	if f.name == "readiness" {
		patient := f.passing(func(o *probe) bool {
			return f.samePort(o) && o.protocol == f.protocol && o.path == f.path && o.Timeout > f.Timeout
		})
		if patient == nil || f.unanswered() {
			return nil
		}
		return f.found(event.ProbeTooStrict, fmt.Sprintf("times out after %s, and the %s probe passes on the same target with %s. Raise its timeoutSeconds.",
			seconds(f.Timeout), patient.name, seconds(patient.Timeout)))
	}
	shared := slices.ContainsFunc(f.others, func(other probe) bool { return f.samePort(&other) })
	rightPort := f.protocol == "exec" || f.declared() || slices.Contains(f.Log.Listening, f.port) || shared && len(f.Container.Ports) == 0
	window := seconds(f.Period) * time.Duration(f.FailureThreshold)
	allowance := seconds(f.InitialDelay) + window
	// With nothing against it, a port is taken as meant if the probe gives the container next to no time.
	if !rightPort && (allowance > hairTrigger || len(f.Container.Ports) > 0 && !shared) {
		return nil
	}
	longest := allowance + seconds(f.Timeout)*time.Duration(f.FailureThreshold) + stopTime
	atStart := f.ranFor() > 0 && f.ranFor() <= longest
	switch {
	case atStart && (allowance <= hairTrigger || allowance <= ampleStart && f.neverStarted(longest)):
		return f.found(event.ProbeTooStrict, fmt.Sprintf("gives it %s to start, and it is killed before it answers. Allow more time, best with a startup probe.", allowance))
	case window <= hairTrigger/2 && f.timedOut():
		return f.found(event.ProbeTooStrict, fmt.Sprintf("has it killed after %s without an answer. Raise its timeoutSeconds and failureThreshold.", window))
	}
	return nil
}

// neverStarted reports whether every run was killed while it was still starting, with no error to say what held it up.
func (f *probeFailure) neverStarted(longest time.Duration) bool {
	// A run that ignores SIGTERM can finish starting after the verdict. So that it was up counts for nothing if the probe found the port closed.
	wasUp := f.wasReady() || f.passing(f.samePort) != nil || slices.Contains(f.Log.Listening, f.port)
	otherProtocol := slices.ContainsFunc(f.others, func(o probe) bool { return f.samePort(&o) && o.protocol != f.protocol })
	closed := f.says("connection refused") || f.unanswered() && !otherProtocol && f.Container.RestartCount >= 2
	if wasUp && !closed || f.Log.Kind != "" || f.Log.Unhandled || len(f.Runs) > 0 && slices.Max(f.Runs) > longest {
		return false
	}
	// Runs that we did not see were short too if they and their back-offs account for the pod's age, less a slow pull.
	const firstBackOff, longestBackOff, pull = 10 * time.Second, 5 * time.Minute, 3 * time.Minute
	age := pull + time.Duration(f.Container.RestartCount)*longest
	for restart := range min(f.Container.RestartCount, 1<<16) {
		age += min(firstBackOff<<min(restart, 5), longestBackOff)
	}
	return f.End == nil || f.Pod.Created.IsZero() || f.End.StartedAt.Sub(f.Pod.Created) <= age
}
