// Package podspec finds the credentials that are written into a pod's spec. It is apart from redact so that only
// the programs which read pods link Kubernetes' types.
package podspec

import (
	"hash/maphash"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/redact"
)

// reference is a value that stands for a variable's, in Kubernetes' syntax or a shell's.
var reference = regexp.MustCompile(`^\$[({]?([A-Za-z_]\w*)[)}]?$`)

// Secrets returns the credentials in a pod's variables, arguments, probes and hooks.
func Secrets(namespace string, spec *corev1.PodSpec) redact.Secrets {
	var found []string
	// Events show these anyway, and an error that lacks them is of little use.
	public := map[string]bool{namespace: true}
	for c := range containers(spec) {
		public[c.Name] = true
		for part := range strings.FieldsFuncSeq(c.Image, func(r rune) bool { return r == '/' || r == ':' || r == '@' }) {
			public[part] = true
		}
		public[c.Image] = true
		found = append(found, credentials(c)...)
	}
	return redact.NewSecrets(slices.DeleteFunc(found, func(value string) bool { return public[value] }))
}

func credentials(c *corev1.Container) []string {
	var found []string
	variables := map[string]string{}
	for _, env := range c.Env {
		if env.Value != "" {
			variables[env.Name] = env.Value
			found = append(found, redact.Credentials(env.Name, env.Value)...)
		}
	}
	line := slices.Concat(c.Command, c.Args)
	if len(c.Command) == 0 && len(c.Args) > 0 {
		// The image's own command is likely to be named as the image is.
		name, _, _ := strings.Cut(path.Base(c.Image), ":")
		line = slices.Insert(line, 0, name)
	}
	found = append(found, commandCredentials(line)...)
	for exec, get := range actions(c) {
		if exec != nil {
			found = append(found, commandCredentials(exec.Command)...)
		}
		if get != nil {
			found = append(found, requestCredentials(get)...)
		}
	}
	for i, value := range found {
		if m := reference.FindStringSubmatch(value); m != nil && (variables[m[1]] != "" || m[1] == strings.ToUpper(m[1])) {
			found[i] = variables[m[1]]
		}
	}
	return found
}

func commandCredentials(line []string) []string {
	if len(line) == 0 {
		return nil
	}
	found := redact.CommandCredentials(line)
	// A whole command line in the program's place fails to start, with an error that repeats it.
	if _, arguments, ok := strings.Cut(line[0], " "); ok {
		found = append(found, arguments)
	}
	return found
}

func requestCredentials(get *corev1.HTTPGetAction) []string {
	found := slices.Concat(redact.Credentials("", get.Path), redact.URLCredentials(get.Path))
	for _, header := range get.HTTPHeaders {
		found = append(found, redact.Credentials(header.Name, header.Value)...)
		found = append(found, redact.Credentials("", header.Name+": "+header.Value)...)
	}
	return found
}

// Hash covers all that Secrets reads, at a small part of its cost.
func Hash(seed maphash.Seed, namespace string, spec *corev1.PodSpec) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	write := func(values ...string) {
		for _, value := range values {
			_, _ = h.WriteString(value)
			_ = h.WriteByte(0)
		}
		_ = h.WriteByte(1)
	}
	write(namespace)
	for c := range containers(spec) {
		write(c.Name, c.Image)
		write(c.Command...)
		write(c.Args...)
		for _, env := range c.Env {
			write(env.Name, env.Value)
		}
		for exec, get := range actions(c) {
			write(Hidden(exec, get)...)
			if get != nil {
				write(get.Path)
			}
		}
	}
	return h.Sum64()
}

// Hidden returns the parts of a probe or a hook that are never shown: its command, or its query and headers.
func Hidden(exec *corev1.ExecAction, get *corev1.HTTPGetAction) []string {
	switch {
	case exec != nil:
		return exec.Command
	case get == nil:
		return nil
	}
	_, query, _ := strings.Cut(get.Path, "?")
	parts := []string{query}
	for _, header := range get.HTTPHeaders {
		parts = append(parts, header.Name, header.Value)
	}
	return parts
}

func containers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon)) {
				return
			}
		}
	}
}

// actions visits a container's probes and hooks.
func actions(c *corev1.Container) iter.Seq2[*corev1.ExecAction, *corev1.HTTPGetAction] {
	return func(yield func(*corev1.ExecAction, *corev1.HTTPGetAction) bool) {
		for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
			if probe != nil && !yield(probe.Exec, probe.HTTPGet) {
				return
			}
		}
		if c.Lifecycle == nil {
			return
		}
		for _, hook := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil && !yield(hook.Exec, hook.HTTPGet) {
				return
			}
		}
	}
}
