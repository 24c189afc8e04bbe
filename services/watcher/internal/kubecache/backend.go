package kubecache

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// readiness is whether a pod takes a Service's traffic, and since which second. It is kept beside the packed pod,
// so that looking behind a Service unpacks one pod and not all.
type readiness struct {
	ready, ended bool
	since        uint32
}

func readinessOf(p *snapshot.Pod) readiness {
	r := readiness{ready: p.Ready.True && p.DeleteBy.IsZero() && !p.Terminal(), ended: p.Terminal()}
	since := cmp.Or(p.Ready.Since, p.Created)
	if p.Ready.True && !p.DeleteBy.IsZero() {
		since = p.DeleteBy.Add(-p.DeleteGrace)
	}
	r.since = uint32(max(since.Unix(), 0))
	return r
}

// hasPodName reports whether a pod has the name, or a StatefulSet would give it to one.
func (s *space) hasPodName(name string) bool {
	return s != nil && s.pods[name] != nil || s.find(event.Ref{Kind: KindStatefulSet, Name: statefulSetOf(name)}) != nil
}

// statefulSetOf is empty for a pod's name that does not end in an ordinal.
func statefulSetOf(podName string) string {
	if set, ok := strings.CutSuffix(strings.TrimRight(podName, "0123456789"), "-"); ok {
		return set
	}
	return ""
}

// controllerLabels are put on a pod by its controller, so no workload's template has them.
var controllerLabels = []string{
	appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, appsv1.ControllerRevisionHashLabelKey, appsv1.DefaultDeploymentUniqueLabelKey,
}

// unmet returns how many of a selector's labels are not among the given ones, and the first of them.
func unmet(selector []label, labels labelSet) (count int, first label) {
	for _, l := range slices.Backward(selector) {
		if value, has := labels.get(l.key); !has || value != l.value {
			count, first = count+1, l
		}
	}
	return count, first
}

func selects(selector []label, labels labelSet) bool {
	count, _ := unmet(selector, labels)
	return count == 0
}

// templateLabels returns those that an owner gives its pods, if it is a workload that exists or stands for a custom one.
func (b *Builder) templateLabels(o *owner) labelSet {
	if !o.live || b.stale(o) || o.object.workload.Deleting {
		return ""
	}
	if above := o.workload(); above != o && (builtin(above.ref) || o.object.workload.Desired == 0) {
		return ""
	}
	return o.object.podLabels
}

// joinService finds the workloads behind a Service, or with a pod's name the one behind that.
func (b *Builder) joinService(service *serviceObject, podName string) *snapshot.Service {
	joined, s, selector := service.bare(), b.spaces[service.key.Namespace], service.selector()
	if len(selector) == 0 || s == nil || !b.sees(KindPod, s.name) {
		return joined
	}
	selected, among := map[*owner][]*pod{}, b.candidates(s, selector)
	for _, p := range among.pods {
		switch {
		case p.gone || p.readiness.ended || podName != "" && p.name != podName || !selects(selector, p.labels):
		case p.owner == nil:
			joined.Backends = append(joined.Backends, backendOf(p.ref(), []*pod{p}))
		default:
			selected[p.owner.workload()] = append(selected[p.owner.workload()], p)
		}
	}
	ofTemplate := slices.DeleteFunc(slices.Clone(selector), func(l label) bool { return slices.Contains(controllerLabels, l.key) })
	if i := slices.IndexFunc(selector, func(l label) bool { return l.key == appsv1.StatefulSetPodNameLabel }); i >= 0 {
		podName = selector[i].value
	}
	if podName != "" {
		// Only a StatefulSet can tell what it will name a pod.
		set := s.find(event.Ref{Kind: KindStatefulSet, Name: statefulSetOf(podName)})
		among.owners = without([]*owner{set}, nil)
	}
	for _, o := range among.owners {
		labels := b.templateLabels(o)
		if _, has := selected[o.workload()]; !has && labels != "" && selects(ofTemplate, labels) {
			selected[o.workload()] = nil
		}
	}
	for o, pods := range selected {
		joined.Backends = append(joined.Backends, b.backend(o, pods))
	}
	slices.SortFunc(joined.Backends, func(x, y snapshot.Backend) int {
		return cmp.Or(cmp.Compare(standing(&x), standing(&y)), cmp.Compare(x.Workload.Name, y.Workload.Name), cmp.Compare(x.Workload.Kind, y.Workload.Kind))
	})
	joined.Backends = first(joined.Backends, snapshot.MaxBackends)
	if podName == "" {
		joined.Unselected = b.unselected(s, service, selected, len(joined.Backends) == 0)
	}
	return joined
}

