package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	apitypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream"
)

// coreClient knows core/v1 alone, since the typed clients register every API group when the program starts.
func coreClient(config *rest.Config) (*rest.RESTClient, error) {
	types := runtime.NewScheme()
	if err := corev1.AddToScheme(types); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(types).WithoutConversion()
	config.Timeout = cmp.Or(config.Timeout, connectTimeout)
	return rest.RESTClientFor(config)
}

// Pod reads a pod from the API server.
func (p *Prober) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	pod := new(corev1.Pod)
	if err := p.core.Get().Namespace(namespace).Resource("pods").Name(name).Do(ctx).Into(pod); err != nil {
		return nil, fmt.Errorf("get pod %s/%s: %w", namespace, name, err)
	}
	return pod, nil
}

// Record writes a Warning Event with the reason Unhealthy on pod, worded as the kubelet words it.
// The message holds result.Output, so redact that first if it may hold secrets.
func (p *Prober) Record(ctx context.Context, pod *corev1.Pod, result Result) error {
	field := "spec.containers"
	for _, container := range pod.Spec.InitContainers {
		if container.Name == result.Container {
			field = "spec.initContainers"
		}
	}
	about := corev1.ObjectReference{
		APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
		FieldPath: fmt.Sprintf("%s{%s}", field, result.Container),
	}
	// kubectl describe looks for a static pod's Events under the UID that its kubelet knows.
	if uid, ok := pod.Annotations[corev1.MirrorPodAnnotationKey]; ok {
		about.UID = apitypes.UID(uid)
	}
	now := metav1.Now()
	unhealthy := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: "crashfeed-probe-"},
		InvolvedObject: about, Type: corev1.EventTypeWarning, Reason: "Unhealthy",
		Message: fmt.Sprintf("%s probe failed: %s", result.Kind, result.Output),
		Source:  corev1.EventSource{Component: reporter}, ReportingController: reporter,
		Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}
	if err := p.core.Post().Namespace(pod.Namespace).Resource("events").Body(unhealthy).Do(ctx).Error(); err != nil {
		return fmt.Errorf("write an Event on pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// reporter marks an Event as crashfeed's own, which the watcher does not take for the kubelet's.
const reporter = "crashfeed"

// userAgent takes the API server's version for the kubelet's, which would need the right to read nodes.
// Servers that tell probes apart look at the prefix, so an unknown version is no reason to stop.
func (p *Prober) userAgent(ctx context.Context) string {
	var server version.Info
	body, err := p.core.Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil || json.Unmarshal(body, &server) != nil {
		return "kube-probe/unknown"
	}
	return "kube-probe/" + server.Major + "." + strings.TrimSuffix(server.Minor, "+")
}

func (t target) subresource(name string) *rest.Request {
	return t.core.Post().Namespace(t.pod.Namespace).Resource("pods").Name(t.pod.Name).SubResource(name).Timeout(0)
}

// refusesWebSocket is true for an API server or proxy that may still speak SPDY.
func refusesWebSocket(err error) bool {
	return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
}
