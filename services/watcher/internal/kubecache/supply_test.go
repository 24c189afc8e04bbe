package kubecache

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func amount(name corev1.ResourceName, quantity string) corev1.ResourceList {
	return corev1.ResourceList{name: resource.MustParse(quantity)}
}

func refusedPod(claims ...string) *corev1.Pod {
	p := apitest.Pod("a", "")
	p.Spec.NodeName, p.Status = "", corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}}
	for _, claim := range claims {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}})
	}
	return p
}

func worker(name string, labels map[string]string, taints ...string) *corev1.Node {
	n := apitest.Node(corev1.ConditionTrue)
	n.Name, n.Labels, n.Status.Allocatable = name, labels, amount(corev1.ResourceCPU, "4")
	for _, key := range taints {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return n
}

func inZone(zone string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}}}}}
}

// sentPods returns the pods that were sent since the last call, once what is due has been resent.
func (b *bench) sentPods() (pods []*snapshot.Pod) {
	b.Release(epoch, epoch)
	for _, s := range b.sent {
		if s.Pod != nil {
			pods = append(pods, s.Pod)
		}
	}
	b.sent = nil
	return pods
}

func (b *bench) lastSupply(t *testing.T) *snapshot.Supply {
	t.Helper()
	pods := b.sentPods()
	if len(pods) == 0 {
		t.Fatal("the pod was not resent")
	}
	return pods[len(pods)-1].Supply
}

func TestNodesAreGroupedByAllTheirObjections(t *testing.T) {
	b, pod := newBench(Options{}), refusedPod("data")
	pod.Spec.NodeSelector, pod.Spec.Tolerations = map[string]string{"disk": "ssd"}, []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: inZone("a")}}
	pod.Spec.Containers[0].Resources.Requests = amount(corev1.ResourceCPU, "2")
	fitting := map[string]string{"disk": "ssd", "zone": "a"}
	small, cordoned := worker("small", fitting), worker("cordoned", fitting, "gpu")
	small.Status.Allocatable, cordoned.Spec.Unschedulable = amount(corev1.ResourceCPU, "1"), true
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: apitest.Meta("data"), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv"}}
	volume := &corev1.PersistentVolume{ObjectMeta: apitest.Meta("pv"), Spec: corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: inZone("a")}}}
	b.put(worker("open-2", fitting), pod, worker("open-1", fitting, "spot"), small, cordoned, worker("far", map[string]string{"zone": "b"}), claim, volume)
	want := []snapshot.NodeGroup{
		{Count: 2, First: "open-1"},
		{Objections: snapshot.Objections{TooSmall: "cpu"}, Count: 1, First: "small", Room: []snapshot.Amount{{Resource: "cpu", Quantity: "1"}}},
		{Objections: snapshot.Objections{Cordoned: true, Taint: "gpu"}, Count: 1, First: "cordoned", FirstTaint: "gpu:NoSchedule"},
		{Objections: snapshot.Objections{Selector: "disk", Affinity: "zone", Claim: "data"}, Count: 1, First: "far"},
	}
	if diff := cmp.Diff(want, b.lastSupply(t).Nodes); diff != "" {
		t.Error(diff)
	}
	b.SetUnlisted(epoch, []snapshot.Unlisted{{Kind: KindNode}})
	if got := b.lastSupply(t).Nodes; got != nil {
		t.Errorf("nodes that cannot be seen: %+v", got)
	}
	b.put(apitest.Pod("a", ""))
	if b.lastSupply(t) != nil || len(b.placements)+len(b.index.keys)+len(b.index.carriers) > 0 {
		t.Errorf("a running pod still costs something: %v, %v", b.placements, b.index.keys)
	}
}

func TestNodeChurnSeldomResendsAPod(t *testing.T) {
	b := newBench(Options{})
	b.put(refusedPod())
	resent := 0
	for i := range 2 * 1000 {
		b.put(worker(fmt.Sprintf("n%03d", i%1000), map[string]string{"round": fmt.Sprint(i / 1000)}))
		resent += len(b.sentPods())
	}
	if resent > 12 {
		t.Errorf("1,000 nodes came and changed, and the pod was sent %d times", resent)
	}
}

func TestGroupsThatAreKeptUpEqualFreshOnes(t *testing.T) {
	random, b, pod := rand.New(rand.NewPCG(1, 2)), newBench(Options{}), refusedPod()
	pod.Spec.NodeSelector = map[string]string{"disk": "0"}
	b.put(pod)
	nodes := map[string]*corev1.Node{}
	for step := range 500 {
		n := worker(fmt.Sprint("n", random.IntN(12)), map[string]string{"disk": fmt.Sprint(random.IntN(2))})
		switch nodes[n.Name] = n; random.IntN(4) {
		case 0:
			delete(nodes, n.Name)
			b.remove(n)
		case 1:
			n.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
			n.Status.Conditions[0].Status, n.Status.Conditions[0].LastTransitionTime = corev1.ConditionFalse, metav1.Unix(int64(1+random.IntN(3)), 0)
			fallthrough
		default:
			b.put(n)
		}
		if random.IntN(3) > 0 {
			continue
		}
		fresh := newBench(Options{})
		for _, n := range nodes {
			fresh.put(n)
		}
		fresh.put(pod)
		b.sentPods()
		summary := func(b *bench) map[snapshot.Objections]string {
			groups := map[snapshot.Objections]string{}
			if s := b.spaces[apitest.Namespace].pods["a"].supply; s != nil {
				for _, g := range s.Nodes {
					groups[g.Objections] = fmt.Sprint(g.First, g.Newest, g.Fault)
				}
			}
			return groups
		}
		if diff := cmp.Diff(summary(fresh), summary(b)); diff != "" {
			t.Fatalf("step %d: %s", step, diff)
		}
	}
}

