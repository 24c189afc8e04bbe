package diagnose

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const web = "Deployment shop/web"

// pendingPod is two minutes old. The scheduler has refused it unless it says nothing.
func pendingPod(said string, changes ...change) *Input {
	in := &Input{Now: failedAt, Cause: event.Unschedulable, Namespace: "shop", Ref: event.Ref{Kind: "Deployment", Name: "web"}, Pod: &snapshot.Pod{
		Phase: "Pending", Created: failedAt.Add(-2 * time.Minute), Scheduling: &snapshot.Scheduling{Scheduler: "default-scheduler"}, Supply: &snapshot.Supply{},
	}}
	if said != "" {
		in.Pod.Unscheduled = &snapshot.Condition{Reason: "Unschedulable",
			Message: "0/9 nodes are available: " + said + ". preemption: 0/9 nodes are available: 9 Insufficient luck."}
	}
	for _, c := range changes {
		c(in)
	}
	return in
}

type objections = snapshot.Objections

func nodeGroup(count int, first string, o objections) change {
	return func(in *Input) {
		in.Pod.Supply.Nodes = append(in.Pod.Supply.Nodes, snapshot.NodeGroup{Objections: o, Count: count, First: first})
	}
}

func deadNode(ago time.Duration, joining bool) change {
	return func(in *Input) {
		in.Pod.Supply.Nodes = append(in.Pod.Supply.Nodes, snapshot.NodeGroup{
			Objections: objections{Condition: "node.kubernetes.io/unreachable"}, Count: 1, First: "dead", Newest: "dead",
			Fault: &snapshot.NodeFault{Unreachable: true, Joining: joining, Zone: "z", Ready: snapshot.Condition{Since: failedAt.Add(-ago)}},
		})
	}
}

func asking(s snapshot.Scheduling) change { return func(in *Input) { in.Pod.Scheduling = &s } }

type scenario struct {
	in   *Input
	want string
}

func play(t *testing.T, scenarios map[string]scenario) {
	t.Helper()
	for name, s := range scenarios {
		wantDiagnosis(t, name, s.in, s.want)
	}
}

