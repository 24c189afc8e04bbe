package bundle

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// content is what a file in a bundle holds.
type content int

const (
	// other is a file that a scan has no use for.
	other content = iota
	// wholeList is every object of a kind, in a namespace or in the cluster.
	wholeList
	oneObject
	containerLog
	// podErrors is the collector's note of the namespaces whose pods it could not list.
	podErrors
)

// place is what a file's path says of it.
type place struct {
	content content
	// root is the directory of the bundle that the file belongs to.
	root string
	// kind is nil for one that is not watched.
	kind                      *kubecache.KindInfo
	namespace, pod, container string
	previous                  bool
}

// layouts is tried in order. In a pattern, {name} is one part of a path and * any part.
var layouts = []struct {
	pattern func() *regexp.Regexp
	content content
}{
	// troubleshoot.sh
	{layout(`cluster-resources/pods/logs/*/*/*-logs-errors\.log`), other},
	{layout(`cluster-resources/pods/logs/{namespace}/{pod}/{container}(?P<previous>-previous)?\.log`), containerLog},
	{layout(`cluster-resources/pods-errors\.json`), podErrors},
	{layout(`cluster-resources/{resource}\.json`), wholeList},
	{layout(`cluster-resources/{resource}/{namespace}\.json`), wholeList},
	{layout(`cluster-resources/.*`), other},

	// OpenShift's must-gather, and oc adm inspect
	{layout(`namespaces/{namespace}/pods/{pod}/{container}(?:/*)?/logs/(?:current|(?P<previous>previous))(?:\.insecure)?\.log`), containerLog},
	{layout(`namespaces/*/(?P<resource>pods)/*/*\.yaml`), oneObject},
	{layout(`(?:namespaces/{namespace}|cluster-scoped-resources)/` + apiGroup + `/{resource}\.yaml`), wholeList},
	{layout(`(?:namespaces/*|cluster-scoped-resources)/` + apiGroup + `/{resource}/*\.yaml`), oneObject},

	// OpenShift Insights. Its Events do not say which object they are about, and so are of no use.
	{layout(`config/pod/{namespace}/logs/{pod}/{container}_(?:current|(?P<previous>previous))\.log`), containerLog},
	{layout(`config/(?P<resource>pod)/*/*\.json`), oneObject},
	{layout(`config/(?:storage/)?(?P<resource>node|persistentvolumes|storageclasses)/*\.json`), oneObject},
	{layout(`conditional/namespaces/{namespace}/pods/{pod}/containers/{container}/logs(?P<previous>-previous)?/last-\d+-lines\.log`), containerLog},
	{layout(`conditional/namespaces/*/(?P<resource>pods)/*/*\.json`), oneObject},
	{layout(`insights-operator/gathers\.json`), other},
}

var topDirectories = []string{"cluster-resources/", "namespaces/", "cluster-scoped-resources/", "config/", "insights-operator/"}

const apiGroup = `(?P<group>core|apps|batch|autoscaling|policy|[^/]+\.[^/]+)`

// namespaceFile is where must-gather keeps a Namespace, if its two names are the same.
var namespaceFile = layout(`namespaces/{namespace}/{name}\.yaml`)

// layout compiles its pattern on first use, since a watcher reads no bundle.
func layout(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp {
		named := regexp.MustCompile(`\{(\w+)\}`).ReplaceAllString(pattern, `(?P<$1>[^/]+?)`)
		return regexp.MustCompile(`^(?P<root>(?:.*?/)?)` + strings.ReplaceAll(named, "/*", "/[^/]+") + `$`)
	})
}

// placeOf is false for a path that belongs to no known layout.
func placeOf(path string) (place, bool) {
	// The patterns are slow, and most other paths can be told without them.
	if !slices.ContainsFunc(topDirectories, func(top string) bool { return strings.Contains(path, top) }) {
		return place{}, false
	}
	for _, l := range layouts {
		if part := match(l.pattern(), path); part != nil {
			return place{
				content: l.content, root: part["root"], kind: kindIn(part["group"], part["resource"]),
				namespace: part["namespace"], pod: part["pod"], container: part["container"], previous: part["previous"] != "",
			}, true
		}
	}
	if part := match(namespaceFile(), path); part != nil && part["name"] == part["namespace"] {
		return place{content: oneObject, root: part["root"], kind: kubecache.KindNamed(kubecache.KindNamespace)}, true
	}
	return place{}, false
}

func match(pattern *regexp.Regexp, path string) map[string]string {
	found := pattern.FindStringSubmatch(path)
	if found == nil {
		return nil
	}
	parts := map[string]string{}
	for i, name := range pattern.SubexpNames() {
		parts[name] = found[i]
	}
	return parts
}

var shortNames = map[string]string{"pvs": "persistentvolumes", "pvcs": "persistentvolumeclaims"}

// kindOf takes a resource as bundles spell it, such as storage-classes, resource-quota or pvcs.
func kindOf(resource string) *kubecache.KindInfo {
	resource = strings.ReplaceAll(resource, "-", "")
	for _, kind := range kubecache.Kinds {
		if kind.Resource == resource || kind.Resource == shortNames[resource] || strings.EqualFold(kind.Kind, resource) {
			return kind
		}
	}
	return nil
}

// kindIn tells a watched kind from a custom one of the same name, where the path has a group.
func kindIn(group, resource string) *kubecache.KindInfo {
	if kind := kindOf(resource); kind != nil && !kind.OnlyChanges && (group == "" || group == groupDirectory(kind)) {
		return kind
	}
	return nil
}

func groupDirectory(kind *kubecache.KindInfo) string { return cmp.Or(kind.Group, "core") }
