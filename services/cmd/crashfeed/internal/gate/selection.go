package gate

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher"
)

// KindsInWords names the kinds that can be followed.
const KindsInWords = "Deployment, StatefulSet, DaemonSet, Job or Argo Rollout"

// Selection names the workloads to follow. Each thing that is added to it must match at least one.
type Selection struct {
	// Namespace is for whatever names none. It is set first.
	Namespace string
	terms     []term
}

// term is one argument, flag or object of a manifest.
type term struct {
	namespace string
	// kind is empty for any, and name for a term that gives none.
	kind, name string
	// what completes "found no ...".
	what    string
	matches func(*watcher.RolloutStatus) bool
}

// AddName adds TYPE/NAME or NAMESPACE/TYPE/NAME. The name may be a glob.
func (s *Selection) AddName(argument string) error {
	readings, err := selector.Parse(argument)
	if err != nil {
		return err
	}
	kinds := watcher.RolloutKinds()
	for _, w := range readings {
		if i := slices.IndexFunc(kinds, func(kind string) bool { return strings.EqualFold(kind, w.Kind) }); i >= 0 {
			w.Kind = kinds[i]
			return s.addWorkload(w)
		}
	}
	return fmt.Errorf("%.100q is not TYPE/NAME, such as deployment/cart, with the type of a %s", argument, KindsInWords)
}

func (s *Selection) addWorkload(w selector.Workload) error {
	if w.Namespace == "" {
		w.Namespace = s.Namespace
	}
	return s.add(term{
		namespace: w.Namespace, kind: w.Kind, name: w.Name, what: w.Kind + " " + text.Cut(w.Name, validation.DNS1123SubdomainMaxLength),
		matches: func(status *watcher.RolloutStatus) bool { return w.Matches(status.Namespace, status.Workload) },
	})
}

// AddLabels adds the workloads whose own labels match a selector.
func (s *Selection) AddLabels(written string) error {
	parsed, err := labels.Parse(written)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	// An unset variable in a script must not come to mean everything.
	if parsed.Empty() {
		return errors.New("--selector is empty")
	}
	return s.addGroup("with the labels "+parsed.String(), func(status *watcher.RolloutStatus) bool { return parsed.Matches(labels.Set(status.Labels)) })
}

// AddRelease adds the workloads of a Helm release.
func (s *Selection) AddRelease(name string) error {
	if name == "" {
		return errors.New("--release is empty")
	}
	return s.addGroup("of the Helm release "+name, func(status *watcher.RolloutStatus) bool { return status.Release == name })
}

// addGroup leaves out a CronJob's Jobs, which inherit labels and annotations but are no part of a deploy.
func (s *Selection) addGroup(what string, matches func(*watcher.RolloutStatus) bool) error {
	return s.add(term{
		namespace: s.Namespace, what: KindsInWords + " " + what,
		matches: func(status *watcher.RolloutStatus) bool {
			return !status.Scheduled && !status.Deleted && matches(status)
		},
	})
}

// AddManifest adds the workloads in a manifest, and reports whether it has any. The name is for error messages.
func (s *Selection) AddManifest(name string, r io.Reader) (added bool, err error) {
	workloads, err := watcher.ManifestWorkloads(name, r)
	if err != nil {
		return false, err
	}
	for _, w := range workloads {
		// Helm runs its hooks itself, at other times, and often deletes them.
		if w.Annotations["helm.sh/hook"] != "" {
			continue
		}
		if err := s.addWorkload(selector.Of(w.Namespace, event.Ref{Kind: w.Kind, Name: w.Name})); err != nil {
			return false, fmt.Errorf("%s: %w", name, err)
		}
		added = true
	}
	return added, nil
}

func (s *Selection) add(t term) error {
	if validation.IsDNS1123Label(t.namespace) != nil {
		return fmt.Errorf("%.100q is not the name of a namespace", t.namespace)
	}
	s.terms = append(s.terms, t)
	return nil
}

// Kinds returns, by namespace, the kinds of workload that could match. It is empty if nothing has been added.
func (s *Selection) Kinds() map[string][]string {
	kinds := map[string][]string{}
	for _, t := range s.terms {
		for _, kind := range watcher.RolloutKinds() {
			if (t.kind == "" || t.kind == kind) && !slices.Contains(kinds[t.namespace], kind) {
				kinds[t.namespace] = append(kinds[t.namespace], kind)
			}
		}
	}
	return kinds
}

// choose keeps the order of the terms. Its error names every term that matches nothing.
func (s *Selection) choose(all []*watcher.RolloutStatus) (chosen []*watcher.RolloutStatus, err error) {
	var missing []error
	taken := map[*watcher.RolloutStatus]bool{}
	for _, t := range s.terms {
		var others []string
		found := false
		for _, status := range all {
			switch {
			case status.Namespace != t.namespace:
			case t.matches(status):
				if found = true; !taken[status] {
					chosen, taken[status] = append(chosen, status), true
				}
			case status.Workload.Kind == t.kind:
				others = append(others, status.Workload.Name)
			}
		}
		if !found {
			missing = append(missing, fmt.Errorf("found no %s in namespace %s%s", t.what, t.namespace, text.Nearest(t.name, others)))
		}
	}
	return chosen, errors.Join(missing...)
}