func TestPodsThatAreNotScheduled(t *testing.T) {
	const (
		cordon   = "1 node(s) were unschedulable"
		labels   = "3 node(s) didn't match Pod's node affinity/selector"
		taint    = "3 node(s) had untolerated taint {example.com/gpu: yes}"
		masters  = "1 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }"
		anti     = "3 node(s) didn't match pod anti-affinity rules"
		ports    = "3 node(s) didn't have free ports for the requested pod ports"
		spread   = "2 node(s) didn't match pod topology spread constraints"
		lostNode = "1 node(s) had untolerated taint(s), 3 Insufficient cpu"
	)
	open, master := nodeGroup(3, "a", objections{}), nodeGroup(5, "m", objections{ControlPlane: true, Cordoned: true})
	cordoned, tainted := nodeGroup(1, "c", objections{Cordoned: true}), nodeGroup(3, "t", objections{Taint: "gpu"})
	ssd, zoned := asking(snapshot.Scheduling{NodeSelector: []string{"disk=ssd"}}), asking(snapshot.Scheduling{NodeAffinity: "zone in (a)"})
	both := asking(snapshot.Scheduling{NodeSelector: []string{"os=linux"}, NodeAffinity: "zone in (a)"})
	play(t, map[string]scenario{
		"full nodes beside a cordon":   {pendingPod(cordon+", 3 Insufficient cpu", open, cordoned), "InsufficientResources, " + web + ", cpu"},
		"what most nodes lack":         {pendingPod("1 Insufficient cpu, 3 Insufficient example.com/gpu"), "InsufficientResources, " + web + ", example.com/gpu"},
		"two resources":                {pendingPod("3 Insufficient cpu, 3 Insufficient memory"), "InsufficientResources, " + web + ", cpu, memory"},
		"too many pods":                {pendingPod("3 Too many pods"), "InsufficientResources, " + web + ", pods"},
		"a plugin that is not known":   {pendingPod("1 Insufficient cpu, 3 cannot allocate all claims"), ""},
		"full nodes, since cordoned":   {pendingPod("3 Insufficient cpu", cordoned), "NodeCordoned, " + web},
		"a node that has just gone":    {pendingPod(lostNode, open, deadNode(7*time.Minute, false)), "NodeDown, Node dead, kubelet"},
		"a node that went long ago":    {pendingPod(lostNode, open, deadNode(72*time.Hour, false)), "InsufficientResources, " + web + ", cpu"},
		"a node that is joining":       {pendingPod(lostNode, open, deadNode(time.Minute, true)), "InsufficientResources, " + web + ", cpu"},
		"its only node went long ago":  {pendingPod(labels, deadNode(72*time.Hour, false)), "NodeDown, Node dead, kubelet"},
		"its only node's disk is full": {pendingPod(labels, nodeGroup(1, "p", objections{Condition: "node.kubernetes.io/disk-pressure"})), "NodePressure, Node p, ephemeral-storage"},

		"selector":                      {pendingPod(labels, ssd, nodeGroup(3, "a", objections{Selector: "disk"})), "NodeSelectorMismatch, " + web + ", disk"},
		"selector, nodes unseen":        {pendingPod(masters+", "+labels, ssd), "NodeSelectorMismatch, " + web + ", disk"},
		"selector or cordon, unseen":    {pendingPod(cordon+", "+labels, ssd), ""},
		"selector or affinity, unseen":  {pendingPod(labels, both), ""},
		"a node has been labelled":      {pendingPod(labels, ssd, open), ""},
		"the selected node is tainted":  {pendingPod(labels, ssd, tainted, nodeGroup(9, "a", objections{Selector: "disk"})), "TaintNotTolerated, " + web + ", gpu"},
		"affinity beside a selector":    {pendingPod(labels, both, nodeGroup(3, "a", objections{Affinity: "zone"})), "NodeAffinityMismatch, " + web + ", zone"},
		"affinity, nodes unseen":        {pendingPod(labels, zoned), "NodeAffinityMismatch, " + web},
		"only the control plane is met": {pendingPod(labels, zoned, master, nodeGroup(3, "a", objections{Affinity: "zone"})), "NodeAffinityMismatch, " + web + ", zone"},
		"the control plane is meant": {pendingPod(labels, asking(snapshot.Scheduling{NodeSelector: []string{"node-role.kubernetes.io/master="}}),
			master, nodeGroup(3, "a", objections{Selector: "role"})), "NodeCordoned, " + web},
		"a volume in an empty zone": {pendingPod("3 node(s) had volume node affinity conflict", nodeGroup(3, "a", objections{Claim: "data"})),
			"VolumeMismatch, PersistentVolumeClaim shop/data, nodeAffinity"},
		"a volume on a cordoned node": {pendingPod(cordon+", 3 node(s) had volume node affinity conflict", cordoned, nodeGroup(3, "a", objections{Claim: "data"})),
			"NodeCordoned, " + web},

		"taint":                     {pendingPod(cordon+", "+taint, master, tainted), "TaintNotTolerated, " + web + ", gpu"},
		"taint, nodes unseen":       {pendingPod(masters + ", " + taint), "TaintNotTolerated, " + web + ", example.com/gpu"},
		"a taint that is not named": {pendingPod("3 node(s) had untolerated taint(s)"), ""},
		"tainted nodes are too small": {pendingPod(cordon+", "+taint, cordoned, nodeGroup(3, "t", objections{Taint: "gpu", TooSmall: "cpu"})),
			"NodeCordoned, " + web},
		"cordon, nodes unseen": {pendingPod(cordon), "NodeCordoned, " + web},
		"uncordoned since":     {pendingPod(cordon, open), ""},

		"anti-affinity":             {pendingPod("1 Insufficient cpu, "+anti, open), "PodAffinityConflict, " + web + ", podAntiAffinity"},
		"anti-affinity on a few":    {pendingPod(anti+", 6 Insufficient memory", open), "InsufficientResources, " + web + ", memory"},
		"spreading":                 {pendingPod(spread, open), "PodAffinityConflict, " + web + ", topologySpreadConstraints"},
		"spreading into a cordon":   {pendingPod(cordon+", "+spread, open, cordoned), ""},
		"host port":                 {pendingPod(ports, asking(snapshot.Scheduling{HostPorts: []string{"80/TCP"}})), "HostPortInUse, " + web + ", 80/TCP"},
		"a host port that is free":  {pendingPod("3 Insufficient cpu", asking(snapshot.Scheduling{HostPorts: []string{"80/TCP"}})), "InsufficientResources, " + web + ", cpu"},
		"no scheduler":              {pendingPod("", asking(snapshot.Scheduling{Scheduler: "packer"})), "SchedulerSilent, Scheduler packer"},
		"a pod that is seconds old": {pendingPod("", func(in *Input) { in.Pod.Created = failedAt.Add(-5 * time.Second) }), ""},
		"a pod that is withheld":    {pendingPod("", asking(snapshot.Scheduling{Withheld: true})), ""},
	})
	if r := Diagnose(pendingPod(taint, tainted)); r.Node != "t" {
		t.Errorf("the blocking node is %q", r.Node)
	}
}

