package kubecache

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// conditionTaints are those that Kubernetes gives a node for its conditions, the gravest first.
var conditionTaints = []string{
	corev1.TaintNodeUnreachable, corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable,
	corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure,
}

// constraints is what a pod requires of a node, parsed once for all the nodes.
type constraints struct {
	selector    map[string]string
	tolerations []corev1.Toleration
	requests    corev1.ResourceList
	affinity    nodeTerms
	volumes     []volumeTerms
	// keys holds the labels that the affinities read.
	keys []string
}

// nodeTerms is a node affinity, of which one term must hold. Each requirement is matched apart, to tell which one fails.
type nodeTerms [][]requirement

type requirement struct {
	key     string
	matcher *nodeaffinity.LazyErrorNodeSelector
}

type volumeTerms struct {
	claim string
	terms nodeTerms
}

// boundVolume is a claim with its volume's node affinity, as protobuf.
type boundVolume struct{ claim, affinity string }

// parseConstraints also returns the one node that the pod is tied to by name, as a DaemonSet's is.
func parseConstraints(packed string, volumes []boundVolume) (c *constraints, only string) {
	// These bytes were marshalled by this process.
	var spec corev1.PodSpec
	_ = spec.Unmarshal([]byte(packed))
	c = &constraints{selector: spec.NodeSelector, tolerations: spec.Tolerations, requests: spec.Overhead}
	if required := requiredNodeAffinity(&spec); required != nil {
		c.affinity = c.parseTerms(required)
		if terms := required.NodeSelectorTerms; len(terms) == 1 && len(terms[0].MatchFields) == 1 {
			if name := terms[0].MatchFields[0]; name.Operator == corev1.NodeSelectorOpIn && len(name.Values) == 1 {
				only = name.Values[0]
			}
		}
	}
	for _, v := range volumes {
		var required corev1.NodeSelector
		_ = required.Unmarshal([]byte(v.affinity))
		c.volumes = append(c.volumes, volumeTerms{v.claim, c.parseTerms(&required)})
	}
	return c, only
}

func (c *constraints) parseTerms(selector *corev1.NodeSelector) (terms nodeTerms) {
	for _, term := range selector.NodeSelectorTerms {
		var parsed []requirement
		add := func(key string, one corev1.NodeSelectorTerm) {
			c.keys = append(c.keys, key)
			parsed = append(parsed, requirement{key, nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{one}})})
		}
		for i, r := range term.MatchExpressions {
			add(r.Key, corev1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions[i : i+1]})
		}
		for i, r := range term.MatchFields {
			add(r.Key, corev1.NodeSelectorTerm{MatchFields: term.MatchFields[i : i+1]})
		}
		if parsed == nil {
			// An empty term matches no node.
			add("nodeSelectorTerms", term)
		}
		terms = append(terms, parsed)
	}
	return terms
}

// unmet returns the keys by which the node fails the term that it comes nearest to.
func (terms nodeTerms) unmet(node *corev1.Node) (fewest []string) {
	for i, term := range terms {
		var keys []string
		for _, r := range term {
			// A requirement that cannot be parsed matches nothing, for the scheduler too.
			if matches, _ := r.matcher.Match(node); !matches && !slices.Contains(keys, r.key) {
				keys = append(keys, r.key)
			}
		}
		if i == 0 || len(keys) < len(fewest) {
			fewest = keys
		}
	}
	return fewest
}

// objections compares the pod with one node.
func (c *constraints) objections(n *nodeObject) snapshot.Objections {
	o := snapshot.Objections{ControlPlane: n.offer.controlPlane}
	var lacking, small []string
	for key, wanted := range c.selector {
		if value, has := n.offer.label(key); !has || value != wanted {
			lacking = append(lacking, key)
		}
	}
	for name, request := range c.requests {
		// A node that states no room at all is from a trimmed file.
		if len(n.offer.room) > 0 && request.Cmp(*n.offer.roomFor(name)) > 0 {
			small = append(small, string(name))
		}
	}
	o.Selector, o.TooSmall = nameList(lacking), nameList(small)
	if len(c.keys) > 0 {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.key.Name, Labels: make(map[string]string, len(c.keys))}}
		for _, key := range c.keys {
			if value, has := n.offer.label(key); has {
				node.Labels[key] = value
			}
		}
		o.Affinity = nameList(c.affinity.unmet(node))
		if i := slices.IndexFunc(c.volumes, func(v volumeTerms) bool { return v.terms.unmet(node) != nil }); i >= 0 {
			o.Claim = c.volumes[i].claim
		}
	}
	gravest := len(conditionTaints)
	for i := range n.offer.taints {
		taint := &n.offer.taints[i]
		switch rank := slices.Index(conditionTaints, taint.Key); {
		case scheduling.TolerationsTolerateTaint(klog.Logger{}, c.tolerations, taint, true):
		case taint.Key == corev1.TaintNodeUnschedulable:
			o.Cordoned = true
		case rank < 0:
			o.Taint = cmp.Or(o.Taint, short(taint.Key))
		case rank < gravest:
			o.Condition, gravest = taint.Key, rank
		}
	}
	return o
}

// roomOn returns what the node has of each resource that it is too small in.
func (c *constraints) roomOn(n *nodeObject) (amounts []snapshot.Amount) {
	for _, name := range first(slices.Sorted(maps.Keys(c.requests)), maxNames) {
		if room := n.offer.roomFor(name); room.Cmp(c.requests[name]) < 0 {
			amounts = append(amounts, snapshot.Amount{Resource: short(name), Quantity: short(room.String())})
		}
	}
	return amounts
}

func nameList(names []string) string {
	slices.Sort(names)
	return short(strings.Join(names, ", "))
}
