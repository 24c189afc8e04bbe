package kube

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// RolloutKind is that of Argo Rollouts, the one custom resource whose status crashfeed reads.
var RolloutKind = schema.GroupVersionKind{Group: "argoproj.io", Version: "v1alpha1", Kind: "Rollout"}

// Rollout is as much of an Argo Rollout as says how far it has come.
type Rollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Replicas *int32 `json:"replicas"`
		Paused   bool   `json:"paused"`
		Strategy struct {
			Canary struct {
				Steps []struct {
					Pause *struct {
						Duration json.RawMessage `json:"duration,omitempty"`
					} `json:"pause"`
				} `json:"steps"`
			} `json:"canary"`
			BlueGreen struct {
				AutoPromotionEnabled *bool `json:"autoPromotionEnabled"`
			} `json:"blueGreen"`
		} `json:"strategy"`
	} `json:"spec"`
	Status struct {
		// ObservedGeneration is text, unlike that of Kubernetes' own kinds.
		ObservedGeneration string `json:"observedGeneration"`
		Phase              string `json:"phase"`
		Message            string `json:"message"`
		CurrentPodHash     string `json:"currentPodHash"`
		CurrentStepIndex   int    `json:"currentStepIndex"`
		PauseConditions    []struct {
			Reason string `json:"reason"`
		} `json:"pauseConditions"`
	} `json:"status"`
}

// RolloutList is a page of them.
type RolloutList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Rollout `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (r *Rollout) DeepCopyObject() runtime.Object { return deepCopy(r) }

// DeepCopyObject implements runtime.Object.
func (l *RolloutList) DeepCopyObject() runtime.Object { return deepCopy(l) }

func deepCopy[T any](object *T) *T {
	data, err := json.Marshal(object)
	utilruntime.Must(err)
	clone := new(T)
	utilruntime.Must(json.Unmarshal(data, clone))
	return clone
}

func addArgo(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(RolloutKind.GroupVersion(), &Rollout{}, &RolloutList{})
	metav1.AddToGroupVersion(scheme, RolloutKind.GroupVersion())
	return nil
}
