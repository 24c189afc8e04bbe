package soak

import (
	"fmt"
	"path"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

const (
	namespaces, lastingWorkloads = 4, 24
	// A lasting workload is down for so many rounds.
	downRounds = 3
	// A passing workload rolls out, crashes and is deleted at these ages, in rounds.
	rolloutAge, crashAge, deletionAge = 2, 4, 7
)

// churn changes a cluster in rounds. After the first few, each round takes away as much as it adds.
type churn struct {
	t          testing.TB
	kube       *harness.Kube
	namespaces []*harness.Namespace
	lasting    []*harness.Workload
	// looping crashes in every round, so its incident stays open.
	looping *harness.Pod
	// passing holds the workloads that come and go, by the round that made them. No name is used twice.
	passing map[int]*harness.Workload
	rounds  int

	crashes int
}

func startChurn(t testing.TB, kube *harness.Kube) *churn {
	t.Helper()
	c := &churn{t: t, kube: kube, passing: map[int]*harness.Workload{}}
	for n := range namespaces {
		c.namespaces = append(c.namespaces, kube.Namespace(t, "team-"+strconv.Itoa(n)))
		kube.Create(t, c.collection(n, "configmaps"), settings(0))
	}
	for n := range lastingWorkloads {
		c.lasting = append(c.lasting, c.deploy(n, "lasting-"+strconv.Itoa(n)))
	}
	c.looping = c.deploy(0, "looping").Pods[0]
	return c
}

func (c *churn) collection(n int, resource string) string {
	return path.Join("/api/v1/namespaces", c.namespaces[n%namespaces].Name, resource)
}

func settings(version int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"VERSION": strconv.Itoa(version)}}
}

// deploy makes a Deployment and its Service.
func (c *churn) deploy(n int, name string) *harness.Workload {
	c.kube.Create(c.t, c.collection(n, "services"), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": name}, Ports: []corev1.ServicePort{{Port: 80}}},
	})
	return c.namespaces[n%namespaces].Deploy(harness.Spec{Name: name, Replicas: 2, Probed: true})
}

func (c *churn) round() {
	c.changeLasting(c.rounds)
	c.changePassing(c.rounds)
	c.looping.CrashAndRestart(harness.Failure)
	c.crashes++
	c.kube.Update(c.t, c.collection(c.rounds, "configmaps"), settings(c.rounds+1))
	c.rounds++
}

// changeLasting has neighbours fail on the same address, so that outages form and end.
func (c *churn) changeLasting(round int) {
	crashing := c.lasting[round%lastingWorkloads].Pods[1]
	crashing.Crash(harness.Exit{Code: 1, Reason: "Error", Log: fmt.Sprintf("fatal: dial tcp 10.200.0.7:%d: connect: connection refused", 1024+round/4%60000)})
	crashing.BackOff()
	c.crashes++
	if round >= downRounds {
		c.lasting[(round-downRounds)%lastingWorkloads].Pods[1].Restart()
	}
	c.lasting[(round+lastingWorkloads/2)%lastingWorkloads].Replace(0)
}

func (c *churn) changePassing(round int) {
	c.passing[round] = c.deploy(round, "passing-"+strconv.Itoa(round))
	if w := c.passing[round-rolloutAge]; w != nil {
		w.RolloutRestart()
	}
	if w := c.passing[round-crashAge]; w != nil {
		w.Pods[0].Crash(harness.OOM)
		c.crashes++
	}
	if born := round - deletionAge; c.passing[born] != nil {
		c.kube.Delete(c.t, c.collection(born, "services"), c.passing[born].Name, 0)
		c.passing[born].Delete()
		delete(c.passing, born)
	}
}
