package engine_test

import (
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// cluster has one workload of every kind, and knows what is really wrong with each.
type cluster struct {
	*story.Story
	slots   []*slot
	crashes int
	serial  int
	stalls  bool
}

// slot is the place of one pod, one batch workload or one node.
type slot struct {
	// path is the incident's. Two slots share one if their workload has two pods.
	path    string
	actions []string
	owner   *story.Workload
	options []story.Option
	pod     *story.Pod
	node    *story.Node
	cron    *story.CronJob
	tenant  string

	// fault is what is wrong now, if anything. It must be reported once it has been watched for patience.
	fault    string
	patience time.Duration
	// shownBy is the kind of object without which the fault cannot be seen, beside pods.
	shownBy string
	// harmed is true once anything has gone wrong here.
	harmed bool
}

var (
	podActions   = []string{"crash", "oom", "probe-kill", "unready", "heal", "heal", "relabel"}
	ownedActions = append([]string{"replace", "no-image", "no-node", "evict"}, podActions...)
)

func newCluster(s *story.Story) *cluster {
	c := &cluster{Story: s}
	add := func(owner *story.Workload, tenant string, actions []string, options ...story.Option) *slot {
		sl := &slot{path: "shop/" + owner.Chain.Workload.Name, owner: owner, tenant: tenant, actions: actions, options: options}
		c.slots = append(c.slots, sl)
		return sl
	}
	web, db := s.Workload("Deployment", "web", 2), s.Workload("StatefulSet", "db", 2)
	db.Labels = map[string]string{"team": "data"}
	db.Update()
	add(web, "acme", ownedActions)
	add(web, "globex", ownedActions)
	add(db, "acme", ownedActions, story.Index(0))
	add(db, "acme", append([]string{"no-quota", "no-quota"}, ownedActions...), story.Index(1))
	add(s.Workload("DaemonSet", "agent", 1), "ops", ownedActions)
	add(s.Workload("ReplicaSet", "plain", 1), "ops", ownedActions)
	add(s.Owner("example.com/v1", "Database", "orders"), "ops", ownedActions)
	add(s.Owner("v1", "Pod", "bare"), "ops", podActions)
	add(s.Owner("v1", "Pod", "static"), "ops", podActions, func(p *story.Pod) { p.Static = true })
	for _, sl := range c.slots {
		c.spawn(sl).Start()
	}
	add(s.Workload("CronJob", "backup", 1), "ops", []string{"run-fails", "run-overdue", "heal"}, story.RunOnce)
	add(s.Workload("Job", "import", 1), "ops", []string{"run-fails", "run-overdue", "heal"}, story.RunOnce)

	// The workload on the node has a pod elsewhere too, so that only the node has an incident.
	node, spread := s.Node("n1"), s.Workload("Deployment", "spread", 2)
	spread.Pod("spread-a", story.On(node)).Start()
	spread.Pod("spread-b").Start()
	c.slots = append(c.slots, &slot{path: "n1", node: node, actions: []string{"power-off", "heal"}})
	return c
}

func (c *cluster) spawn(sl *slot) *story.Pod {
	c.serial++
	options := append([]story.Option{story.Probed, story.Label("tenant", sl.tenant)}, sl.options...)
	sl.pod = sl.owner.Pod(fmt.Sprint(sl.owner.Chain.Workload.Name, "-", c.serial), options...)
	return sl.pod
}

func (sl *slot) fail(fault string, patience time.Duration, shownBy string) {
	sl.fault, sl.patience, sl.shownBy, sl.harmed = fault, patience, shownBy, true
}

// apply reports whether the action may have ended the slot's last fault.
func (c *cluster) apply(sl *slot, action string) (interrupted bool) {
	switch {
	case sl.cron != nil:
		return c.applyToCron(sl, action)
	case sl.node != nil:
		return c.applyToNode(sl, action)
	case sl.owner.Chain.Workload.Kind == "Job", sl.owner.Chain.Workload.Kind == "CronJob":
		return c.applyToBatch(sl, action)
	case action == "relabel":
		if sl.pod != nil {
			sl.tenant = map[string]string{"acme": "globex", "globex": "ops", "ops": "acme"}[sl.tenant]
			story.Label("tenant", sl.tenant)(sl.pod)
			sl.pod.Update()
		}
		return false
	}
	c.applyToPod(sl, action)
	c.Wait(second)
	c.complain()
	return true
}

func (c *cluster) applyToPod(sl *slot, action string) {
	if sl.pod == nil {
		c.spawn(sl)
		sl.owner.Lacking = false
		sl.owner.Update()
	}
	if sl.owner.PastDeadline != nil {
		sl.owner.PastDeadline = nil
		sl.owner.Update()
	}
	p := sl.pod
	if sl.fault = ""; !p.App.Running {
		p.Unscheduled, p.Node.Name = nil, "node-0"
		p.Start()
	}
	c.Wait(second)
	switch action {
	case "crash":
		p.ExitLogged(1).Log("secret of " + sl.tenant)
		p.WaitFor("CrashLoopBackOff", "")
		sl.fail(action, 0, "")
		c.crashes++
	case "oom":
		p.Exit(137, "OOMKilled")
		sl.fail(action, 0, "")
		c.crashes++
	case "probe-kill":
		p.Killing(livenessKill).Exit(137, "Error").Start()
		sl.harmed = true
		c.crashes++
	case "unready":
		p.SetReady(false)
		sl.fail(action, 5*minute, "")
	case "heal":
		p.SetReady(true)
	case "replace":
		p.Delete()
		c.spawn(sl).Start()
	case "no-image":
		p.Delete()
		c.spawn(sl).WaitFor("ImagePullBackOff", "")
		sl.fail(action, minute, "")
	case "no-node":
		p.Delete()
		p = c.spawn(sl)
		p.Node.Name, p.Unscheduled = "", &snapshot.Condition{Reason: "Unschedulable", Since: c.Now}
		p.Update()
		sl.fail(action, 5*minute, "")
	case "evict":
		p.Warn("Evicted", "low on memory").Exit(137, "Error").Finish("Failed", "Evicted", "low on memory")
		c.spawn(sl).Start()
		sl.harmed = true
		c.crashes++
	case "no-quota":
		p.Delete()
		c.Wait(second)
		sl.pod, sl.owner.Lacking = nil, true
		sl.owner.Update()
		sl.owner.Warn("FailedCreate", "exceeded quota")
		sl.fail(action, minute, "Event")
	default:
		c.stall(sl, action)
	}
}

func (c *cluster) applyToBatch(sl *slot, action string) (interrupted bool) {
	w := sl.owner
	isJob := w.Chain.Workload.Kind == "Job"
	c.Wait(second)
	switch {
	case isJob && (sl.fault == "") == (action == "heal"):
		return false // A Job fails once.
	case isJob && action == "heal":
		w.Delete()
		sl.pod.Vanish()
		sl.owner, sl.fault = c.Workload("Job", "import", 1), ""
		return true
	}
	p := c.spawn(sl).Start()
	c.Wait(second)
	run := &snapshot.FailedRun{Name: p.Name, UID: "job-" + p.UID, Reason: "BackoffLimitExceeded", At: c.Now}
	switch action {
	case "heal":
		p.Exit(0, "Completed").Finish("Succeeded", "", "")
		w.LastSuccess, sl.fault = c.Now, ""
	case "run-fails":
		p.Exit(1, "Error").Finish("Failed", "", "")
		w.FailedRun = run
		sl.fail(action, 0, "")
		c.crashes++
	case "run-overdue":
		p.Delete()
		run.Reason, w.FailedRun = "DeadlineExceeded", run
		sl.fail(action, 0, "Job")
	}
	w.Update()
	return action == "heal"
}

func (c *cluster) applyToNode(sl *slot, action string) (interrupted bool) {
	switch {
	case action == "power-off" && sl.fault == "":
		sl.node.PowerOff()
		sl.fail(action, 30*second, "")
	case action == "heal" && sl.fault != "":
		sl.node.Boot()
		sl.fault = ""
		c.crashes++
		return true
	}
	return false
}

// complain repeats the Warnings of controllers, which try again after each change and each back-off.
func (c *cluster) complain() {
	for _, sl := range c.slots {
		if sl.fault == "no-quota" {
			sl.owner.Warn("FailedCreate", "exceeded quota")
		}
	}
}