func TestClaims(t *testing.T) {
	const (
		data    = "PersistentVolumeClaim shop/data"
		absent  = `persistentvolumeclaim "data" not found`
		unbound = "pod has unbound immediate PersistentVolumeClaims"
		noClass = `storageclass.storage.k8s.io "fast" not found`
	)
	claim := func(c snapshot.Claim, differences ...string) change {
		c.Name, c.Presence, c.Phase = "data", snapshot.Exists, "Pending"
		for _, field := range differences {
			c.Nearest, c.Differences = "pv", append(c.Differences, snapshot.Difference{Field: field})
		}
		return func(in *Input) { in.Pod.Supply.Claims = []snapshot.Claim{c} }
	}
	quota := func(used string) change {
		return func(in *Input) {
			in.Pod.Supply.Quotas = []snapshot.Quota{{Name: "disks", Resource: "requests.storage", Hard: "2Gi", Used: used}}
		}
	}
	mounting := func(message string) *Input {
		return pendingPod("", claim(snapshot.Claim{Volume: "pv"}), func(in *Input) {
			in.Cause, in.Message, in.Pod.Scheduling, in.Pod.Node.Name = event.MountFailed, message, nil, "a"
		})
	}
	plain, fast := snapshot.Claim{}, snapshot.Claim{Class: "fast", ClassPresence: snapshot.Missing}
	play(t, map[string]scenario{
		"missing":                    {pendingPod(absent, quota("1Gi")), "ClaimMissing, " + data},
		"created since":              {pendingPod(absent, claim(plain)), ""},
		"missing under a full quota": {pendingPod(absent, quota("2048Mi")), "QuotaExceeded, ResourceQuota shop/disks, requests.storage"},

		"no class":               {pendingPod(unbound, claim(fast, "storageClassName")), "StorageClassMissing, " + data + ", fast"},
		"no class, by an Event":  {pendingPod(unbound, claim(snapshot.Claim{Class: "fast", Warning: noClass})), "StorageClassMissing, " + data + ", fast"},
		"a class made since":     {pendingPod(unbound, claim(snapshot.Claim{Class: "fast", ClassPresence: snapshot.Exists, Warning: noClass})), ""},
		"a class that is unseen": {pendingPod(unbound, claim(snapshot.Claim{Class: "fast"})), ""},
		"no default class": {pendingPod(unbound, claim(snapshot.Claim{WantsDefault: true, ClassPresence: snapshot.Missing}, "storageClassName", "claimRef")),
			"StorageClassMissing, " + data},
		"a class that is only a name": {pendingPod(unbound, claim(fast, "capacity")), "VolumeMismatch, " + data + ", capacity"},

		"a volume that is taken":  {pendingPod(unbound, claim(plain, "claimRef")), "VolumeMismatch, " + data + ", claimRef"},
		"two small differences":   {pendingPod(unbound, claim(plain, "capacity", "accessModes")), "VolumeMismatch, " + data + ", capacity, accessModes"},
		"some other volume":       {pendingPod(unbound, claim(plain, "storageClassName", "claimRef")), ""},
		"about to be bound":       {pendingPod(unbound, claim(snapshot.Claim{Nearest: "pv"})), ""},
		"waiting for its pod":     {pendingPod("3 Insufficient cpu", claim(plain, "capacity")), "InsufficientResources, " + web + ", cpu"},
		"held by another node":    {mounting(`Multi-Attach error for volume "pv" Volume is already used by pod(s) web-1`), "VolumeAttachFailed, " + data},
		"a driver that fails":     {mounting(`AttachVolume.Attach failed for volume "pv" : timed out`), "VolumeAttachFailed, " + data},
		"a volume of other kinds": {mounting(`MountVolume.SetUp failed for volume "logs" : hostPath type check failed`), ""},
	})
}

