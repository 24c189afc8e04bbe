package kubecache

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/crashfeed/crashfeed/services/internal/inventory/describe"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// maxConstraints bounds what is kept of a pod's or a volume's constraints. Larger ones are not compared with the nodes.
const maxConstraints = 16 << 10

// demand is what a Pending pod needs from the cluster. No other pod has one, so a running pod pays nothing for it.
type demand struct {
	claims []string
	// refused is true once the scheduler has found no node.
	refused bool
	// constraints is then a PodSpec, as protobuf, with only what the nodes are compared with. A template's pods share it.
	constraints string
}

// marshalled gives equal bytes for equal values, and none for one that is too large.
func marshalled(m interface{ Marshal() ([]byte, error) }) string {
	data, err := m.Marshal()
	if err != nil || len(data) > maxConstraints {
		return ""
	}
	return string(data)
}

// pending fills in what a Pending pod asks of the scheduler, and returns its demand if it has one.
func (f *filter) pending(p *corev1.Pod, s *snapshot.Pod) *demand {
	d := demand{claims: first(describe.Claims(p), maxNames)}
	for i, claim := range d.claims {
		d.claims[i] = short(claim)
	}
	if spec := &p.Spec; spec.NodeName == "" {
		s.Scheduling = &snapshot.Scheduling{
			Scheduler: short(cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)),
			Withheld:  len(spec.SchedulingGates)+len(spec.ResourceClaims) > 0,
		}
		if d.refused = s.Unscheduled != nil && s.Unscheduled.Reason != corev1.PodReasonSchedulingGated; d.refused {
			constraints := corev1.PodSpec{
				NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations,
				Overhead: resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{}),
			}
			if required := requiredNodeAffinity(spec); required != nil {
				constraints.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
			}
			d.constraints = f.pool.str(marshalled(&constraints))
			f.describeConstraints(spec, constraints.Overhead, s.Scheduling)
		}
	}
	if !d.refused && len(d.claims) == 0 {
		return nil
	}
	return &d
}

func requiredNodeAffinity(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func (f *filter) describeConstraints(spec *corev1.PodSpec, requests corev1.ResourceList, s *snapshot.Scheduling) {
	for _, key := range first(slices.Sorted(maps.Keys(spec.NodeSelector)), maxNames) {
		s.NodeSelector = append(s.NodeSelector, f.label(key+"="+spec.NodeSelector[key]))
	}
	if required := requiredNodeAffinity(spec); required != nil {
		s.NodeAffinity = f.label(describeNodeSelector(required))
	}
	if a := spec.Affinity; a != nil && a.PodAffinity != nil {
		s.PodAffinity = f.podTerms(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if a := spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		s.PodAntiAffinity = f.podTerms(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, port := range c.Ports {
			if port.HostPort > 0 && len(s.HostPorts) < maxNames {
				s.HostPorts = append(s.HostPorts, short(fmt.Sprint(port.HostPort, "/", cmp.Or(port.Protocol, corev1.ProtocolTCP))))
			}
		}
	}
	for _, name := range first(slices.Sorted(maps.Keys(requests)), maxNames) {
		s.Requests = append(s.Requests, snapshot.Amount{Resource: short(name), Quantity: short(new(requests[name]).String())})
	}
}

func (f *filter) podTerms(terms []corev1.PodAffinityTerm) (lines []string) {
	for _, term := range first(terms, maxNames) {
		lines = append(lines, f.label(metav1.FormatLabelSelector(term.LabelSelector)+" per "+term.TopologyKey))
	}
	return lines
}

// describeNodeSelector writes each term as kubectl's label selectors are written.
func describeNodeSelector(selector *corev1.NodeSelector) string {
	var terms []string
	for _, term := range selector.NodeSelectorTerms {
		var parts []string
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			switch r.Operator {
			case corev1.NodeSelectorOpExists:
				parts = append(parts, r.Key)
			case corev1.NodeSelectorOpDoesNotExist:
				parts = append(parts, "!"+r.Key)
			default:
				parts = append(parts, fmt.Sprintf("%s %s (%s)", r.Key, strings.ToLower(string(r.Operator)), strings.Join(r.Values, ",")))
			}
		}
		terms = append(terms, strings.Join(parts, ", "))
	}
	return strings.Join(terms, " or ")
}
