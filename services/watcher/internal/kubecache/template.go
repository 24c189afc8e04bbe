package kubecache

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/redact/podspec"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	maxChanges = 20
	imageField = "image"
)

// setting is one compared part of a pod template. What a change must not show of it is kept only as a hash.
// A template has dozens, and most read the same in every workload, so they share their text.
type setting struct {
	shown  unique.Handle[settingText]
	hidden uint64
}

// settingText is what a change may show of a setting.
type settingText struct{ container, field, value string }

// template is what is compared of a pod template.
type template struct {
	settings []setting
	// named holds the objects that it names, each as "Kind/name".
	named []string
}

func (f *filter) template(t *corev1.PodTemplateSpec) template {
	return template{slices.Concat(f.containerSettings(&t.Spec), f.podSettings(t)), f.namedObjects(&t.Spec)}
}

func (f *filter) containerSettings(spec *corev1.PodSpec) []setting {
	var all []setting
	for _, container := range slices.Concat(first(spec.InitContainers, MaxContainers), first(spec.Containers, MaxContainers)) {
		add := func(field, value string, hidden ...string) {
			if value != "" || len(hidden) > 0 {
				all = append(all, setting{unique.Make(settingText{short(container.Name), short(field), value}), maphash.String(f.seed, strings.Join(hidden, "\x00"))})
			}
		}
		addArguments := func(field string, line []string) {
			flags, words := byFlag(line)
			for _, flag := range flags {
				add(strings.TrimSpace(field+" "+flag), "", words[flag]...)
			}
		}
		addProbe := func(field string, p *corev1.Probe) {
			if p != nil {
				add(field, f.probeSetting(p), podspec.Hidden(p.Exec, p.HTTPGet)...)
			}
		}
		add(imageField, text.Cut(container.Image, maxImage))
		addArguments("command", container.Command)
		addArguments("args", container.Args)
		for _, name := range []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceCPU, corev1.ResourceEphemeralStorage} {
			if limit, ok := container.Resources.Limits[name]; ok {
				add(string(name)+" limit", short(limit.String()))
			}
			if request, ok := container.Resources.Requests[name]; ok {
				add(string(name)+" request", short(request.String()))
			}
		}
		addProbe("liveness probe", container.LivenessProbe)
		addProbe("readiness probe", container.ReadinessProbe)
		addProbe("startup probe", container.StartupProbe)
		add("envFrom", short(envSources(container.EnvFrom)))
		add("ports", "", encoded(container.Ports)...)
		add("volumeMounts", "", encoded(container.VolumeMounts)...)
		add("securityContext", "", encoded(container.SecurityContext)...)
		add("lifecycle", "", encoded(container.Lifecycle)...)
		add("workingDir", "", encoded(container.WorkingDir)...)
		for _, env := range container.Env {
			if env.ValueFrom != nil {
				env.Value = env.ValueFrom.String()
			}
			add("env "+env.Name, "", env.Value)
		}
	}
	return all
}

// byFlag groups the words of a command line under their flags, which it returns in order. Words with no flag are under "".
func byFlag(line []string) (flags []string, words map[string][]string) {
	words = map[string][]string{}
	for _, argument := range redact.Arguments(line) {
		if words[argument.Flag] == nil {
			flags = append(flags, argument.Flag)
		}
		words[argument.Flag] = append(words[argument.Flag], argument.Shown+argument.Value)
	}
	return flags, words
}

func (f *filter) probeSetting(p *corev1.Probe) string {
	return fmt.Sprintf("%s (delay %ds, timeout %ds, period %ds, %d failures)", f.probeTarget(p), p.InitialDelaySeconds,
		max(p.TimeoutSeconds, 1), cmp.Or(p.PeriodSeconds, defaultProbePeriod), cmp.Or(p.FailureThreshold, defaultProbeFailures))
}

func envSources(sources []corev1.EnvFromSource) string {
	var names []string
	for _, source := range sources {
		if source.ConfigMapRef != nil {
			names = append(names, "configmap/"+source.ConfigMapRef.Name)
		}
		if source.SecretRef != nil {
			names = append(names, "secret/"+source.SecretRef.Name)
		}
	}
	return strings.Join(names, ", ")
}

// changes lists what differs, in the new template's order. Of a container that came or went it names only the image.
func changes(from, to []setting) []event.FieldChange {
	type place struct{ container, field string }
	type content struct {
		settingText
		hidden uint64
	}
	index := func(settings []setting) map[place]content {
		indexed := make(map[place]content, len(settings))
		for _, s := range settings {
			shown := s.shown.Value()
			indexed[place{shown.container, shown.field}] = content{shown, s.hidden}
		}
		return indexed
	}
	before, after := index(from), index(to)
	var found []event.FieldChange
	for _, either := range slices.Concat(to, from) {
		s := either.shown.Value()
		at, image := place{s.container, s.field}, place{s.container, imageField}
		was, is := before[at], after[at]
		if was == is || at != image && (before[image].value == "") != (after[image].value == "") {
			continue
		}
		change := event.FieldChange{Container: s.container, Field: s.field}
		switch {
		case was.value != is.value:
			change.From, change.To = was.value, is.value
		case was.field == "":
			change.To = "added"
		case is.field == "":
			change.To = "removed"
		default:
			change.To = "changed"
		}
		if len(found) < maxChanges && !slices.Contains(found, change) {
			found = append(found, change)
		}
	}
	return found
}
