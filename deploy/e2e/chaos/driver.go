package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// recoverAfter is the policy's. Within a spell of crashes no pod is well for more than a blip.
const (
	recoverAfter = 6 * time.Second
	blip         = time.Second
)

// listedWarning is the reason of a harmless Event on each chronic workload. After its first snapshot it shows only in lists.
const listedWarning = "DNSConfigForming"

// sharers is how many workloads need one dependency. Half of all need one, and most of their crashes name it.
const sharers = 8

// role is the kind of story that a workload plays.
type role int

const (
	// ordinary crashes for a spell or two, and heals.
	ordinary role = iota
	// chronic crashes for as long as faults go on, so that each fault meets traffic in each namespace.
	chronic
	// stubborn crashes early and lies still through every fault, which none may take for a recovery.
	stubborn
	// bystander only has its pods replaced, and must never be mentioned.
	bystander
)

var exits = []struct {
	harness.Exit
	cause event.Cause
}{
	{harness.OOM, event.OOMKilled},
	{harness.Failure, event.AbnormalExit},
	{harness.Exit{Code: 139, Reason: "Error"}, event.AbnormalExit},
}

// actor plays one workload and keeps its record.
type actor struct {
	role     role
	random   *rand.Rand
	workload *harness.Workload
	record   *workloadRecord
	stage    *stage
}

// stage tells the actors the time.
type stage struct {
	t      *failFast
	length time.Duration
	// faultsOver is closed when the last fault has been mended.
	faultsOver chan struct{}
}

// cast creates the workloads that will crash, and a tenth as many bystanders.
func cast(s *stage, namespaces []*harness.Namespace, workloads int, seed uint64) []*actor {
	actors := make([]*actor, workloads+workloads/10)
	var crew []func()
	for first, ns := range namespaces {
		crew = append(crew, func() {
			for i := first; i < len(actors); i += len(namespaces) {
				a := &actor{stage: s, random: rand.New(rand.NewPCG(seed, uint64(i)))}
				switch {
				case i < len(namespaces):
					a.role = chronic
				case i >= workloads:
					a.role = bystander
				case a.random.IntN(8) == 0:
					a.role = stubborn
				}
				a.deploy(ns, fmt.Sprintf("app-%d", i))
				if i%2 == 0 {
					a.record.dependency = fmt.Sprintf("10.200.%d.1:5432", i/(2*sharers))
				}
				actors[i] = a
			}
		})
	}
	s.t.together(crew...)
	return actors
}

func (a *actor) deploy(ns *harness.Namespace, name string) {
	a.workload = ns.Deploy(harness.Spec{
		Name:     name,
		Replicas: pick(a.random, 1, 1, 1, 2),
		Stateful: a.random.IntN(4) == 0,
		Skew:     pick(a.random, 0, 0, 0, time.Hour, -time.Hour),
	})
	if a.role == chronic {
		a.workload.Pods[0].Event(corev1.EventTypeWarning, listedWarning, "Nameserver limits were exceeded, some nameservers have been omitted")
	}
	a.record = &workloadRecord{namespace: ns.Name, name: name, uid: a.workload.UID}
	a.note(time.Now(), false)
}

func (a *actor) play() {
	switch a.role {
	case ordinary:
		a.pause(0, a.stage.length)
		a.spell()
		if a.random.IntN(5) == 0 {
			a.heal()
			a.pause(blip, 3*recoverAfter)
			a.spell()
		}
		a.finish()
	case chronic:
		for !a.faultsOver() {
			a.crash()
			a.pause(time.Second, 5*time.Second)
		}
		a.crash()
		a.heal()
	case stubborn:
		a.pause(0, a.stage.length/4)
		a.spell()
		a.stage.t.wait(a.stage.faultsOver)
		a.finish()
	case bystander:
		a.pause(0, a.stage.length)
		if a.workload.Stateful {
			a.replace(0)
		} else {
			a.remove(a.workload.Pods, a.workload.RolloutRestart)
		}
	}
}

func (a *actor) faultsOver() bool {
	select {
	case <-a.stage.faultsOver:
		return true
	default:
		return false
	}
}

