package policy

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/selector"
)

// Matcher is a Match whose selectors are parsed. It is safe for concurrent use.
type Matcher struct {
	Match
	labels    labels.Selector
	workloads selector.Selector
}

// Compile prepares a Match for many events. A selector that does not parse selects nothing.
func (m Match) Compile() *Matcher {
	parsed, err := labels.Parse(m.Labels)
	if err != nil {
		parsed = labels.Nothing()
	}
	if !m.Stored {
		return &Matcher{m, parsed, m.Workloads.compile()}
	}
	var workloads selector.Selector
	for _, text := range m.Workloads {
		workloads = append(workloads, selector.Stored(text))
	}
	return &Matcher{m, parsed, workloads}
}

func (m *Matcher) selects(set map[string]string) bool { return m.labels.Matches(labels.Set(set)) }

// Select returns the event without the pods whose labels are not selected, and why it is not selected, if it is not.
// Causes and containers count only in the pods that are left.
func (m *Matcher) Select(e event.Event) (view event.Event, why string) {
	view, seen := e.Where(m.selects)
	if !seen {
		view = e
	}
	about := view.About()
	failures := failuresOf(view)
	switch {
	case !m.anyName(m.Clusters, about.Cluster):
		why = notAmong("cluster", m.Clusters, about.Cluster)
	case !m.inNamespace(about.Namespace):
		why = notAmong("namespace", m.Namespaces, about.Namespace)
	case !m.isWorkload(about):
		why = notAmong("workload", m.Workloads, about.Workload.Kind+"/"+about.Workload.Name)
	case !slices.ContainsFunc(failures, func(f failure) bool { return m.anyName(m.Containers, f.container) }):
		why = notAmong("container", m.Containers, containersOf(failures)...)
	case !slices.ContainsFunc(failures, func(f failure) bool { return m.isCause(f.cause) }):
		why = fmt.Sprintf("cause %s is not among %v", about.Cause, m.Causes)
	case !slices.ContainsFunc(failures, func(f failure) bool { return m.isReason(f.reason) }):
		why = notAmong("reason", words(m.Reasons), reasonsOf(failures)...)
	case !m.isSevere(view):
		why = fmt.Sprintf("severity %s is below %s", severityOf(view), m.MinSeverity)
	case !seen:
		why = fmt.Sprintf("labels do not satisfy %q", m.Labels)
	}
	if !seen {
		view = WithoutPods(e)
	}
	return view, why
}

// WithoutPods returns an incident's event with nothing left in it that came from a pod.
func WithoutPods(e event.Event) event.Event {
	if e.Incident != nil {
		e.Incident = e.Incident.Of(nil)
	}
	return e
}

// Reaches reports whether the cluster and the namespace are among those that it selects.
func (m *Matcher) Reaches(cluster, namespace string) bool {
	return m.anyName(m.Clusters, cluster) && m.inNamespace(namespace)
}

// anyName holds for an empty list.
func (m *Matcher) anyName(globs Globs, value string) bool {
	switch {
	case len(globs) == 0:
		return true
	case m.Exact:
		return slices.Contains(globs, value)
	}
	return globs.Match(value)
}

func (m *Matcher) inNamespace(namespace string) bool {
	if m.Exact && len(m.Namespaces) == 0 {
		return namespace == ""
	}
	return m.anyName(m.Namespaces, namespace)
}

func (m *Matcher) isWorkload(about event.About) bool {
	if m.Exact {
		return m.anyName(Globs(m.Workloads), about.Workload.Kind+"/"+about.Workload.Name)
	}
	return m.workloads.Matches(about.Namespace, about.Workload)
}

func (m *Matcher) isCause(cause event.Cause) bool {
	return len(m.Causes) == 0 || slices.Contains(m.Causes, cause)
}

func (m *Matcher) isReason(reason event.Reason) bool {
	return len(m.Reasons) == 0 || slices.Contains(m.Reasons, reason)
}

func (m *Matcher) isSevere(e event.Event) bool {
	return max(severityOf(e).Rank(), event.Info.Rank()) >= m.MinSeverity.Rank()
}

func severityOf(e event.Event) event.Severity {
	switch {
	case e.Crash != nil:
		return e.Crash.Severity
	case e.Incident != nil:
		return e.Incident.Severity
	}
	return ""
}

func containersOf(failures []failure) (names []string) {
	for _, f := range failures {
		if f.container != "" && !slices.Contains(names, f.container) {
			names = append(names, f.container)
		}
	}
	return names
}

func reasonsOf(failures []failure) (names []string) {
	for _, f := range failures {
		if f.reason != "" && !slices.Contains(names, string(f.reason)) {
			names = append(names, string(f.reason))
		}
	}
	return names
}

func notAmong(what string, globs []string, values ...string) string {
	have := strings.Join(values, ", ")
	if have == "" {
		return fmt.Sprintf("it has no %s, and one among %v is asked for", what, globs)
	}
	return fmt.Sprintf("%s %s is not among %v", what, have, globs)
}
