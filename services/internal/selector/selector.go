// Package selector is the one grammar that names workloads, in the policy, silences, the api and the command line:
//
//	NAME
//	KIND/NAME  or  NAMESPACE/NAME
//	NAMESPACE/KIND/NAME
//
// Each part may be a glob. Only the form with two parts can be read in two ways. A command settles that with Resolve,
// and a policy with ParsePolicy.
package selector

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Workload is one reading of a selector. Each field is a glob, and an empty one selects any value.
type Workload struct {
	Namespace, Kind, Name string
	// Exact takes the fields as they are. An empty Namespace then means that there is none, as for a node.
	Exact bool
}

// Of selects exactly one workload.
func Of(namespace string, ref event.Ref) Workload {
	return Workload{Namespace: namespace, Kind: ref.Kind, Name: ref.Name, Exact: true}
}

// Matches reports whether the workload in that namespace is selected.
func (w Workload) Matches(namespace string, ref event.Ref) bool {
	if w.Exact {
		return w == Of(namespace, ref)
	}
	// Parse puts names in lower case. Only a source, which a variable names, can have capitals.
	return (w.Name == "" || Glob(w.Name, ref.Name) || ref.Kind == "Source" && Glob(w.Name, strings.ToLower(ref.Name))) &&
		(w.Namespace == "" || Glob(w.Namespace, namespace)) &&
		(w.Kind == "" || Glob(strings.ToLower(w.Kind), strings.ToLower(ref.Kind)))
}

// HasGlob reports whether any part is a pattern.
func (w Workload) HasGlob() bool { return !w.Exact && IsGlob(w.Namespace+w.Kind+w.Name) }

// String writes the workload in a form that Parse reads back.
func (w Workload) String() string {
	switch {
	case w.Namespace != "":
		return w.Namespace + "/" + cmp.Or(w.Kind, "*") + "/" + w.Name
	case w.Kind != "":
		return w.Kind + "/" + w.Name
	}
	return w.Name
}

// Selector selects what any of its readings does. The empty one selects everything.
type Selector []Workload

// Matches reports whether the workload in that namespace is selected.
func (s Selector) Matches(namespace string, ref event.Ref) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(w Workload) bool { return w.Matches(namespace, ref) })
}

// Parse returns the one or two readings of a selector, the likelier first.
func Parse(text string) (Selector, error) {
	parts := strings.Split(strings.TrimSpace(text), "/")
	// A sentence names a workload as "Deployment shop/cart" or "node n1".
	kind, rest, spaced := strings.Cut(parts[0], " ")
	spaced = spaced && len(parts) < 3 && (hasCapital(kind) || isKnownKind(kind))
	if spaced {
		parts[0] = rest
		parts = slices.Insert(parts, len(parts)-1, kind)
	}
	if len(parts) > 3 || slices.Contains(parts, "") {
		return nil, fmt.Errorf("%.100q is not NAME, NAMESPACE/NAME, KIND/NAME or NAMESPACE/KIND/NAME", text)
	}
	if err := CheckGlob(strings.Join(parts, "/")); err != nil {
		return nil, err
	}
	first, name := parts[0], parts[len(parts)-1]
	switch len(parts) {
	case 1:
		return Selector{named("", "", name)}, nil
	case 3:
		return Selector{named(first, parts[1], name)}, nil
	}
	asKind, asNamespace := named("", first, name), named(first, "", name)
	switch {
	// No namespace has a dot or a capital in its name, and no kind has a dash.
	case spaced, strings.Contains(first, "."), hasCapital(first) && isKnownKind(first), first == "*":
		return Selector{asKind}, nil
	case strings.Contains(first, "-"):
		return Selector{asNamespace}, nil
	case hasCapital(first), isKnownKind(first):
		return Selector{asKind, asNamespace}, nil
	}
	return Selector{asNamespace, asKind}, nil
}

// named puts each part in the form that events have it in.
func named(namespace, kind, name string) Workload {
	if kind = fullKind(kind); kind == "*" {
		kind = ""
	}
	return Workload{Namespace: Namespace(namespace), Kind: kind, Name: strings.ToLower(name)}
}

// Namespace forgives the spaces and capitals that a namespace's name cannot have.
func Namespace(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }

func hasCapital(word string) bool { return word != strings.ToLower(word) }

// ParsePolicy reads a selector where nobody can be asked what it means. A first part that is known to be a kind, or has
// a capital, is a kind. Any other word keeps both readings, since it may be a namespace or the kind of some operator.
func ParsePolicy(text string) (Selector, error) {
	s, err := Parse(text)
	if len(s) == 2 && s[0].Kind != "" {
		s = s[:1]
	}
	return s, err
}

// Stored reads a workload of a stored silence, which is NAME or KIND/NAME with the kind written in full. It expands
// and forgives nothing, so that a silence never comes to mute more than it did when it was made.
func Stored(text string) Workload {
	kind, name, hasKind := strings.Cut(text, "/")
	if !hasKind || kind == "" || name == "" {
		return Workload{Name: text}
	}
	return Workload{Kind: kind, Name: name}
}
