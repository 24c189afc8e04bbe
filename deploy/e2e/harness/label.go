package harness

import corev1 "k8s.io/api/core/v1"

// Label sets one of the pod's labels.
func (p *Pod) Label(key, value string) {
	p.ns.t.Helper()
	p.object.Labels[key] = value
	p.write()
}

// BarePod creates a running pod with no owner, as kubectl run does.
func (n *Namespace) BarePod(name string) *Pod {
	n.t.Helper()
	template := (&Workload{Spec: Spec{Name: name}, ns: n}).template()
	template.Name = name
	return n.startPod(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, 0)
}
