package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/selector"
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
	Name       string        `yaml:"name"`
	Namespaces Globs         `yaml:"namespaces"`
	Workloads  Workloads     `yaml:"workloads"`
	OwnerKinds []string      `yaml:"ownerKinds"`
	Labels     LabelSelector `yaml:"labels"`

	workloads selector.Selector
}

// Subject is what ignore rules look at.
type Subject struct {
	Namespace string
	Workload  event.Ref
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
		i.workloads.Matches(s.Namespace, s.Workload) &&
		(len(i.OwnerKinds) == 0 || slices.ContainsFunc(s.Kinds, listed)) &&
		i.Labels.Matches(s.Labels)
}

func (i *Ignore) check() error {
	i.workloads = i.Workloads.compile()
	if len(i.Namespaces)+len(i.Workloads)+len(i.OwnerKinds) == 0 && i.Labels.IsZero() {
		return errors.New("needs namespaces, workloads, ownerKinds or labels, or it would ignore everything")
	}
	return nil
}
