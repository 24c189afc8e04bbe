package diagnose

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const loginRefused = `FATAL: password authentication failed for user "shop"`

func probeRefused(probe string) change {
	return warnedOf("Unhealthy", probe+" probe failed: dial tcp 10.244.0.7:8080: connect: connection refused")
}

func TestTheLogOfAProcessThatIsNotReady(t *testing.T) {
	const away = "ERROR dial tcp db:5432: connect: connection refused"
	answers := func(status string) change {
		return warnedOf("Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: "+status)
	}
	for name, c := range map[string]struct {
		probe change
		log   string
		want  event.Reason
	}{
		"it waits for a server":     {probeRefused("Readiness"), away, event.DependencyUnreachable},
		"it says that it is unwell": {answers("503"), "listening on :8080\n" + loginRefused, event.LoginRefused},
		"the probe's path is wrong": {answers("404"), away, ""},
		"it listens elsewhere":      {probeRefused("Readiness"), "listening on :9090\n" + away, ""},
		"it lacks a local agent":    {probeRefused("Readiness"), "ERROR dial tcp 127.0.0.1:4317: connect: connection refused", ""},
		"it logs any other error":   {probeRefused("Readiness"), "ERROR open /tmp/cache: permission denied", ""},
	} {
		var got event.Reason
		if r := StillRunning(failingContainer(event.ReadinessProbeFailed, c.probe), &snapshot.Log{Text: c.log}); r != nil {
			got = r.Reason
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAProbeKillsAProcessThatCannotLogIn(t *testing.T) {
	killed := func(probe change) *Input {
		return failingContainer(event.LivenessProbeFailed, ran(137, 3*time.Minute), probe, logged(loginRefused))
	}
	wantDiagnosis(t, "before it listens", killed(probeRefused("Liveness")), "LoginRefused, Deployment shop/web")
	wantDiagnosis(t, "while it serves", killed(warnedOf("Unhealthy", "Liveness probe failed: HTTP probe failed with statuscode: 500")), "")
}

func TestTwoContainersDeclareOnePort(t *testing.T) {
	beside := func(port int32) change {
		return func(in *Input) {
			in.Pod.Containers = append(in.Pod.Containers, snapshot.Container{Name: "proxy", Running: true, StartedAt: failedAt.Add(-time.Minute)})
			in.Container = &in.Pod.Containers[0]
			in.Container.Ports, in.Pod.Containers[1].Ports = []snapshot.Port{{Number: 8080}}, []snapshot.Port{{Number: port}}
		}
	}
	exits := func(changes ...change) *Input { return failingContainer(event.AbnormalExit, changes...) }
	wantDiagnosis(t, "the same port", exits(ran(1, time.Second), beside(8080)), "PortInUse, Deployment shop/web, 8080")
	wantDiagnosis(t, "another port", exits(ran(1, time.Second), beside(9090)), "")
	wantDiagnosis(t, "after serving", exits(ran(1, time.Hour), beside(8080)), "")
	wantDiagnosis(t, "its log says otherwise", exits(ran(1, time.Second), beside(8080), logged("FATAL no licence")), "")
}