func (a *actor) pause(least, most time.Duration) { a.stage.t.sleep(between(a.random, least, most)) }

func (a *actor) spell() {
	for range 1 + a.random.IntN(4) {
		a.crash()
		a.pause(blip/10, 4*time.Second)
	}
}

// crash ends a container once or twice, in one of the forms that a kubelet shows, and leaves it down.
func (a *actor) crash() {
	pod := pick(a.random, a.workload.Pods...)
	switch a.random.IntN(4) {
	case 0:
		a.end(pod, pod.Crash)
	case 1:
		a.end(pod, pod.Crash)
		a.act(pod.BackOff)
	case 2:
		if !pod.Running() {
			a.act(pod.Restart)
			a.pause(0, blip)
		}
		a.end(pod, pod.Crash)
	case 3:
		a.end(pod, pod.CrashAndRestart)
		a.pause(0, blip)
		a.end(pod, pod.Crash)
	}
}

// finish ends the failure in one of three ways.
func (a *actor) finish() {
	switch a.random.IntN(5) {
	case 0:
		a.record.deletedAt = time.Now()
		a.remove(a.workload.Pods, a.workload.Delete)
	case 1:
		for i := range a.workload.Pods {
			a.replace(i)
		}
	default:
		a.heal()
	}
}

func (a *actor) heal() {
	for _, pod := range a.workload.Pods {
		if !pod.Running() {
			a.act(pod.Restart)
		}
	}
}

func (a *actor) replace(i int) {
	a.remove(a.workload.Pods[i:i+1], func() { a.workload.Replace(i) })
}

func (a *actor) remove(pods []*harness.Pod, action func()) {
	for _, pod := range pods {
		record := a.recordOf(pod)
		record.deleted = true
		record.forget(time.Now(), func(string) bool { return false })
	}
	a.act(action)
}

func (a *actor) end(pod *harness.Pod, how func(harness.Exit)) {
	exit, began := pick(a.random, exits...), time.Now()
	if a.record.dependency != "" && a.random.IntN(6) > 0 {
		exit.Exit, exit.cause = harness.Failure, event.AbnormalExit
		exit.Log = "fatal: dial tcp " + a.record.dependency + ": connect: connection refused"
	}
	how(exit.Exit)
	record := a.recordOf(pod)
	record.ends = append(record.ends, &end{
		containerID: pod.RunID(len(record.ends)), cause: exit.cause, exitCode: int(exit.Code), write: span{began, time.Now()},
	})
	a.note(began, true)
}

func (a *actor) act(action func()) {
	began := time.Now()
	action()
	a.note(began, false)
}

// note brings the record up to date after an action. In doubt a workload was well, and an end was gone.
func (a *actor) note(began time.Time, crashed bool) {
	well := true
	for _, pod := range a.workload.Pods {
		record := a.recordOf(pod)
		if record == nil {
			record = &podRecord{name: pod.Name, uid: pod.UID}
			a.record.pods = append(a.record.pods, record)
		}
		record.restarts = pod.RestartCount()
		record.forget(began, pod.Shows)
		well = well && pod.Running()
	}
	spans := a.record.well
	wasWell := len(spans) > 0 && spans[len(spans)-1].to.IsZero()
	if wasWell && crashed {
		spans[len(spans)-1].to = time.Now()
	}
	if well && len(a.workload.Pods) > 0 && (crashed || !wasWell) {
		a.record.well = append(a.record.well, span{from: began})
	}
}

func (a *actor) recordOf(pod *harness.Pod) *podRecord {
	if i := slices.IndexFunc(a.record.pods, func(p *podRecord) bool { return p.uid == pod.UID }); i >= 0 {
		return a.record.pods[i]
	}
	return nil
}

func (p *podRecord) forget(at time.Time, shown func(containerID string) bool) {
	for _, e := range p.ends {
		if e.goneAt.IsZero() && !shown(e.containerID) {
			e.goneAt = at
		}
	}
}

func pick[V any](random *rand.Rand, values ...V) V { return values[random.IntN(len(values))] }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Float64()*float64(most-least))
}
