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
	maxChanges   = 20
	imageField   = "image"
	envFromField = "envFrom"
)

// setting is one compared part of a pod template. What a change must not show of it is kept only as a hash.
type setting struct {
	settingText
	hidden uint64
}

// settingText is what a change may show of a setting.
type settingText struct {
	Container string `json:"container"`
	Field     string `json:"field"`
	Value     string `json:"value"`
}

// settings is what is compared of a pod template.
type settings struct {
	all []setting
	// named holds the objects that it names, each as "Kind/name".
	named []string
}

// template is settings as they are kept. The revisions of a workload, and workloads that are made alike, mostly share the texts.
type template struct {
	texts unique.Handle[packed[[]settingText]]
	own   packed[ownSettings]
}

type ownSettings struct {
	// Hidden has an entry for each setting, and Values one for each that isOwn.
	Hidden []uint64 `json:"hidden"`
	Values []string `json:"values"`
	Named  []string `json:"named"`
}

// isOwn is true for the settings whose value tends to differ from one template to the next.
func (s settingText) isOwn() bool { return s.Field == imageField || s.Field == envFromField }

func (f *filter) template(t *corev1.PodTemplateSpec) template {
	all := append(f.containerSettings(&t.Spec), f.podSettings(t)...)
	texts, own := make([]settingText, len(all)), ownSettings{Hidden: make([]uint64, len(all)), Named: namedObjects(&t.Spec)}
	for i, s := range all {
		if texts[i], own.Hidden[i] = s.settingText, s.hidden; s.isOwn() {
			texts[i].Value, own.Values = "", append(own.Values, s.Value)
		}
	}
	return template{unique.Make(packedOf(&texts)), packedOf(&own)}
}

func (t template) unpack() settings {
	own := t.own.unpack()
	all := make([]setting, len(own.Hidden))
	for i, shown := range *t.texts.Value().unpack() {
		if shown.isOwn() {
			shown.Value = pop(&own.Values)
		}
		all[i] = setting{shown, own.Hidden[i]}
	}
	return settings{all, own.Named}
}

// hash is 0 for no text, which packs into the least room.
func (f *filter) hash(hidden string) uint64 {
	if hidden == "" {
		return 0
	}
	return maphash.String(f.seed, hidden)
}

func (f *filter) containerSettings(spec *corev1.PodSpec) []setting {
	all := make([]setting, 0, 32)
	for _, container := range slices.Concat(first(spec.InitContainers, MaxContainers), first(spec.Containers, MaxContainers)) {
		add := func(field, value string, hidden ...string) {
			if value != "" || len(hidden) > 0 {
				all = append(all, setting{settingText{short(container.Name), short(field), value}, f.hash(strings.Join(hidden, "\x00"))})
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
		add(envFromField, short(envSources(container.EnvFrom)))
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
	index := func(all []setting) map[place]setting {
		indexed := make(map[place]setting, len(all))
		for _, s := range all {
			indexed[place{s.Container, s.Field}] = s
		}
		return indexed
	}
	before, after := index(from), index(to)
	var found []event.FieldChange
	for _, s := range slices.Concat(to, from) {
		at, image := place{s.Container, s.Field}, place{s.Container, imageField}
		was, is := before[at], after[at]
		if was == is || at != image && (before[image].Value == "") != (after[image].Value == "") {
			continue
		}
		change := event.FieldChange{Container: s.Container, Field: s.Field}
		switch {
		case was.Value != is.Value:
			change.From, change.To = was.Value, is.Value
		case was.Field == "":
			change.To = "added"
		case is.Field == "":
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
