package kubecache

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// KindService is the name of the kind.
const KindService = "Service"

type serviceObject struct {
	related      `pack:"related"`
	Created      time.Time              `json:"created"`
	Selector     labelSet               `json:"selector"`
	Ports        []snapshot.ServicePort `json:"ports"`
	ClusterIPs   []string               `json:"clusterIPs"`
	ExternalName string                 `json:"externalName"`
	Headless     bool                   `json:"headless"`
}

// selector is sorted by key.
func (o *serviceObject) selector() (selector []label) {
	for key, value := range o.Selector.all {
		selector = append(selector, label{key, value})
	}
	return selector
}

// byName is related for a kind of which there are many, and whose UID nothing asks for.
func (c *Compactor) byName(kind string, m *metav1.ObjectMeta) related {
	return related{key: c.related(kind, m).key}
}

func (c *Compactor) service(s *corev1.Service) Object {
	o := &serviceObject{related: c.byName(KindService, &s.ObjectMeta), Created: moment(s.CreationTimestamp), Headless: s.Spec.ClusterIP == corev1.ClusterIPNone}
	if s.Spec.Type == corev1.ServiceTypeExternalName {
		// Kubernetes ignores its selector and its ports.
		o.ExternalName = c.filter("").field(strings.TrimSuffix(s.Spec.ExternalName, "."))
		return o
	}
	o.Selector = labelSetOf(s.Spec.Selector)
	for _, text := range first(append([]string{s.Spec.ClusterIP}, s.Spec.ClusterIPs...), maxNames) {
		if _, err := netip.ParseAddr(text); err == nil && !slices.Contains(o.ClusterIPs, text) {
			o.ClusterIPs = append(o.ClusterIPs, text)
		}
	}
	// A part of a longer list would make the rest look as if it were not offered.
	const maxServicePorts = 128
	if len(s.Spec.Ports) > maxServicePorts {
		return o
	}
	for _, p := range s.Spec.Ports {
		port := snapshot.ServicePort{Port: snapshot.Port{Name: short(p.Name), Number: p.Port}, TargetName: short(p.TargetPort.StrVal)}
		if port.TargetName == "" {
			port.TargetNumber = cmp.Or(p.TargetPort.IntVal, p.Port)
		}
		if p.Protocol != corev1.ProtocolTCP {
			port.Protocol = short(p.Protocol)
		}
		o.Ports = append(o.Ports, port)
	}
	return o
}

// bare returns its snapshot without the workloads.
func (o *serviceObject) bare() *snapshot.Service {
	return &snapshot.Service{Namespace: o.key.Namespace, Name: o.key.Name, Created: o.Created, Headless: o.Headless, ExternalName: o.ExternalName, Ports: o.Ports}
}

func (o *serviceObject) enter(b *Builder, deleted bool) {
	name := namespacedName{o.key.Namespace, o.key.Name}
	old, had := b.lookup(o.key).(*serviceObject)
	if had {
		for _, text := range old.ClusterIPs {
			// Another namespace's watch may already have brought the address's next Service.
			if ip := netip.MustParseAddr(text); b.services.byIP[ip] == name {
				delete(b.services.byIP, ip)
			}
		}
	}
	if takeRelated(b, o, deleted); !deleted {
		for _, text := range o.ClusterIPs {
			b.services.byIP[netip.MustParseAddr(text)] = name
		}
	}
	if had == deleted {
		clear(b.services.nearest)
	}
}

// withPods notes what a Service needs to know of a controller's pods when there may be none to look at.
func (o *ownerObject) withPods(template *corev1.PodTemplateSpec, ready int32) *ownerObject {
	// A Deployment speaks for its ReplicaSets.
	if o.key.Kind != KindReplicaSet || o.parent == nil || !builtin(*o.parent) {
		o.podLabels, o.reportsReady = labelSetOf(template.Labels), ready > 0
		reuse(&o.podLabels, o.labels)
	}
	return o
}
