package explain

import (
	"regexp"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Commands suggests where to look next. They get their context when they are published.
func Commands(w *state.Workload, f *incident.Failure) []string {
	switch {
	case w.Ref.Kind == state.KindSource:
		return []string{"crashfeed doctor"}
	case w.Ref.Kind == state.KindNode:
		return []string{"kubectl describe node " + text.ShellWord(w.Ref.Name)}
	case f.CausedBy != nil:
		return []string{"kubectl describe node " + text.ShellWord(f.CausedBy.Name)}
	}
	kubectl := "kubectl -n " + text.ShellWord(w.Namespace)
	if f.Pod == "" {
		return []string{kubectl + " describe " + text.ShellWord(strings.ToLower(w.Ref.Kind)+"/"+w.Ref.Name)}
	}
	describe := kubectl + " describe pod " + text.ShellWord(f.Pod)
	logs := kubectl + " logs " + text.ShellWord(f.Pod) + " -c " + text.ShellWord(f.Container)
	switch {
	case f.Cause == event.ReadinessProbeFailed && f.Container != "":
		return []string{"crashfeed probe " + text.ShellWord(w.Namespace+"/"+f.Pod), logs}
	case f.HasLog:
		// This shows the crashed run both before and during the back-off. With --previous it can fail before.
		return []string{logs, describe}
	}
	return []string{describe}
}

// program matches the start of a command up to where its context goes, and then the context if it has one.
var program = regexp.MustCompile(`^(kubectl argo rollouts \w+|kubectl|crashfeed \w+|helm \w+)(?: --(?:kube-)?context ((?:'[^']*'|\\'|[^\s'\\])+))?`)

// inContext makes a command act on the cluster that it is about. The context is already quoted.
func inContext(command, context string) string {
	if context == "" {
		return command
	}
	start := program.FindString(command)
	if start == "" {
		return command
	}
	if strings.HasPrefix(start, "helm ") {
		return start + " --kube-context " + context + command[len(start):]
	}
	return start + " --context " + context + command[len(start):]
}

// Published returns evidence as it is published: the undo first while it is offered, and every command in its context.
func Published(evidence event.Evidence, context string) event.Evidence {
	var list []string
	if change := evidence.Change; change != nil && change.Undo != "" {
		evidence.Change = new(*change)
		evidence.Change.Undo = inContext(change.Undo, context)
		list = append(list, evidence.Change.Undo)
	}
	for _, command := range evidence.Commands {
		list = append(list, inContext(command, context))
	}
	evidence.Commands = list
	return evidence
}

// Unpublished is the reverse of Published.
func Unpublished(evidence event.Evidence) (_ event.Evidence, context string) {
	published := evidence.Commands
	if change := evidence.Change; change != nil && change.Undo != "" {
		if len(published) > 0 && published[0] == change.Undo {
			published = published[1:]
		}
		evidence.Change = new(*change)
		evidence.Change.Undo = program.ReplaceAllString(change.Undo, "$1")
	}
	evidence.Commands = nil
	for _, command := range published {
		if match := program.FindStringSubmatch(command); match != nil {
			command, context = match[1]+command[len(match[0]):], match[2]
		}
		evidence.Commands = append(evidence.Commands, command)
	}
	return evidence, context
}

// QuotedContext returns a kubeconfig context as commands hold it.
func QuotedContext(name string) string {
	if name == "" {
		return ""
	}
	return text.ShellWord(name)
}