func TestPodsThatAreNotCreated(t *testing.T) {
	const (
		forbidden = `Error creating: pods "web-1-" is forbidden: `
		quota     = forbidden + "exceeded quota: compute, requested: requests.cpu=1,requests.memory=1Gi, used: requests.cpu=2,requests.memory=1Gi, limited: requests.cpu=2,requests.memory=1Gi"
		account   = forbidden + `error looking up service account shop/robot: serviceaccount "robot" not found`
		over      = "QuotaExceeded, ResourceQuota shop/compute, "
	)
	refused := func(condition string, facts snapshot.Admission, events ...Warning) *Input {
		return &Input{Now: failedAt, Cause: event.CreateFailed, Namespace: "shop", Ref: event.Ref{Kind: "Deployment", Name: "web"}, Warnings: events,
			Workload: &snapshot.Workload{CreateFailure: &snapshot.Condition{Message: condition, Since: failedAt.Add(-time.Minute)}, Admission: &facts}}
	}
	limits := func(cpu, memory string) snapshot.Admission {
		return snapshot.Admission{Quotas: []snapshot.Quota{
			{Name: "compute", Resource: "requests.cpu", Used: "2", Hard: cpu}, {Name: "compute", Resource: "requests.memory", Used: "1Gi", Hard: memory}}}
	}
	var unseen snapshot.Admission
	play(t, map[string]scenario{
		"quota":                {refused(quota, unseen), over + "requests.cpu, requests.memory"},
		"one limit was raised": {refused(quota, limits("3", "1536Mi")), over + "requests.memory"},
		"both were raised":     {refused(quota, limits("3", "2Gi")), ""},
		"the quota is gone":    {refused(quota, snapshot.Admission{AllQuotas: true}), ""},
		"a newer refusal":      {refused(account, unseen, Warning{Reason: "FailedCreate", Message: quota, Last: failedAt}), over + "requests.cpu, requests.memory"},
		"an older refusal": {refused(account, unseen, Warning{Reason: "FailedCreate", Message: quota, Last: failedAt.Add(-5 * time.Minute)}),
			"ServiceAccountMissing, ServiceAccount shop/robot"},
		"the account was made":    {refused(account, snapshot.Admission{Account: "robot", AccountPresence: snapshot.Exists}), ""},
		"another account is used": {refused(account, snapshot.Admission{Account: "other"}), ""},
		"a webhook says no":       {refused(`admission webhook "v.example.com" denied the request: `+quota, unseen), "AdmissionDenied, Webhook v.example.com"},
		"pod security":            {refused(forbidden+`violates PodSecurity "restricted:latest": privileged`, unseen), "AdmissionDenied, " + web + ", PodSecurity"},
		"a quota needs limits":    {refused(forbidden+"failed quota: compute: must specify limits.cpu for: app", unseen), "AdmissionDenied, " + web + ", limits.cpu"},
		"a webhook is down": {refused(`Internal error occurred: failed calling webhook "m.example.com": failed to call webhook: no endpoints available`, unseen),
			"WebhookUnreachable, Webhook m.example.com"},
		"the API server is slow":      {refused("Error creating: Internal error occurred: resource quota evaluation timed out", unseen), ""},
		"the namespace is going away": {refused(forbidden+"unable to create new content in namespace shop because it is being terminated", unseen), ""},
	})
}

func TestNodes(t *testing.T) {
	node := func(n snapshot.Node) *Input {
		n.Name = "a"
		return &Input{Cause: event.NodeLost, Ref: event.Ref{Kind: "Node", Name: "a"}, Node: &n}
	}
	notReady := func(message string) *Input {
		return node(snapshot.Node{Known: true, Ready: snapshot.Condition{Message: message}})
	}
	onNode := func(cause event.Cause, message string, fault *snapshot.NodeFault) *Input {
		return &Input{Cause: cause, Pod: &snapshot.Pod{Message: message, Node: snapshot.PodNode{Name: "a", Fault: fault}}}
	}
	play(t, map[string]scenario{
		"silent":             {node(snapshot.Node{Known: true, Unreachable: true}), "NodeDown, Node a, kubelet"},
		"runtime":            {notReady("[container runtime is down, container runtime network not ready]"), "NodeDown, Node a, runtime"},
		"network":            {notReady("container runtime network not ready: NetworkReady=false"), "NodeDown, Node a, network"},
		"ready again":        {node(snapshot.Node{Known: true, Ready: snapshot.Condition{True: true}}), ""},
		"unseen":             {node(snapshot.Node{}), ""},
		"a pod that waits":   {onNode(event.SandboxFailed, "", &snapshot.NodeFault{Unreachable: true}), "NodeDown, Node a, kubelet"},
		"a pod that crashed": {onNode(event.AbnormalExit, "", &snapshot.NodeFault{Unreachable: true}), ""},
		"evicted":            {onNode(event.Evicted, "The node was low on resource: memory. Threshold quantity: 100Mi", nil), "NodePressure, Node a, memory"},
		"turned away":        {onNode(event.Rejected, "Pod was rejected: The node had condition: [DiskPressure]. ", nil), "NodePressure, Node a, ephemeral-storage"},
		"over its own limit": {onNode(event.Evicted, "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi.", nil), ""},
	})
	if r := Diagnose(node(snapshot.Node{Known: true, Zone: "z"})); r.Zone != "z" {
		t.Errorf("the zone is %q", r.Zone)
	}
}
