// Package chaos crashes and heals workloads while it breaks everything that crashfeed runs on, and then compares
// its own record with what came out. Run it with make chaos.
package chaos

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// span is a stretch of the machine's own time. One with no end still lasts.
type span struct{ from, to time.Time }

// truth is what the run did, noted without asking crashfeed.
type truth struct {
	workloads []*workloadRecord
	faults    []injected
	// emitterKills holds the moments at which an emitter was killed, or paused past its lease.
	emitterKills []time.Time
	// emitterResumes holds those at which a paused one went on.
	emitterResumes []time.Time
}

type workloadRecord struct {
	namespace, name, uid string
	pods                 []*podRecord
	// well holds the stretches in which every pod was ready and none crashed.
	well      []span
	deletedAt time.Time
	// dependency is the address that its logs blame, if any.
	dependency string
}

type podRecord struct {
	name, uid string
	restarts  int
	deleted   bool
	// ends is indexed by run.
	ends []*end
}

// end is one abnormal end of a container.
type end struct {
	containerID string
	cause       event.Cause
	exitCode    int
	// write is the request that told the API server.
	write span
	// goneAt is when the pod's status ceased to show it, if it has.
	goneAt time.Time
}

// injected is one fault, from its start until all that it broke was running again.
type injected struct {
	fault
	span
}

// outcome is what came out of crashfeed.
type outcome struct {
	stream     []harness.Published
	webhook    []harness.Delivery
	pager      []harness.Told
	kubeEvents []corev1.Event
	// pods and incidents are the api's.
	pods      []client.Pod
	incidents []event.Incident
}
