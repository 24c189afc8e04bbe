package kubecache

import (
	"fmt"
	"maps"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/crashfeed/crashfeed/services/internal/heaptest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

type discard struct{}

func (discard) Send(*snapshot.Snapshot) {}
func (discard) Ended(string, time.Time) {}

func typicalPod(i, perWorkload int) *corev1.Pod {
	name := fmt.Sprintf("checkout-%06d", i/perWorkload)
	p := apitest.Pod(fmt.Sprintf("%s-%s-%06d", name, apitest.Hash, i), name)
	p.UID, p.Spec.NodeName = types.UID(fmt.Sprintf("%036d", i)), fmt.Sprint("worker-", i/30)
	p.Labels["app"], p.Labels["team"], p.Labels["version"] = name, "shop", "1.42.7"
	sizes := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi"), corev1.ResourceCPU: resource.MustParse("100m")}
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8080)}}}
	p.Spec.Containers[0] = corev1.Container{
		Name: "app", Image: "registry.example/shop/" + name + ":1.42.7", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
		Resources: corev1.ResourceRequirements{Limits: sizes, Requests: sizes}, LivenessProbe: probe, ReadinessProbe: probe,
	}
	p.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}}
	p.Status.PodIP, p.Status.HostIP = "10.100.200.123", "10.0.100.200"
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	p.Status.ContainerStatuses[0].ContainerID = fmt.Sprintf("containerd://%064d", i)
	return p
}

func loaded(pods, perWorkload int) *Builder {
	b := New(NewCompactor(policy.Default(), true), Options{Cluster: "c", Source: "all"})
	for i := range pods {
		pod := typicalPod(i, perWorkload)
		if i%perWorkload == 0 {
			deployment, set := apitest.Deployment(pod.Labels["app"])
			set.Spec.Template.Spec, set.Spec.Template.Labels, deployment.Spec.Template.Labels = pod.Spec, maps.Clone(pod.Labels), maps.Clone(pod.Labels)
			delete(deployment.Spec.Template.Labels, "pod-template-hash")
			b.Take(epoch, b.compactor.Compact(&corev1.Service{ObjectMeta: apitest.Meta(deployment.Name), Spec: corev1.ServiceSpec{
				Selector: map[string]string{"app": deployment.Name}, Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)}},
				ClusterIP: fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255),
			}}), false)
			b.Take(epoch, b.compactor.Compact(&corev1.ConfigMap{
				ObjectMeta: apitest.Meta(deployment.Name), Data: map[string]string{"POOL_SIZE": "20", "LOG_LEVEL": "info", "REGION": "north-1"},
			}), false)
			b.Take(epoch, b.compactor.Compact(deployment), false)
			b.Take(epoch, b.compactor.Compact(set), false)
		}
		b.Take(epoch, b.compactor.Compact(pod), false)
	}
	b.SetOutput(discard{})
	return b
}

func BenchmarkLoad(b *testing.B) {
	for _, pods := range []int{15_000, 150_000} {
		b.Run(fmt.Sprint(pods), func(b *testing.B) {
			base := float64(heaptest.Live())
			var builder *Builder
			for b.Loop() {
				builder = loaded(pods, 10)
			}
			b.ReportMetric((float64(heaptest.Live())-base)/float64(builder.Pods()), "heap-B/pod")
			runtime.KeepAlive(builder)
		})
	}
}

func BenchmarkUpdate(b *testing.B) {
	for _, perWorkload := range []int{5, 5000} {
		b.Run(fmt.Sprint(perWorkload, "-pod workload"), func(b *testing.B) {
			builder, pod := loaded(5000, perWorkload), apitest.Ended(typicalPod(0, perWorkload), 1)
			b.ReportAllocs()
			for b.Loop() {
				pod.Status.ContainerStatuses[0].RestartCount++
				builder.Take(epoch, builder.compactor.Compact(pod), false)
			}
		})
	}
}

func BenchmarkDependency(b *testing.B) {
	for _, pods := range []int{100, 10_000} {
		builder := loaded(pods, 10)
		b.Run(fmt.Sprint("a log among ", pods/10, " Services"), func(b *testing.B) {
			for b.Loop() {
				if builder.dependency(apitest.Namespace, "FATAL dial tcp checkout-000001:80: connect: connection refused") == nil {
					b.Fatal("the Service was not found")
				}
			}
		})
		b.Run(fmt.Sprint("a scan of ", pods/10, " Services"), func(b *testing.B) {
			for b.Loop() {
				builder.JoinServices()
			}
		})
	}
}

func BenchmarkCodec(b *testing.B) {
	builder := newBench(Options{Cluster: "c", Source: "all"})
	builder.put(apitest.Ended(typicalPod(0, 1), 1))
	s := builder.sent[0]
	s.N = 1
	data, err := snapshot.Encode(s)
	b.Run("encode", func(b *testing.B) {
		for b.Loop() && err == nil {
			_, err = snapshot.Encode(s)
		}
		b.ReportMetric(float64(len(data)), "B/snapshot")
	})
	b.Run("decode", func(b *testing.B) {
		for b.Loop() && err == nil {
			_, err = snapshot.Decode(data)
		}
	})
	if err != nil {
		b.Fatal(err)
	}
}
