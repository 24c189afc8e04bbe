package diagnose

import (
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// kubectl writes a command with each argument quoted. The namespace is empty for what has none.
func kubectl(namespace string, arguments ...string) string {
	words := []string{"kubectl"}
	if namespace != "" {
		words = append(words, "-n", text.ShellWord(namespace))
	}
	for _, argument := range arguments {
		words = append(words, text.ShellWord(argument))
	}
	return strings.Join(words, " ")
}

// on writes a command such as "describe" or "edit" for a culprit that is an object.
func on(object event.Culprit, verb string, flags ...string) string {
	return kubectl(object.Namespace, append([]string{verb, strings.ToLower(object.Kind) + "/" + object.Name}, flags...)...)
}

// edit returns the command that opens the workload's pod template, if it has one that can be changed.
func (in *Input) edit() []string {
	if !slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "CronJob"}, in.Ref.Kind) || in.Workload == nil {
		return nil
	}
	return []string{on(in.workload(), "edit")}
}
