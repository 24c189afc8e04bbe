package watcher

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

// published lists the free-text fields that are in snapshots by design: names and ids, labels (all of a pod's are in the
// inventory), allow-listed annotations, where a probe is aimed, and the reasons and messages that say what went wrong.
var published = strings.Fields(`
	Container.Image ContainerPort.Name ContainerStateTerminated.ContainerID ContainerStatus.ContainerID EnvVar.Name
	LocalObjectReference.Name NodeSystemInfo.BootID ObjectMeta.Finalizers PersistentVolumeClaimVolumeSource.ClaimName
	PodStatus.HostIP PodStatus.PodIP StatefulSetStatus.UpdateRevision
	CronJobSpec.Schedule CronJobSpec.TimeZone ImageVolumeSource.Reference PodFailurePolicyOnExitCodesRequirement.ContainerName
	PodSpec.SchedulerName PodSpec.ServiceAccountName SecretKeySelector.Key SecretVolumeSource.SecretName

	ObjectMeta.Labels ObjectMeta.Labels(allowed) ObjectMeta.Annotations(allowed)

	GRPCAction.Service HTTPGetAction.Host HTTPGetAction.Path TCPSocketAction.Host

	ContainerStateTerminated.Message ContainerStateTerminated.Reason ContainerStateWaiting.Message ContainerStateWaiting.Reason
	Event.Message Event.Reason JobCondition.Message JobCondition.Reason PodCondition.Message PodCondition.Reason
	PodStatus.Message PodStatus.Reason ReplicaSetCondition.Message`)

// alsoRecorded lists those that a recording holds as well: names of objects, selectors and what a controller reports.
var alsoRecorded = strings.Fields(`
	AzureFileVolumeSource.SecretName ClusterTrustBundleProjection.Name ConfigMapKeySelector.Key ConfigMapNodeConfigSource.Name
	ConfigMapNodeConfigSource.Namespace ConfigMapNodeConfigSource.ResourceVersion ContainerExtendedResourceRequest.ContainerName
	ContainerPort.HostIP ContainerStatus.Image ContainerStatus.Name EphemeralContainerCommon.Image
	EphemeralContainerCommon.Name Event.ReportingController EventSource.Component EventSource.Host EvictionResponder.Name FileKeySelector.Key
	HTTPHeader.Name KeyToPath.Key NodeAddress.Address NodeRuntimeHandler.Name NodeSystemInfo.KubeletVersion ObjectFieldSelector.APIVersion
	ObjectFieldSelector.FieldPath ObjectMeta.Name ObjectMeta.Namespace ObjectMeta.ResourceVersion ObjectReference.APIVersion
	ObjectReference.FieldPath ObjectReference.Kind ObjectReference.Name ObjectReference.Namespace ObjectReference.ResourceVersion
	OwnerReference.APIVersion OwnerReference.Kind OwnerReference.Name PersistentVolumeClaimSpec.StorageClassName PodDNSConfigOption.Name
	PodResourceClaim.Name PodResourceClaimStatus.Name PodSchedulingGate.Name
	PodSpec.PriorityClassName PodStatus.NominatedNodeName PodVolumeHealth.Name
	ResourceClaim.Name ResourceFieldSelector.ContainerName ResourceFieldSelector.Resource SELinuxOptions.Type
	StatefulSetStatus.CurrentRevision Sysctl.Name TypedLocalObjectReference.APIGroup
	TypedLocalObjectReference.Kind TypedLocalObjectReference.Name TypedObjectReference.APIGroup TypedObjectReference.Kind
	TypedObjectReference.Name TypedObjectReference.Namespace Volume.Name VolumeDevice.Name VolumeMount.Name VolumeMountStatus.Name
	FileKeySelector.VolumeName PersistentVolumeClaimSpec.VolumeName ScaleIOVolumeSource.VolumeName StorageOSVolumeSource.VolumeName
	VolumeMount.MountPath VolumeMountStatus.MountPath WorkloadPodGroupResourceClaim.Name

	LabelSelector.MatchLabels LabelSelector.MatchLabels(allowed) LabelSelectorRequirement.Key LabelSelectorRequirement.Values
	NodeSelectorRequirement.Key NodeSelectorRequirement.Values PodAffinityTerm.TopologyKey PodSpec.NodeSelector PodSpec.NodeSelector(allowed)
	Taint.Key Taint.Value Toleration.Key Toleration.Value TopologyConstraint.Key TopologySpreadConstraint.TopologyKey

	DaemonSetCondition.Message DaemonSetCondition.Reason DeploymentCondition.Message DeploymentCondition.Reason NodeCondition.Message
	NodeCondition.Reason PersistentVolumeClaimCondition.Message PersistentVolumeClaimCondition.Reason ResourceHealth.Message
	StatefulSetCondition.Message StatefulSetCondition.Reason VolumeHealthCondition.Message VolumeHealthCondition.Reason

	Condition.Message Condition.Reason Condition.Type ServicePort.Name ServiceSpec.ClusterIP ServiceSpec.ClusterIPs ServiceSpec.ExternalName
	ServiceSpec.Selector ServiceSpec.Selector(allowed)`)