func standing(backend *snapshot.Backend) int {
	switch {
	case backend.Ready:
		return 0
	case !backend.ScaledToZero:
		return 1
	}
	return 2
}

// allPods returns a workload's pods, with those of its ReplicaSets.
func (o *owner) allPods() []*pod {
	pods := slices.Clone(o.pods)
	for _, child := range o.children {
		if child.workload() == o {
			pods = append(pods, child.pods...)
		}
	}
	return pods
}

// backend describes a workload by some of its pods.
func (b *Builder) backend(o *owner, pods []*pod) snapshot.Backend {
	backend, all := backendOf(o.ref, pods), o.allPods()
	backend.OthersReady = !backend.Ready && slices.ContainsFunc(all, func(p *pod) bool { return p.readiness.ready })
	if b.templateLabels(o) != "" {
		backend.ScaledToZero = o.object.workload.Desired == 0 && o.ref.Kind != KindDaemonSet
		// Files may hold a controller without its pods.
		backend.Ready = backend.Ready || len(all) == 0 && o.object.reportsReady && !backend.ScaledToZero
	}
	return backend
}

func backendOf(workload event.Ref, pods []*pod) snapshot.Backend {
	backend := snapshot.Backend{Workload: workload}
	var since uint32
	samples := map[string]*pod{}
	for _, p := range pods {
		switch r := p.readiness; {
		case r.ready:
			if !backend.Ready || r.since < since {
				backend.Ready, since = true, r.since
			}
			revision := p.labels.value(appsv1.DefaultDeploymentUniqueLabelKey) + p.labels.value(appsv1.ControllerRevisionHashLabelKey)
			if samples[revision] == nil || p.name < samples[revision].name {
				samples[revision] = p
			}
		case !backend.Ready:
			since = max(since, r.since)
		}
	}
	if since > 0 {
		backend.Since = time.Unix(int64(since), 0).UTC()
	}
	for _, p := range first(inOrder(samples), keptRevisions) {
		for _, c := range p.bare().unpack().Containers {
			if c.Role != snapshot.Init {
				probes := without([]string{c.Liveness, c.Readiness, c.Startup}, "")
				backend.Containers = append(backend.Containers, snapshot.BackendContainer{Name: c.Name, Role: c.Role, Ports: c.Ports, Probes: probes})
			}
		}
	}
	return backend
}

// unselected returns the workload that a Service may have been meant for although it does not select it, or nil.
func (b *Builder) unselected(s *space, service *serviceObject, selected map[*owner][]*pod, selectsNothing bool) *snapshot.Backend {
	var meant *owner
	likeness := snapshot.SameName
	for _, kind := range []string{KindDeployment, KindStatefulSet, KindDaemonSet} {
		if o := s.find(event.Ref{Kind: kind, Name: service.key.Name}); o != nil && b.templateLabels(o) != "" {
			meant = o
			break
		}
	}
	if meant == nil && selectsNothing {
		meant, likeness = b.closestLabels(s, service)
	}
	if meant == nil {
		return nil
	}
	template, pods := meant.object.podLabels, meant.workload().allPods()
	if _, is := selected[meant.workload()]; is {
		return nil
	}
	_, failed := unmet(service.selector(), template)
	given := template.value(failed.key)
	// Operators label a running pod with its role, such as leader. While none has that role, the selector is still right.
	if slices.ContainsFunc(pods, func(p *pod) bool { return p.labels.value(failed.key) != given }) {
		return nil
	}
	backend := b.backend(meant.workload(), pods)
	backend.Likeness, backend.Label = likeness, short(failed.key)
	return &backend
}

// closestLabels returns the only owner whose template fails a Service's selector by one value, or the only one of several that misspells it.
func (b *Builder) closestLabels(s *space, service *serviceObject) (*owner, snapshot.Likeness) {
	var near, misspelt []*owner
	selector := service.selector()
	for o := range s.eachOwner {
		labels := b.templateLabels(o)
		count, failed := unmet(selector, labels)
		if value, has := labels.get(failed.key); count == 1 && has {
			if near = append(near, o); text.Misspelt(failed.value, value) {
				misspelt = append(misspelt, o)
			}
		}
	}
	switch {
	case len(misspelt) == 1:
		return misspelt[0], snapshot.Misspelt
	case len(near) != 1:
		return nil, ""
	}
	// A workload that has a Service of its own is not waiting for this one.
	if own := b.service(s.name, near[0].workload().ref.Name); own != nil && selects(own.selector(), near[0].object.podLabels) {
		return nil, ""
	}
	return near[0], snapshot.OneValueOff
}