func TestTheNearestVolume(t *testing.T) {
	once := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: apitest.Meta("data"), Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("local"), AccessModes: once, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"for": "db"}},
		Resources: corev1.VolumeResourceRequirements{Requests: amount(corev1.ResourceStorage, "2Gi")},
	}}
	class := &storagev1.StorageClass{ObjectMeta: apitest.Meta("local"), Provisioner: noProvisioner}
	for want, edit := range map[string]func(*corev1.PersistentVolume){
		"[]": func(v *corev1.PersistentVolume) {
			v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "data"}
		},
		"[{claimRef  shop/data}]": func(v *corev1.PersistentVolume) {
			v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "data", UID: "old"}
		},
		"[{capacity 2Gi 1Gi}]":            func(v *corev1.PersistentVolume) { v.Spec.Capacity = amount(corev1.ResourceStorage, "1Gi") },
		"[{accessModes ReadWriteOnce }]":  func(v *corev1.PersistentVolume) { v.Spec.AccessModes = nil },
		"[{selector for=db for=web}]":     func(v *corev1.PersistentVolume) { v.Labels["for"] = "web" },
		"[{storageClassName local slow}]": func(v *corev1.PersistentVolume) { v.Spec.StorageClassName = "slow" },
		"[{volumeMode Filesystem Block}]": func(v *corev1.PersistentVolume) { v.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) },
	} {
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "near", Labels: map[string]string{"for": "db"}}, Spec: corev1.PersistentVolumeSpec{
			StorageClassName: "local", AccessModes: once, Capacity: amount(corev1.ResourceStorage, "2Gi")}}
		edit(volume)
		b := newBench(Options{})
		b.put(refusedPod("data"), claim, class, volume, &corev1.PersistentVolume{ObjectMeta: apitest.Meta("far")})
		if got := b.lastSupply(t).Claims[0]; got.Nearest != "near" || fmt.Sprint(got.Differences) != want {
			t.Errorf("got %s %v, want %s", got.Nearest, got.Differences, want)
		}
		b.put(&storagev1.StorageClass{ObjectMeta: apitest.Meta("local"), Provisioner: "example.com/disks"})
		if got := b.lastSupply(t).Claims[0]; got.Nearest != "" {
			t.Errorf("a claim that a provisioner serves is compared with %s", got.Nearest)
		}
	}
}

func TestWhatCannotBeSeenIsNeverMissing(t *testing.T) {
	b := newBench(Options{})
	b.put(refusedPod("data"))
	if s := b.lastSupply(t); s != nil {
		t.Errorf("with no word of claims: %+v", s)
	}
	b.SetComplete(epoch, KindClaim, "", true)
	if got := b.lastSupply(t).Claims[0].Presence; got != snapshot.Missing {
		t.Errorf("with all claims listed it is %q", got)
	}
	b.put(&corev1.PersistentVolumeClaim{ObjectMeta: apitest.Meta("data")})
	if got := b.lastSupply(t).Claims[0].Presence; got != snapshot.Exists {
		t.Errorf("once created it is %q", got)
	}
	b.SetComplete(epoch, KindClaim, "", false)
	if s := b.lastSupply(t); s != nil {
		t.Errorf("once the watch is lost: %+v", s)
	}
}

func TestOnlyARefusedWorkloadFollowsQuotas(t *testing.T) {
	b := newBench(Options{})
	deployment, set := apitest.Deployment("web")
	quota := &corev1.ResourceQuota{ObjectMeta: apitest.Meta("small"), Status: corev1.ResourceQuotaStatus{Hard: amount("pods", "1"), Used: amount("pods", "1")}}
	b.put(deployment, set)
	b.sent = nil
	b.put(quota, &corev1.ServiceAccount{ObjectMeta: apitest.Meta("default")})
	b.Release(epoch, epoch)
	b.expect(t)
	b.put(apitest.Warning(KindReplicaSet, set.Name, failedCreate))
	b.expect(t, "workload web", "FailedCreate on uid-"+set.Name+" of web")
	quota.Status.Hard = amount("pods", "5")
	b.put(quota)
	b.Release(epoch, epoch)
	want := &snapshot.Admission{Account: "default", AccountPresence: snapshot.Exists, Quotas: []snapshot.Quota{{Name: "small", Resource: "pods", Hard: "5", Used: "1"}}}
	if diff := cmp.Diff(want, b.lastWorkload().Admission); diff != "" {
		t.Error(diff)
	}
}

func TestAnEvictionNamesItsNode(t *testing.T) {
	b := newBench(Options{})
	b.put(apitest.Pod("a", ""), apitest.Warning(KindPod, "a", "Evicted"))
	if got := b.sent[len(b.sent)-1].Event.Node; got != apitest.NodeName {
		t.Errorf("got %q", got)
	}
}
