package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/client"
)

func killWatcher(r *rig, random *rand.Rand) {
	leader, _ := r.watchers()
	leader.Kill()
	r.linger(random)
	r.start(leader)
}

func killAny(service string) func(*rig, *rand.Rand) {
	return func(r *rig, random *rand.Rand) {
		replica := pick(random, r.replicas[service]...)
		replica.Kill()
		r.noteKill(service)
		r.linger(random)
		r.start(replica)
	}
}

// killAt has a replica kill itself at a failpoint.
func killAt(service string, breaks part, place string) fault {
	return fault{name: service + "-killed-once-" + place, breaks: []part{breaks}, inject: func(r *rig, random *rand.Rand) {
		i, failpoint := random.IntN(2), service+"."+place
		replica, other := r.replicas[service][i], r.replicas[service][1-i]
		hits := len(replica.LinesWith("failpoint " + failpoint))
		replica.Stop()
		replica.Start(r.failpoints(fmt.Sprintf("%s:%d", failpoint, 1+random.IntN(8))))
		// In a small run all the traffic can fall to the other replica, which then has to step aside.
		armed := time.Now()
		harness.Await(r.t, "failpoint "+failpoint, func() error {
			if time.Since(armed) > 10*time.Second && other.Running() {
				other.Stop()
			}
			return harness.Want(replica.Running(), false)
		})
		r.noteKill(service)
		if !other.Running() {
			r.start(other)
		}
		if len(replica.LinesWith("failpoint "+failpoint)) == hits {
			r.t.Fatalf("the %s ended with %v before failpoint %s", service, replica.Wait(), failpoint)
		}
		r.start(replica)
	}}
}

func pauseWatcher(r *rig, random *rand.Rand) {
	leader, standby := r.watchers()
	leader.Signal(syscall.SIGSTOP)
	standby.AwaitMetric(harness.Leading, 1)
	r.linger(random)
	leader.Signal(syscall.SIGCONT)
	leader.AwaitMetric(harness.Leading, 0)
}

func pauseClassifier(r *rig, random *rand.Rand) {
	replicas, i := r.replicas[harness.Classifier], random.IntN(2)
	paused, other := replicas[i], replicas[1-i]
	paused.Await("to own a partition", func() error {
		owned, err := paused.Metric(harness.PartitionsOwned(harness.Classifier))
		if err != nil {
			return err
		}
		return harness.Want(owned > 0, true)
	})
	paused.Signal(syscall.SIGSTOP)
	other.AwaitMetric(harness.PartitionsOwned(harness.Classifier), harness.Partitions)
	r.linger(random)
	paused.Signal(syscall.SIGCONT)
}

// pauseEmitter lasts until the other replica has all the work. A send that was in flight may repeat, as at a kill.
func pauseEmitter(r *rig, random *rand.Rand) {
	replicas, i := r.replicas[harness.Emitter], random.IntN(2)
	paused, other := replicas[i], replicas[1-i]
	owned := harness.PartitionsOwned(harness.Emitter)
	// The webhook, the pager and the Kubernetes Events each have every partition.
	const all = 3 * harness.Partitions
	paused.Await("to own a partition", func() error {
		n, err := paused.Metric(owned)
		return errors.Join(err, harness.Want(n > 0, true))
	})
	paused.Signal(syscall.SIGSTOP)
	r.noteKill(harness.Emitter)
	other.AwaitMetric(owned, all)
	r.linger(random)
	r.emitterResumes = append(r.emitterResumes, time.Now())
	paused.Signal(syscall.SIGCONT)
}

// skewWatcher hands the lead to a watcher whose clock is ten minutes off, and back to one whose clock is right.
func skewWatcher(failpoint string) func(*rig, *rand.Rand) {
	return func(r *rig, random *rand.Rand) {
		leader, skewed := r.watchers()
		skewed.Stop()
		skewed.Start(r.failpoints(failpoint))
		skewed.AwaitOK("/readyz")
		leader.Stop()
		skewed.AwaitMetric(harness.Leading, 1)
		r.start(leader)
		r.t.sleep(between(random, 3*time.Second, recoverAfter))
		skewed.Stop()
		r.start(skewed)
	}
}

func restartAPIServer(r *rig, _ *rand.Rand) { r.kube.Restart(r.t) }

// revokeRights has a leader list, and incidents open and end, with no right to see Deployments or StatefulSets.
func revokeRights(r *rig, random *rand.Rand) {
	restore := r.home.Revoke(harness.Watcher, "deployments", "statefulsets")
	leader, standby := r.watchers()
	for _, watcher := range []*harness.Program{standby, leader} {
		watcher.Stop()
		r.start(watcher)
	}
	r.awaitUnseen("statefulsets", true)
	r.t.sleep(recoverAfter)
	r.linger(random)
	restore()
	r.awaitUnseen("statefulsets", false)
}

// awaitUnseen asks whichever api is up.
func (r *rig) awaitUnseen(resource string, unseen bool) {
	harness.Await(r.t, fmt.Sprintf("the status to say that unseen is %t of %s", unseen, resource), func() (err error) {
		for _, api := range r.replicas[harness.API] {
			var status client.Status
			if status, err = harness.GetJSON[client.Status](api, "/api/v1/status"); err == nil {
				return harness.Want(len(status.Sources) == 1 && slices.Contains(status.Sources[0].Unseen, resource) == unseen, true)
			}
		}
		return err
	})
}

// expireWatches keeps the services away while pods change and the API server forgets its history.
func expireWatches(r *rig, random *rand.Rand) {
	r.kubeProxy.Cut()
	newestSeen := r.kube.PodsVersion(r.t)
	r.linger(random)
	harness.Await(r.t, "a pod to change", func() error { return harness.Want(r.kube.PodsVersion(r.t) != newestSeen, true) })
	r.kube.Restart(r.t)
	harness.Await(r.t, "410 Gone for a watch from before", func() error { return harness.Want(r.kube.WatchExpired(r.t, newestSeen), true) })
	r.kubeProxy.Mend()
}

// silenceConnections lasts until the leader has noticed by itself, so that no other fault's restart does that for it.
func silenceConnections(r *rig, random *rand.Rand) {
	r.linger(random) // The last fault may have left it without a connection.
	leader, _ := r.watchers()
	leader.AwaitOK("/readyz")
	noticed := func() int { return len(leader.LinesWith("the connection went silent")) }
	before := noticed()
	leader.Await("to give up its silent connection", func() error {
		if noticed() == before && r.kubeProxy.Silent() == 0 {
			r.kubeProxy.Silence()
		}
		return harness.Want(noticed() > before, true)
	})
}
