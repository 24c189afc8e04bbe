package diagnose

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// probe is one of a container's probes, with what it last said when it failed.
type probe struct {
	snapshot.ProbeSettings
	// name is liveness, readiness or startup, and protocol HTTP, HTTPS, gRPC, TCP or exec.
	name, protocol string
	// portName is the port as the spec writes it. port is 0 for a name that the container does not declare.
	portName string
	port     int
	path     string
	failure  *Warning
}

// probeTarget matches a probe of the pod's own address.
var probeTarget = regexp.MustCompile(`^(GET|tcp|grpc) :([\w-]+)(/.*)?`)

// probes returns those of the container's probes that go to the container.
func (in *Input) probes() (all []probe) {
	c := in.Container
	for _, p := range []struct {
		name, target string
		settings     snapshot.ProbeSettings
	}{{"Liveness", c.Liveness, c.LivenessSettings}, {"Readiness", c.Readiness, c.ReadinessSettings}, {"Startup", c.Startup, c.StartupSettings}} {
		next := probe{ProbeSettings: p.settings, name: strings.ToLower(p.name), protocol: "exec"}
		if m := probeTarget.FindStringSubmatch(p.target); m != nil {
			next.protocol, next.portName, next.path = map[string]string{"GET": "HTTP", "tcp": "TCP", "grpc": "gRPC"}[m[1]], m[2], m[3]
			next.port, _ = strconv.Atoi(m[2])
			if i := slices.IndexFunc(c.Ports, func(port snapshot.Port) bool { return port.Name == m[2] }); i >= 0 {
				next.port = int(c.Ports[i].Number)
			}
		} else if p.target != "exec" {
			continue
		}
		if next.HTTPS {
			next.protocol = "HTTPS"
		}
		for i := range in.Warnings {
			if w := &in.Warnings[i]; w.Reason == "Unhealthy" && w.Container == c.Name && strings.HasPrefix(w.Message, p.name) {
				next.failure = w
			}
		}
		all = append(all, next)
	}
	return all
}

// probeFailure is the probe that failed, beside the container's others.
type probeFailure struct {
	*Input
	probe
	others []probe
}

var probeOfCause = map[event.Cause]string{event.LivenessProbeFailed: "liveness", event.ReadinessProbeFailed: "readiness", event.StartupProbeFailed: "startup"}

// onProbe makes a rule of one that judges a failed probe whose output is known.
func onProbe(judge func(*probeFailure) *Result) rule {
	return func(in *Input) *Result {
		if probeOfCause[in.Cause] == "" || in.Pod == nil || in.Container == nil {
			return nil
		}
		all := in.probes()
		i := slices.IndexFunc(all, func(p probe) bool { return p.name == probeOfCause[in.Cause] })
		if i < 0 || all[i].failure == nil {
			return nil
		}
		failed := all[i]
		return judge(&probeFailure{Input: in, probe: failed, others: slices.Delete(all, i, i+1)})
	}
}

func (f *probeFailure) says(phrases ...string) bool {
	return containsAny(f.failure.Message, phrases...)
}

// unanswered reports whether the probe got no connection. A gRPC probe says the same of a server that speaks something else.
func (f *probeFailure) unanswered() bool {
	return f.says("connection refused", "failed to connect service", "i/o timeout")
}

func (f *probeFailure) timedOut() bool {
	return f.says("Client.Timeout exceeded", "context deadline exceeded", "did not complete within", "timed out", "i/o timeout")
}

// ranFor is how long the run that failed lasted, or has so far.
func (f *probeFailure) ranFor() time.Duration {
	switch {
	case f.End != nil && !f.End.StartedAt.IsZero():
		return f.End.FinishedAt.Sub(f.End.StartedAt)
	case f.End == nil && f.Container.Running:
		return f.Now.Sub(f.Container.StartedAt)
	}
	return 0
}

// wasReady reports whether the readiness probe is known to have passed. A pod that was never ready has been so since before its first run.
func (f *probeFailure) wasReady() bool {
	c, started := f.Container, f.Container.StartedAt
	for _, end := range []*snapshot.End{c.Ended, c.Previous, f.End} {
		if end != nil && !end.StartedAt.IsZero() && (started.IsZero() || end.StartedAt.Before(started)) {
			started = end.StartedAt
		}
	}
	return c.Readiness != "" && (c.Ready || f.WasReady || !started.IsZero() && f.Pod.Ready.Since.After(started.Add(time.Second)))
}

// passes reports whether another probe has passed while this one failed.
func (f *probeFailure) passes(other *probe) bool {
	switch {
	case f.name == "startup":
		return false // The others wait for it.
	case other.name == "startup":
		return true // This one would not run otherwise.
	case other.name == "readiness" && f.wasReady():
		return true
	case f.ranFor() <= seconds(other.InitialDelay+other.Period):
		return false
	}
	return other.failure == nil || f.failure.Last.Sub(other.failure.Last) > seconds(other.Period+other.Timeout)
}

// passing returns another probe that passes and satisfies the test, or nil.
func (f *probeFailure) passing(test func(*probe) bool) *probe {
	for i := range f.others {
		if other := &f.others[i]; test(other) && f.passes(other) {
			return other
		}
	}
	return nil
}

func (f *probeFailure) samePort(other *probe) bool { return other.port == f.port && f.port != 0 }

// provedRight reports whether this very target has been seen to answer well.
func (f *probeFailure) provedRight() bool {
	same := func(other *probe) bool {
		return f.samePort(other) && other.protocol == f.protocol && other.path == f.path
	}
	return f.name == "readiness" && f.wasReady() || f.passing(same) != nil
}

// declared reports whether any container of the pod declares the probe's port.
func (f *probeFailure) declared() bool {
	return slices.ContainsFunc(f.Pod.Containers, func(c snapshot.Container) bool { return slices.Contains(tcpPorts(&c), f.port) })
}

func tcpPorts(c *snapshot.Container) (ports []int) {
	for _, p := range c.Ports {
		if p.Protocol == "" {
			ports = append(ports, int(p.Number))
		}
	}
	return ports
}

func (f *probeFailure) found(reason event.Reason, what string) *Result {
	return found(reason, f.workload(), f.name, "The "+f.name+" probe of container "+f.Container.Name+" "+what, f.edit()...)
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }
