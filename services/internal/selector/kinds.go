package selector

import (
	"slices"
	"strings"
)

// knownKinds has the kinds that crashfeed reports without any operator, and Argo's, with kubectl's short names.
// Any other kind works too, when it is written in full.
var knownKinds = []struct{ name, short string }{
	{"Deployment", "deploy"}, {"StatefulSet", "sts"}, {"DaemonSet", "ds"}, {"ReplicaSet", "rs"}, {"ReplicationController", "rc"},
	{"CronJob", "cj"}, {"Job", ""}, {"Pod", "po"}, {"Node", "no"}, {"Source", ""}, {"Rollout", "ro"}, {"Workflow", "wf"},
}

// fullKind turns what kubectl takes, such as "deploy", "deployments" or "deployment.apps", into the kind.
func fullKind(word string) string {
	word, _, _ = strings.Cut(word, ".")
	for _, kind := range knownKinds {
		if word != "" && slices.ContainsFunc([]string{kind.name, kind.name + "s", kind.short}, func(s string) bool { return strings.EqualFold(s, word) }) {
			return kind.name
		}
	}
	return word
}

// isKnownKind reports whether a word or a glob names one of the known kinds.
func isKnownKind(word string) bool {
	glob := strings.ToLower(fullKind(word))
	for _, kind := range knownKinds {
		if Glob(glob, strings.ToLower(kind.name)) {
			return true
		}
	}
	return false
}
