package diagnose

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func TestProbes(t *testing.T) {
	const (
		refused  = `Get "http://10.1.0.5:8080/healthz": dial tcp 10.1.0.5:8080: connect: connection refused`
		slow     = `Get "http://10.1.0.5:8080/healthz": context deadline exceeded (Client.Timeout exceeded while awaiting headers)`
		noGRPC   = `timeout: failed to connect service "10.1.0.5:8080" within 1s: context deadline exceeded`
		status   = "HTTP probe failed with statuscode: "
		http     = "GET :8080/healthz"
		liveness = ", Deployment shop/web, liveness"
		ready    = ", Deployment shop/web, readiness"
	)
	usual := snapshot.ProbeSettings{Timeout: 1, Period: 10, FailureThreshold: 3}
	live := func(target string) change {
		return func(in *Input) { in.Container.Liveness, in.Container.LivenessSettings = target, usual }
	}
	readiness := func(target string) change {
		return func(in *Input) { in.Container.Readiness, in.Container.ReadinessSettings = target, usual }
	}
	timed := func(delay, timeout, period, failures int32) change {
		return func(in *Input) {
			in.Container.LivenessSettings = snapshot.ProbeSettings{InitialDelay: delay, Timeout: timeout, Period: period, FailureThreshold: failures}
		}
	}
	declares := func(name string, port int32) change {
		return func(in *Input) {
			in.Container.Ports = append(in.Container.Ports, snapshot.Port{Name: name, Number: port})
		}
	}
	web, wasReady := declares("http", 8080), change(func(in *Input) { in.WasReady = true })
	notReady := func(output string) change { return warnedOf("Unhealthy", "Readiness probe failed: "+output) }
	killed := func(target, output string, changes ...change) *Input {
		first := []change{live(target), ran(143, 30*time.Second), warnedOf("Unhealthy", "Liveness probe failed: "+output)}
		return failingContainer(event.LivenessProbeFailed, append(first, changes...)...)
	}
	unready := func(target, output string, changes ...change) *Input {
		running := func(in *Input) { in.Container.Running, in.Container.StartedAt = true, failedAt.Add(-5*time.Minute) }
		return failingContainer(event.ReadinessProbeFailed, append([]change{readiness(target), running, notReady(output)}, changes...)...)
	}
	for name, c := range map[string]struct {
		in   *Input
		want string
	}{
		"an undeclared port":             {killed("GET :9090/healthz", refused, web), "ProbeWrongPort" + liveness},
		"another probe's port answers":   {unready("grpc :7001", noGRPC, live("grpc :7000")), "ProbeWrongPort" + ready},
		"an undeclared name":             {unready("GET :htp/", `strconv.Atoi: parsing "htp": invalid syntax`, web), "ProbeWrongPort" + ready},
		"a chart's default port":         {killed("GET :http/", refused, declares("http", 80), logged("listening on :3000")), "ProbeWrongPort" + liveness},
		"a port for health checks":       {killed("GET :8081/live", refused, web, readiness("GET :8081/ready"), notReady(refused), timed(120, 1, 10, 3)), ""},
		"an undeclared port that worked": {unready("GET :9090/", refused, web, wasReady), ""},
		"a server that is not up":        {unready(http, refused, web), ""},
		"another host":                   {killed("GET db:9090/", refused, web), ""},
		"a sidecar's port": {unready("tcp :15021", refused, web, func(in *Input) {
			in.Pod.Containers = append(in.Pod.Containers, snapshot.Container{Ports: []snapshot.Port{{Number: 15021}}})
		}), ""},

		"HTTPS to HTTP":           {killed(http, "http: server gave HTTP response to HTTPS client"), "ProbeWrongProtocol" + liveness},
		"HTTP to gRPC":            {unready(http, `malformed HTTP response "\x00\x00"`), "ProbeWrongProtocol" + ready},
		"HTTP to Kestrel's gRPC":  {unready(http, status+"400", live("grpc :8080")), "ProbeWrongProtocol" + ready},
		"gRPC to HTTP":            {killed("grpc :8080", noGRPC, web, readiness(http), wasReady), "ProbeWrongProtocol" + liveness},
		"HTTP to Redis":           {unready("GET :6379/", `Get "http://10.1.0.5:6379/": EOF`, live("tcp :6379")), "ProbeWrongProtocol" + ready},
		"a handler that hangs up": {unready(http, `Get "http://10.1.0.5:8080/": EOF`, live("tcp :8080")), ""},
		"a bad request":           {unready(http, status+"400", live("GET :8080/live")), ""},
		"both kinds fail":         {unready("grpc :8080", noGRPC, web, live(http), warnedOf("Unhealthy", "Liveness probe failed: "+refused)), ""},

		"404":                    {killed("GET :8080/health", status+"404", readiness(http), wasReady), "ProbeWrongPath" + liveness},
		"404 for every path":     {killed("GET :8080/live", status+"404", readiness(http), notReady(status+"404")), ""},
		"404 after it was ready": {unready(http, status+"404", wasReady), ""},
		"unwell":                 {killed(http, status+"503", web), ""},

		"killed while starting":      {killed(http, refused, web), "ProbeTooStrict" + liveness},
		"up just too late":           {killed(http, refused, web, logged("listening on :8080")), "ProbeTooStrict" + liveness},
		"up, and hung":               {killed(http, slow, web, logged("listening on :8080")), ""},
		"gRPC to an open port":       {killed("grpc :8080", noGRPC, web, readiness("tcp :8080"), wasReady), ""},
		"a command that is refused":  {killed("exec", "db:5432: connection refused"), ""},
		"ports that are not known":   {unready("GET :http/", refused), ""},
		"next to no time":            {killed("grpc :8080", noGRPC, timed(1, 1, 1, 1), ran(137, 8*time.Second)), "ProbeTooStrict" + liveness},
		"one slow answer kills":      {killed(http, slow, web, timed(60, 1, 2, 1), ran(143, time.Hour)), "ProbeTooStrict" + liveness},
		"a shorter timeout":          {unready(http, slow, live(http), timed(0, 5, 10, 3)), "ProbeTooStrict" + ready},
		"slow for every probe":       {unready(http, slow, web), ""},
		"hung after an hour":         {killed(http, slow, web, ran(143, time.Hour)), ""},
		"it has started in time":     {killed(http, refused, web, ran(143, time.Hour, 30*time.Second)), ""},
		"it ran for a day, unseen":   {killed(http, refused, web, func(in *Input) { in.Pod.Created = failedAt.Add(-24 * time.Hour) }), ""},
		"ten minutes are enough":     {killed(http, refused, web, timed(600, 1, 10, 3), ran(143, 630*time.Second)), ""},
		"it waits for its database":  {killed(http, refused, web, logged("ERROR dial tcp 10.0.4.7:5432: connect: connection refused")), ""},
		"its heap is full":           {killed(http, slow, web, logged("java.lang.OutOfMemoryError: Java heap space")), "HeapExhausted, Deployment shop/web"},
		"the probe's output is gone": {killed("GET :9090/", refused, web, func(in *Input) { in.Warnings = nil }), ""},
	} {
		wantDiagnosis(t, name, c.in, c.want)
	}
}