func TestOnlyListedFieldsLeaveTheWatcher(t *testing.T) {
	var fields []string
	// These secrets look like words, so no rule about a credential's looks can hide a leak.
	objects := planter(func(field string) string {
		fields = append(fields, field)
		return fmt.Sprintf("planted-%d-here", len(fields)-1)
	}).cluster(t, func(*corev1.PodSpec) {})
	leaked := func(output string) []string {
		found := map[string]bool{}
		for _, m := range regexp.MustCompile(`planted-(\d+)-here`).FindAllStringSubmatch(output, -1) {
			var i int
			_, _ = fmt.Sscan(m[1], &i)
			found[fields[i]] = true
		}
		return slices.Sorted(maps.Keys(found))
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(published)), leaked(asJSON(t, watched(policy.Default(), objects)))); diff != "" {
		t.Errorf("snapshots (-listed +found): %s", diff)
	}
	recording := recorded(t, objects)
	for _, field := range leaked(recording + asJSON(t, replayed(t, []byte(recording)))) {
		if !slices.Contains(published, field) && !slices.Contains(alsoRecorded, field) {
			t.Errorf("the recording holds %s", field)
		}
	}
}

func TestAPodsOwnCredentialsAreMaskedWhereverTheyAreQuoted(t *testing.T) {
	const kept = "true info orders-db"
	const quote = "hushenv hushurl hushflag hushprobe hushhook hushheader hushquery hushref hush4x9k2q7"
	objects := planter(func(field string) string {
		if strings.HasSuffix(field, ".Message") || strings.HasSuffix(field, ".Reason") || field == "ObjectMeta.Annotations(allowed)" {
			return kept + " " + quote
		}
		return "text"
	}).cluster(t, func(spec *corev1.PodSpec) {
		app := &spec.Containers[0]
		app.Env = []corev1.EnvVar{
			{Name: "DB_PASSWORD", Value: "hushenv"}, {Name: "DB", Value: "postgres://app:hushurl@orders-db/shop"}, {Name: "SECOND", Value: "hushref"},
			{Name: "OTHER", Value: "hush4x9k2q7"}, {Name: "USE_TOKEN", Value: "true"}, {Name: "LOG_LEVEL", Value: "info"}, {Name: "DB_HOST", Value: "orders-db"},
		}
		app.Args = []string{"--auth", "hushflag", "--password=$(SECOND)", "--level", "info"}
		app.ReadinessProbe.Exec.Command = []string{"sh", "-c", "redis-cli -h orders-db -a hushprobe ping"}
		app.Lifecycle.PostStart.Exec.Command = []string{"mysql", "-phushhook"}
		app.LivenessProbe.HTTPGet.Path = "/healthz?token=hushquery"
		app.LivenessProbe.HTTPGet.HTTPHeaders = []corev1.HTTPHeader{{Name: "Authorization", Value: "Bearer hushheader"}}
	})
	// These have no part in a pod's spec.
	objects = slices.DeleteFunc(objects, func(o runtime.Object) bool {
		switch o.(type) {
		case *corev1.Node, *corev1.Service, *corev1.ConfigMap:
			return true
		}
		return false
	})
	for name, output := range map[string]string{"snapshots": asJSON(t, watched(policy.Default(), objects)), "recording": recorded(t, objects)} {
		if at := strings.Index(output, "hush"); at >= 0 {
			t.Errorf("%s: %s", name, output[max(0, at-200):at+20])
		}
		if whole, all := strings.Count(output, kept+" [REDACTED]"), strings.Count(output, "orders-db [REDACTED]"); whole < 20 || whole != all {
			t.Errorf("%s: the error text is whole in %d of %d places", name, whole, all)
		}
	}
}

