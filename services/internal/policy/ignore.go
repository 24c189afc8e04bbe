package policy

import (
	"errors"
	"slices"
	"strings"
)

// IgnoreAnnotation, on a pod, a workload or a namespace, keeps it from raising anything.
const IgnoreAnnotation = "crashfeed.io/ignore"

// Ignores reports whether a value of IgnoreAnnotation asks for that.
func Ignores(value string) bool {
	var ignore Switch
	return ignore.UnmarshalText([]byte(value)) == nil && bool(ignore)
}

// Ignore covers the workloads that match every field that is set.
type Ignore struct {
	// Name is how the rule is cited. It defaults to its place in the list.
	Name       string   `yaml:"name"`
	Namespaces Globs    `yaml:"namespaces"`
	Workloads  Globs    `yaml:"workloads"`
	OwnerKinds []string `yaml:"ownerKinds"`
	Labels     Selector `yaml:"labels"`
}

// Subject is what ignore rules look at.
type Subject struct {
	Namespace string
	Workload  string
	// Kinds holds the kinds of the workload and of its other owners.
	Kinds []string
	// Labels holds the labels of pod, workload and namespace; the nearest wins.
	Labels map[string]string
}

// Ignored names the first rule that covers the subject, as in "ignore[0]". It is empty if none does.
func (p *Policy) Ignored(s Subject) string {
	for i := range p.Ignore {
		switch rule := &p.Ignore[i]; {
		case !rule.covers(s):
		case rule.Name != "":
			return "ignore[" + rule.Name + "]"
		default:
			return indexed("ignore", i)
		}
	}
	return ""
}

func (i *Ignore) covers(s Subject) bool {
	listed := func(kind string) bool {
		return slices.ContainsFunc(i.OwnerKinds, func(want string) bool { return strings.EqualFold(want, kind) })
	}
	return (len(i.Namespaces) == 0 || i.Namespaces.Match(s.Namespace)) &&
		(len(i.Workloads) == 0 || i.Workloads.Match(s.Workload)) &&
		(len(i.OwnerKinds) == 0 || slices.ContainsFunc(s.Kinds, listed)) &&
		i.Labels.Matches(s.Labels)
}

func (i *Ignore) check() error {
	if n := slices.IndexFunc(i.Workloads, func(glob string) bool { return strings.Contains(glob, "/") }); n >= 0 {
		return errAt(indexed("workloads", n), "%q would match nothing: give the name alone, and use namespaces or ownerKinds", i.Workloads[n])
	}
	if len(i.Namespaces)+len(i.Workloads)+len(i.OwnerKinds) == 0 && i.Labels.IsZero() {
		return errors.New("needs namespaces, workloads, ownerKinds or labels, or it would ignore everything")
	}
	return nil
}
