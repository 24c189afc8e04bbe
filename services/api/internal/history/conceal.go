package history

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
)

var (
	commandNamespace = regexp.MustCompile(` -n '?([a-z0-9-]+)`)
	// A diagnosis may tell of the Service behind an address without blaming it.
	mentionedService = regexp.MustCompile(`\bService ([a-z0-9-]+)/[a-z0-9-]+`)
)

// Conceal returns an incident that the scope sees without what it tells of other namespaces. It never changes the
// incident, and returns the same pointer if the scope has the whole cluster.
func Conceal(inc *event.Incident, within scope.Scope) *event.Incident {
	if within.Owns(inc.Cluster, "") {
		return inc
	}
	c := concealer{within, inc.Cluster}
	view := *inc
	view.Diagnosis, view.Evidence.Commands = c.diagnosis(inc.Diagnosis), c.commands(inc.Evidence.Commands, inc.Evidence.Change)
	view.Parts = slices.Clone(inc.Parts)
	for i, part := range inc.Parts {
		view.Parts[i].Diagnosis, view.Parts[i].Evidence.Commands = c.diagnosis(part.Diagnosis), c.commands(part.Evidence.Commands, part.Evidence.Change)
	}
	view.Affected = slices.DeleteFunc(slices.Clone(inc.Affected), func(path string) bool {
		namespace, _, _ := strings.Cut(path, "/")
		return c.isForeign(namespace)
	})
	if inc.Namespace == "" {
		// These name pods without saying whose they are.
		view.Pods.Examples, view.Evidence.Events, view.Latest.Pod, view.Latest.Container = nil, nil, "", ""
		view.Failures = slices.DeleteFunc(slices.Clone(inc.Failures), func(f event.Failure) bool { return f.Pod != "" })
	}
	return &view
}

type concealer struct {
	within  scope.Scope
	cluster string
}

func (c concealer) isForeign(namespace string) bool {
	return namespace != "" && !c.within.Owns(c.cluster, namespace)
}

// diagnosis names an object of another namespace, and says nothing of how that is set up or fares.
func (c concealer) diagnosis(d *event.Diagnosis) *event.Diagnosis {
	if d == nil {
		return nil
	}
	named := *d
	switch mention := mentionedService.FindStringSubmatch(d.Summary); {
	case c.isForeign(d.Culprit.Namespace):
		// For these two the detail is the address in the workload's own log. For any other it describes the culprit.
		if d.Reason != event.DependencyDown && d.Reason != event.DependencyOverloaded {
			named.Detail = ""
		}
		named.Summary = "It fails because of " + d.Culprit.String() + ". Ask those who run namespace " + d.Culprit.Namespace + "."
	case mention != nil && c.isForeign(mention[1]):
		named.Summary = "It cannot reach " + cmp.Or(d.Detail, "an address") + ", which belongs to " + mention[0] +
			". Check the address with those who run namespace " + mention[1] + "."
	}
	return &named
}

// commands leaves out those that act on another namespace. The workload's own rollback stays, wherever Helm keeps its release.
func (c concealer) commands(all []string, change *event.Change) []string {
	return slices.DeleteFunc(slices.Clone(all), func(command string) bool {
		namespace := commandNamespace.FindStringSubmatch(command)
		return namespace != nil && c.isForeign(namespace[1]) && (change == nil || command != change.Undo)
	})
}
