package selector

import (
	"fmt"
	"slices"
	"strings"
)

// Finder returns workloads that exist and that a reading selects; a few are enough.
// It is also asked for a whole namespace, by a reading with no name.
type Finder func(Workload) []Workload

// Resolve settles what a parsed selector means in a command. The namespaces are those given beside it, as by -n, and may
// be globs. It fails if both readings exist. If neither does it keeps both, the likelier first.
func (s Selector) Resolve(find Finder, namespaces ...string) (Selector, error) {
	namespaces = slices.DeleteFunc(slices.Clone(namespaces), func(namespace string) bool { return namespace == "" })
	kept := s.within(namespaces)
	if len(kept) == 2 {
		return kept.choose(find)
	}
	// In "-n bank shop/cart", shop is still a namespace if there is one of that name and no such kind.
	if len(kept) == 0 || len(s) == 2 && s[0].Kind == "" && len(find(kept[0])) == 0 && len(find(Workload{Namespace: s[0].Namespace})) > 0 {
		return nil, fmt.Errorf("it names the namespace %.100q, but %.100q is asked for too", s[0].Namespace, strings.Join(namespaces, ","))
	}
	return kept, nil
}

// within keeps the readings that fit the namespaces. If there is just one, a reading that has no namespace gets it.
func (s Selector) within(namespaces []string) (kept Selector) {
	for _, w := range s {
		if w.Namespace == "" && len(namespaces) == 1 {
			w.Namespace = namespaces[0]
		}
		// A * in the given namespace covers any text, but its ? must not cover the reading's *.
		covers := func(glob string) bool {
			return glob == w.Namespace || Glob(glob, w.Namespace) && (!IsGlob(w.Namespace) || !strings.Contains(glob, "?"))
		}
		if w.Namespace == "" || len(namespaces) == 0 || slices.ContainsFunc(namespaces, covers) {
			kept = append(kept, w)
		}
	}
	return kept
}

func (s Selector) choose(find Finder) (Selector, error) {
	asKind, asNamespace := s[0], s[1]
	if asKind.Kind == "" {
		asKind, asNamespace = asNamespace, asKind
	}
	ofKind, inNamespace := find(asKind), find(asNamespace)
	switch {
	case len(inNamespace) == 0 && (len(ofKind) == 0 || IsGlob(asKind.Name)) && len(find(Workload{Namespace: asNamespace.Namespace})) > 0:
		// The namespace exists, and the workload may be yet to come.
		if IsGlob(asKind.Name) && (len(ofKind) > 0 || isKnownKind(asKind.Kind)) {
			return nil, ambiguous(asNamespace, asKind)
		}
		return Selector{asNamespace, asKind}, nil
	case len(inNamespace) == 0 && len(ofKind) == 0:
		return s, nil
	case len(inNamespace) == 0:
		return Selector{asKind}, nil
	case len(ofKind) == 0:
		return Selector{asNamespace}, nil
	case IsGlob(asKind.Name):
		return nil, ambiguous(asNamespace, asKind)
	}
	for _, other := range slices.Concat(ofKind, inNamespace) {
		if other != inNamespace[0] {
			return nil, ambiguous(inNamespace[0], other)
		}
	}
	// Both readings lead to the same workload, as "job/x" does for the Job x in the namespace job.
	return Selector{{Namespace: asNamespace.Namespace, Kind: asKind.Kind, Name: asKind.Name}}, nil
}

func ambiguous(one, other Workload) error {
	if other.Namespace == "" && !other.Exact {
		other.Namespace = "*"
	}
	return fmt.Errorf("its first part is both a namespace and a kind; give three parts, as in %s or %s", one, other)
}