func TestAChangeNamesTheFlagAlikeLiveAndInAReplay(t *testing.T) {
	deployment, _ := apitest.Deployment("web")
	objects := []runtime.Object{deployment}
	for number, password := range []string{"hushold", "hushnew"} {
		_, set := apitest.Deployment("web")
		set.ObjectMeta = apitest.Meta(fmt.Sprint("web-", number), "Deployment", "web")
		set.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: set.Name}
		set.Annotations = map[string]string{"deployment.kubernetes.io/revision": fmt.Sprint(number + 1)}
		set.Spec.Template.Spec.Containers = []corev1.Container{{
			Name: "app", Image: "app:1", Command: []string{"sh", "-c", "run " + password},
			Args:           append([]string{"--same", "hushsame", "--auth", password, "--key=" + password}, []string{"--old", "--new"}[number]),
			LivenessProbe:  &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"redis-cli", "-a", password, "ping"}}}},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready?k=" + password}}},
		}}
		objects = append(objects, set)
	}
	var want []event.FieldChange
	for _, change := range []string{
		"command -c:changed", "args --auth:changed", "args --key:changed", "args --new:added", "liveness probe:changed", "readiness probe:changed", "args --old:removed",
	} {
		field, to, _ := strings.Cut(change, ":")
		want = append(want, event.FieldChange{Container: "app", Field: field, To: to})
	}
	live, recording := watched(policy.Default(), objects), recorded(t, objects)
	if diff := cmp.Diff(want, live[len(live)-1].Workload.Revisions[1].ToCurrent); diff != "" {
		t.Errorf("live: %s", diff)
	}
	if diff := cmp.Diff(want, replayed(t, []byte(recording))[0].Workload.Revisions[1].ToCurrent); diff != "" || strings.Contains(recording, "hush") {
		t.Errorf("replayed: %s\n%s", diff, recording)
	}
}

func TestStorageDriversSettingsStayInTheWatcher(t *testing.T) {
	plant := planter(func(field string) string { return "<" + field + ">" })
	pod := apitest.Pod("a", "")
	pod.Status, pod.Spec.Volumes = corev1.PodStatus{Phase: corev1.PodPending}, []corev1.Volume{{VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	claim := planted[corev1.PersistentVolumeClaim](plant, "data")
	claim.Status.Phase, claim.Spec.VolumeName = corev1.ClaimPending, "disk"
	volume := planted[corev1.PersistentVolume](plant, "disk")
	volume.DeletionTimestamp = nil
	objects := []runtime.Object{
		claim, volume, planted[storagev1.StorageClass](plant, "fast"),
		planted[corev1.ResourceQuota](plant, "small"), planted[corev1.ServiceAccount](plant, "robot"), pod,
	}
	recording := recorded(t, objects)
	for name, sent := range map[string][]*snapshot.Snapshot{"live": watched(policy.Default(), objects), "replayed": replayed(t, []byte(recording))} {
		if got := sent[0].Pod.Supply.Claims[0]; got.Nearest != "disk" || got.Class == "" {
			t.Errorf("%s: %+v", name, got)
		}
		hidden := regexp.MustCompile(`StorageClass\.Parameters|\.MountOptions|\.VolumeAttributes\b|\.VolumeHandle|\.Options|Annotations\\u003e`)
		if found := hidden.FindString(asJSON(t, sent) + recording); found != "" {
			t.Errorf("%s: %s has left the watcher", name, found)
		}
	}
}
