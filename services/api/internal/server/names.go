package server

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// A name that can match nothing is refused here, since an empty list would pass for good news, and a silence for quiet.

// statusCauses gives the usual causes behind the words of kubectl's STATUS column that are no causes themselves.
var statusCauses = map[string]string{
	"crashloopbackoff":           "AbnormalExit, OOMKilled, LivenessProbeFailed or ExitLoop",
	"error":                      "AbnormalExit",
	"imagepullbackoff":           "ImagePullFailed",
	"errimagepull":               "ImagePullFailed",
	"createcontainerconfigerror": "ConfigInvalid",
	"runcontainererror":          "StartFailed",
	"pending":                    "Unschedulable",
	"containercreating":          "MountFailed, SandboxFailed or StartStuck",
	"terminating":                "StuckTerminating",
}

// knownCause returns the cause as events spell it.
func (r *request) knownCause(typed string) (event.Cause, error) {
	typed = strings.TrimSpace(typed)
	isTyped := func(cause event.Cause) bool { return strings.EqualFold(typed, string(cause)) }
	defined := r.view.DefinedCauses()
	if i := slices.IndexFunc(defined, isTyped); i >= 0 {
		return defined[i], nil
	}
	// The incidents of a rule outlast its removal from the policy.
	if cause, ok := r.view.PastCause(isTyped); ok {
		return cause, nil
	}
	if usual, ok := statusCauses[strings.TrimPrefix(strings.ToLower(typed), "init:")]; ok {
		return "", fmt.Errorf("%.64q is a pod's status; the cause behind it is usually %s", typed, usual)
	}
	if slices.ContainsFunc(event.Reasons(), func(reason event.Reason) bool { return isTyped(event.Cause(reason)) }) {
		return "", fmt.Errorf("%.64q is the reason of a diagnosis, and not a cause", typed)
	}
	names := make([]string, len(defined))
	for i, cause := range defined {
		names[i] = string(cause)
	}
	return "", fmt.Errorf("%.64q is neither a built-in cause nor that of a rule in the policy%s", typed, text.Nearest(typed, names))
}

func (r *request) cause() event.Cause {
	if r.text("cause") == "" {
		return ""
	}
	cause, err := r.knownCause(r.text("cause"))
	if err != nil {
		r.refuse("cause", "%v", err)
	}
	return cause
}

// checkLabel refuses what cannot be a DNS label, as the names of namespaces and containers are, or a glob for one.
func checkLabel(noun, name string) error {
	foreign := func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < '0' || c > '9') && !strings.ContainsRune("-*?", c)
	}
	if name == "" || strings.ContainsFunc(name, foreign) {
		return fmt.Errorf("%.64q cannot be the name of a %s, which has only letters, digits and dashes", name, noun)
	}
	return nil
}

func checkNamespace(name string) error {
	if strings.Contains(name, "/") {
		return fmt.Errorf("%.64q is not a namespace; give it as the workload", name)
	}
	return checkLabel("namespace", name)
}

// checkOneNamespace is checkNamespace where no glob is taken.
func checkOneNamespace(name string) error {
	if selector.IsGlob(name) {
		return fmt.Errorf("%.64q is a pattern; give whole names, with commas between them", name)
	}
	return checkNamespace(name)
}

// pod reads a pod's name as NAME, NAMESPACE/NAME or pod/NAME, and returns it with the namespaces that it leaves.
func (r *request) pod(parameter string) (namespaces []string, name string) {
	namespaces, name = r.namespaces(), strings.ToLower(r.text(parameter))
	namespace, rest, found := strings.Cut(name, "/")
	switch {
	case !found:
		return namespaces, name
	case namespace == "pod":
		return namespaces, rest
	case checkOneNamespace(namespace) != nil || strings.Contains(rest, "/"):
		r.refuse(parameter, "%.64q is not NAME or NAMESPACE/NAME", name)
	case len(namespaces) > 0 && !slices.Contains(namespaces, namespace):
		r.refuse(parameter, "it names the namespace %.64q, but %.100q is asked for too", namespace, strings.Join(namespaces, ","))
	}
	return []string{namespace}, rest
}
