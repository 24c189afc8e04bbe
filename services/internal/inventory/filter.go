package inventory

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	operators "k8s.io/apimachinery/pkg/selection"

	"github.com/crashfeed/crashfeed/services/internal/inventory/internal/facts"
)

const (
	// maxTerms bounds what one label selector compares each pod with.
	maxTerms         = 64
	maxSelectorBytes = 4096
)

// filter is a query without its page.
type filter struct {
	conditions []func(*row) bool
	// selections each hold all the matches, and perhaps more.
	selections []selection
	// ordered has, for some orders, the prefix of entries that are just the matches, in that order.
	ordered map[order]string
}

// selection is a set of pods, as prefixes of their rows and of other entries of theirs. No pod has two of those.
type selection struct{ rows, keys []string }

func (f *filter) holds(r *row) bool {
	for _, condition := range f.conditions {
		if !condition(r) {
			return false
		}
	}
	return true
}

// require adds a condition. If it stays the only one, ordered lists its pods.
func (f *filter) require(condition func(*row) bool, ordered map[order]string, selections ...selection) {
	if len(f.conditions) > 0 {
		ordered = nil
	}
	f.conditions, f.selections, f.ordered = append(f.conditions, condition), append(f.selections, selections...), ordered
}

func (q *Query) filter() (filter, error) {
	f := filter{selections: []selection{{rows: []string{byName}}}, ordered: map[order]string{createdOrder: byCreation, nameOrder: byName}}
	if q.Cluster != "" {
		f.require(func(r *row) bool { return r.cluster == q.Cluster }, nil)
	}
	f.inNamespaces(q.Namespaces...)
	if q.Workload.Namespace != "" {
		f.inNamespaces(q.Workload.Namespace)
	}
	if q.Node != "" {
		node := hashOf(q.Node, hashBytes)
		f.require(func(r *row) bool { return r.node == node }, nil)
	}
	if q.Status != "" {
		f.withStatus(strings.ToLower(facts.Escape(q.Status)))
	}
	if err := f.withLabels(q.LabelSelector); err != nil {
		return f, &QueryError{"labelSelector", err.Error()}
	}
	if w := q.Workload; w.HasGlob() {
		return f, &QueryError{"workload", "pods are found by a workload's whole name, not by a glob"}
	} else if w.Name != "" || w.Kind != "" {
		f.ofWorkload(w.Kind, w.Name)
	}
	start, open := strings.CutSuffix(q.Name, "*")
	if strings.ContainsAny(start, "*?,\x00") {
		return f, &QueryError{"name", "want a name, or the start of one followed by *"}
	} else if start != "" {
		f.named(indexedName(start), open)
	}
	if q.Within != nil {
		f.require(func(r *row) bool { return q.Within(r.cluster, r.namespace) }, nil)
	}
	return f, nil
}

func (f *filter) inNamespaces(namespaces ...string) {
	if len(namespaces) == 0 {
		return
	}
	wanted := map[string]bool{}
	var prefixes []string
	for _, namespace := range namespaces {
		if !wanted[namespace] {
			wanted[namespace], prefixes = true, append(prefixes, term(byNamespace, namespace))
		}
	}
	var ordered map[order]string
	if len(prefixes) == 1 {
		ordered = map[order]string{createdOrder: prefixes[0]}
	}
	f.require(func(r *row) bool { return wanted[r.namespace] }, ordered, selection{keys: prefixes})
}

func (f *filter) withStatus(status string) {
	hash, prefix := hashOf(status, shortHashBytes), term(byStatus, status)
	if has := func(r *row) bool { return r.status == hash }; status == usualStatus {
		f.require(has, nil)
	} else {
		f.require(has, map[order]string{createdOrder: prefix}, selection{keys: []string{prefix}})
	}
}

func (f *filter) ofWorkload(kind, name string) {
	kindHash, nameHash := hashOf(strings.ToLower(kind), shortHashBytes), hashOf(name, hashBytes)
	f.require(func(r *row) bool { return r.workload == nameHash && (kind == "" || r.kind == kindHash) }, nil,
		selection{rows: []string{byName + name}, keys: []string{term(byWorkload, name)}})
}

func (f *filter) named(name string, open bool) {
	prefix := byName + name
	if !open {
		prefix += "\x00"
	}
	f.require(func(r *row) bool { return r.name == name || open && strings.HasPrefix(r.name, name) },
		map[order]string{nameOrder: prefix}, selection{rows: []string{prefix}})
}

func (f *filter) withLabels(text string) error {
	if len(text) > maxSelectorBytes {
		return fmt.Errorf("longer than %d bytes", maxSelectorBytes)
	}
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return err
	}
	terms := 0
	for _, wanted := range requirements {
		key, op := hashOf(facts.Escape(wanted.Key()), shortHashBytes), wanted.Operator()
		if op == operators.GreaterThan || op == operators.LessThan {
			return fmt.Errorf("%q: want =, !=, in, notin, a key or !key", wanted.String())
		}
		var values []string
		for value := range wanted.Values() {
			values = append(values, hashOf(facts.Escape(value), hashBytes))
		}
		if terms += max(len(values), 1); terms > maxTerms {
			return fmt.Errorf("more than %d keys and values", maxTerms)
		}
		negated := op == operators.NotEquals || op == operators.NotIn || op == operators.DoesNotExist
		f.require(func(r *row) bool {
			value, found := r.label(key)
			return negated != (found && (len(values) == 0 || slices.Contains(values, value)))
		}, nil)
	}
	return nil
}
