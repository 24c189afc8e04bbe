package diagnose

import (
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// The rules that need a Service or a ConfigMap are tested together with the watcher, in the package scenarios.

func TestADatabaseThatRefusesItsOwnProbe(t *testing.T) {
	probed := func(port int32, output string) *Input {
		return failingContainer(event.ReadinessProbeFailed, warnedOf("Unhealthy", "Readiness probe failed: "+output), func(in *Input) {
			in.Container.Readiness, in.Container.Ports = "exec", []snapshot.Port{{Number: port}}
		})
	}
	const full = "ERROR 1040 (HY000): Too many connections"
	wantDiagnosis(t, "the server", probed(3306, full), "DependencyOverloaded, Deployment shop/web")
	wantDiagnosis(t, "a client", probed(8080, full), "")
	wantDiagnosis(t, "a proxy", probed(5432, `connection to server at "db", port 5432 failed: FATAL: sorry, too many clients already`), "")
	wantDiagnosis(t, "another error", probed(3306, "ERROR 1053 (08S01): Server shutdown in progress"), "")
}
