package kubecache

import (
	"cmp"
	"maps"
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
	related
	created int64
	// selector is sorted by key.
	selector     []label
	ports        []snapshot.ServicePort
	clusterIPs   []netip.Addr
	externalName string
	headless     bool
}

// byName is related for a kind of which there are many, and whose UID nothing asks for.
func (c *Compactor) byName(kind string, m *metav1.ObjectMeta) related {
	return related{key: c.related(kind, m).key}
}

func (c *Compactor) service(s *corev1.Service) Object {
	o := &serviceObject{related: c.byName(KindService, &s.ObjectMeta), headless: s.Spec.ClusterIP == corev1.ClusterIPNone}
	if created := moment(s.CreationTimestamp); !created.IsZero() {
		o.created = created.Unix()
	}
	if s.Spec.Type == corev1.ServiceTypeExternalName {
		// Kubernetes ignores its selector and its ports.
		o.externalName = c.filter("").field(strings.TrimSuffix(s.Spec.ExternalName, "."))
		return o
	}
	for _, key := range slices.Sorted(maps.Keys(s.Spec.Selector)) {
		o.selector = append(o.selector, label{c.pool.str(key), s.Spec.Selector[key]})
	}
	for _, text := range first(append([]string{s.Spec.ClusterIP}, s.Spec.ClusterIPs...), maxNames) {
		if ip, err := netip.ParseAddr(text); err == nil && !slices.Contains(o.clusterIPs, ip) {
			o.clusterIPs = append(o.clusterIPs, ip)
		}
	}
	// A part of a longer list would make the rest look as if it were not offered.
	const maxServicePorts = 128
	if len(s.Spec.Ports) > maxServicePorts {
		return o
	}
	for _, p := range s.Spec.Ports {
		port := snapshot.ServicePort{Port: snapshot.Port{Name: c.pool.str(short(p.Name)), Number: p.Port}, TargetName: c.pool.str(short(p.TargetPort.StrVal))}
		if port.TargetName == "" {
			port.TargetNumber = cmp.Or(p.TargetPort.IntVal, p.Port)
		}
		if p.Protocol != corev1.ProtocolTCP {
			port.Protocol = short(p.Protocol)
		}
		o.ports = append(o.ports, port)
	}
	return o
}

// bare returns its snapshot without the workloads.
func (o *serviceObject) bare() *snapshot.Service {
	s := &snapshot.Service{Namespace: o.key.Namespace, Name: o.key.Name, Headless: o.headless, ExternalName: o.externalName, Ports: o.ports}
	if o.created != 0 {
		s.Created = time.Unix(o.created, 0).UTC()
	}
	return s
}

func (o *serviceObject) enter(b *Builder, deleted bool) {
	old, had := b.lookup(o.key).(*serviceObject)
	if had {
		for _, ip := range old.clusterIPs {
			// Another namespace's watch may already have brought the address's next Service.
			if holder := b.services.byIP[ip]; holder != nil && holder.key == o.key {
				delete(b.services.byIP, ip)
			}
		}
	}
	b.takeRelated(o, deleted)
	if kept, ok := b.lookup(o.key).(*serviceObject); ok {
		for _, ip := range kept.clusterIPs {
			b.services.byIP[ip] = kept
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
		o.podLabels, o.reportsReady = flatten(template.Labels), ready > 0
	}
	return o
}
