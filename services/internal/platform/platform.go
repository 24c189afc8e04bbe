// Package platform holds what crashfeed knows of particular clouds, runtimes and controllers: their taints, labels,
// annotations and wordings. It is data, and each entry names its source. No other package spells out such a name.
package platform

import (
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// LeavingTaints are the keys of the taints that announce a node's planned stop.
var LeavingTaints = []string{
	"node.kubernetes.io/unschedulable",            // Kubernetes, for a cordon
	"ToBeDeletedByClusterAutoscaler",              // kubernetes/autoscaler
	"karpenter.sh/disrupted",                      // kubernetes-sigs/karpenter, from v1
	"karpenter.sh/disruption",                     // kubernetes-sigs/karpenter, before v1
	"cloud.google.com/impending-node-termination", // GKE, for preemption and host maintenance

	// aws/aws-node-termination-handler
	"aws-node-termination-handler/spot-itn",
	"aws-node-termination-handler/asg-lifecycle-termination",
	"aws-node-termination-handler/scheduled-maintenance",
	"aws-node-termination-handler/rebalance-recommendation",

	// AKS's node auto-drain, by its documentation and Azure/AKS#2976
	"remediator.kubernetes.azure.com/unschedulable",
	"remediator.aks.microsoft.com/unschedulable",
}

// LeavingConditions are the Node conditions that announce a planned stop while they are true. Source: Kubernetes 1.37.
var LeavingConditions = []string{"GracefulNodeShutdownInProgress", "DrainInProgress", "Drained", "MaintenanceInProgress"}

// Revisions says how a controller marks the ReplicaSets of its revisions.
type Revisions struct {
	// Owner is the controller's API version and kind.
	Owner event.Ref
	// HashLabel is on a ReplicaSet and its pods. Its value also ends the ReplicaSet's name.
	HashLabel string
	// NumberAnnotation holds the revision's number. HistoryAnnotation is on a ReplicaSet that a rollback brought back.
	NumberAnnotation, HistoryAnnotation string
}

// ReplicaSetOwners are the controllers that roll out through ReplicaSets.
var ReplicaSetOwners = []Revisions{
	{ // Kubernetes
		Owner: event.Ref{Kind: "Deployment"}, HashLabel: "pod-template-hash",
		NumberAnnotation: "deployment.kubernetes.io/revision", HistoryAnnotation: "deployment.kubernetes.io/revision-history",
	},
	{ // argoproj/argo-rollouts
		Owner: event.Ref{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout"}, HashLabel: "rollouts-pod-template-hash",
		NumberAnnotation: "rollout.argoproj.io/revision", HistoryAnnotation: "rollout.argoproj.io/revision-history",
	},
}

// RevisionOf returns the revision hash among the labels of a ReplicaSet or pod, and how its controller marks revisions.
func RevisionOf(labels map[string]string) (hash string, marks Revisions) {
	for _, marks := range ReplicaSetOwners {
		if hash := labels[marks.HashLabel]; hash != "" {
			return hash, marks
		}
	}
	return "", Revisions{}
}

// jobMakers are the custom kinds that, like a CronJob, run the same Job again and again.
var jobMakers = []struct{ group, kind string }{
	{"keda.sh", "ScaledJob"},              // kedacore/keda
	{"apps.kruise.io", "AdvancedCronJob"}, // openkruise/kruise
}

// MakesJobs reports whether an owner is of a custom kind whose Jobs are runs of one workload.
func MakesJobs(owner event.Ref) bool {
	for _, maker := range jobMakers {
		if owner.Kind == maker.kind && strings.HasPrefix(owner.APIVersion, maker.group+"/") {
			return true
		}
	}
	return false
}

// Annotations that kubectl defines.
const (
	// DefaultContainerAnnotation names a pod's main container. Service meshes and Argo Workflows set it.
	DefaultContainerAnnotation = "kubectl.kubernetes.io/default-container"
	// ManualRunAnnotation is on a Job that was made with "kubectl create job --from".
	ManualRunAnnotation = "cronjob.kubernetes.io/instantiate"
)

// pipelines are the systems that run sidecars as plain containers, and stop them when the work is done.
// The label marks their pods, and the containers that do the work have names with the prefix.
var pipelines = []struct{ label, prefix string }{
	{"tekton.dev/taskRun", "step-"},            // tektoncd/pipeline
	{"workflows.argoproj.io/workflow", "main"}, // argoproj/argo-workflows
}

// IsMain reports whether a pod's labels or annotations say that a container does its work.
func IsMain(container string, labels, annotations map[string]string) bool {
	for _, p := range pipelines {
		if _, marked := labels[p.label]; marked {
			return strings.HasPrefix(container, p.prefix)
		}
	}
	return annotations[DefaultContainerAnnotation] == container
}

// ReadsAnnotation reports whether the key is one of this package's, which a recording must therefore keep.
func ReadsAnnotation(key string) bool {
	return key == DefaultContainerAnnotation || key == ManualRunAnnotation ||
		slices.ContainsFunc(ReplicaSetOwners, func(r Revisions) bool { return key == r.NumberAnnotation || key == r.HistoryAnnotation })
}

// StopCodes are the exit codes of a process that was stopped and did not choose its own.
var StopCodes = []int{
	137, 143, // Linux: SIGKILL and SIGTERM
	-1073741510, 1073807364, // Windows: STATUS_CONTROL_C_EXIT and DBG_TERMINATE_PROCESS
}

// Phrases tells one kind of message from others that come with the same reason.
type Phrases []string

// In reports whether the message has one of the phrases.
func (p Phrases) In(message string) bool {
	return slices.ContainsFunc(p, func(phrase string) bool { return strings.Contains(message, phrase) })
}

// The wordings that rules depend on.
var (
	// NodeShutdown is in a Node's Ready condition, or a pod's DisruptionTarget, during a graceful shutdown. Source: the kubelet.
	NodeShutdown = Phrases{"node is shutting down", "node shutdown"}
	// KubeletPreemption is in the DisruptionTarget of a pod that made room for a critical one. Source: the kubelet.
	KubeletPreemption = Phrases{"preempted", "Preempted"}
	// NodePressure is in the message of an eviction for the node's sake, which counts as a disruption. Source: the kubelet.
	NodePressure = Phrases{"The node was low on resource", "The node had condition"}
	// CannotExecute is in a CreateContainerError that containerd would report as a StartError. Source: cri-o/cri-o#9136, crun and runc.
	CannotExecute = Phrases{"executable file", `exec: "`, `exec: \"`, "open executable", "exec container process"}
	// StillAttached is in a FailedAttachVolume while the volume has yet to leave another node. Source: the attach-detach controller.
	StillAttached = Phrases{"Multi-Attach", "already exclusively attached", "already used by"}
	// AgentStarting is in a pod's Warning while its node's network or storage agent is not up. Source: the kubelet, and the
	// CNI plugins of cilium/cilium and projectcalico/calico.
	AgentStarting = Phrases{
		"network is not ready", "not found in the list of registered CSI drivers",
		"unable to connect to Cilium", "check that the calico/node container is running",
	}
)

// The marks that deployment tools put on a workload.
const (
	// helm/helm
	HelmReleaseAnnotation   = "meta.helm.sh/release-name"
	HelmNamespaceAnnotation = "meta.helm.sh/release-namespace"
	// argoproj/argo-cd, by annotation from 3.0, and by the label that its chart sets before
	ArgoCDAnnotation = "argocd.argoproj.io/tracking-id"
	ArgoCDLabel      = "argocd.argoproj.io/instance"
	// fluxcd/kustomize-controller and fluxcd/helm-controller
	FluxKustomizationLabel = "kustomize.toolkit.fluxcd.io/name"
	FluxHelmReleaseLabel   = "helm.toolkit.fluxcd.io/name"
)
