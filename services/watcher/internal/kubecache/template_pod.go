package kubecache

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	annotationField = "annotation "
	// maxNamed bounds the checksums of a template, and the objects that it names.
	maxNamed = 64
)

var checksumKey = regexp.MustCompile(`(?i)checksum|(config|secret)[a-z]*[-_./]?(hash|sha)`)

// IsChecksum reports whether an annotation of a pod template stands for the content of a ConfigMap or Secret,
// as charts write one to have a change in that restart the pods.
func IsChecksum(key string) bool { return checksumKey.MatchString(key) }

// encoded is nil for a field that is not set.
func encoded[T any](field T) []string {
	data, _ := json.Marshal(field) // It was decoded from JSON or its equal.
	if slices.Contains([]string{"null", "{}", "[]", `""`, "false"}, string(data)) {
		return nil
	}
	return []string{string(data)}
}

// podSettings leaves out labels and other annotations. A restart changes those, and going back on one would not help.
func (f *filter) podSettings(t *corev1.PodTemplateSpec) (all []setting) {
	add := func(field string, hidden []string) {
		if len(hidden) > 0 {
			all = append(all, setting{settingText{Field: short(field)}, f.hash(hidden[0])})
		}
	}
	checksums := slices.DeleteFunc(slices.Sorted(maps.Keys(t.Annotations)), func(key string) bool { return !IsChecksum(key) })
	for _, key := range first(checksums, maxNamed) {
		add(annotationField+key, []string{t.Annotations[key]})
	}
	spec := &t.Spec
	add("volumes", encoded(spec.Volumes))
	add("serviceAccountName", encoded(spec.ServiceAccountName))
	add("imagePullSecrets", encoded(spec.ImagePullSecrets))
	add("securityContext", encoded(spec.SecurityContext))
	add("nodeSelector", encoded(spec.NodeSelector))
	add("affinity", encoded(spec.Affinity))
	add("tolerations", encoded(spec.Tolerations))
	add("topologySpreadConstraints", encoded(spec.TopologySpreadConstraints))
	add("schedulerName", encoded(strings.TrimPrefix(spec.SchedulerName, corev1.DefaultSchedulerName)))
	add("priorityClassName", encoded(spec.PriorityClassName))
	add("runtimeClassName", encoded(spec.RuntimeClassName))
	add("hostNetwork", encoded(spec.HostNetwork))
	add("dnsConfig", encoded(spec.DNSConfig))
	add("resources", encoded(spec.Resources))
	return all
}

// namedObjects lists what a pod needs by name. A variable's source counts with its key, as "Kind/name/key", too.
func namedObjects(spec *corev1.PodSpec) (named []string) {
	add := func(kind, name string) {
		if id := kind + "/" + short(name); name != "" && len(named) < maxNamed && !slices.Contains(named, id) {
			named = append(named, id)
		}
	}
	add("ServiceAccount", spec.ServiceAccountName)
	add("Scheduler", strings.TrimPrefix(spec.SchedulerName, corev1.DefaultSchedulerName))
	for _, secret := range spec.ImagePullSecrets {
		add("Secret", secret.Name)
	}
	for i := range spec.Volumes {
		switch v := &spec.Volumes[i]; {
		case v.Secret != nil:
			add("Secret", v.Secret.SecretName)
		case v.ConfigMap != nil:
			add("ConfigMap", v.ConfigMap.Name)
		case v.PersistentVolumeClaim != nil:
			add("PersistentVolumeClaim", v.PersistentVolumeClaim.ClaimName)
		case v.Projected != nil:
			for _, source := range v.Projected.Sources {
				if source.Secret != nil {
					add("Secret", source.Secret.Name)
				} else if source.ConfigMap != nil {
					add("ConfigMap", source.ConfigMap.Name)
				}
			}
		}
	}
	for _, container := range slices.Concat(first(spec.InitContainers, MaxContainers), first(spec.Containers, MaxContainers)) {
		for _, source := range container.EnvFrom {
			if source.SecretRef != nil {
				add("Secret", source.SecretRef.Name)
			} else if source.ConfigMapRef != nil {
				add("ConfigMap", source.ConfigMapRef.Name)
			}
		}
		for _, env := range container.Env {
			switch from := env.ValueFrom; {
			case from == nil:
			case from.SecretKeyRef != nil:
				add("Secret", from.SecretKeyRef.Name)
				add("Secret", from.SecretKeyRef.Name+"/"+from.SecretKeyRef.Key)
			case from.ConfigMapKeyRef != nil:
				add("ConfigMap", from.ConfigMapKeyRef.Name)
				add("ConfigMap", from.ConfigMapKeyRef.Name+"/"+from.ConfigMapKeyRef.Key)
			}
		}
	}
	return named
}

// unnamed returns the objects that the current template names and this one does not.
func (t settings) unnamed(current settings) (named []string) {
	for _, id := range current.named {
		if !slices.Contains(t.named, id) {
			named = append(named, id)
		}
	}
	return named
}

func (t settings) checksums() []setting {
	return slices.DeleteFunc(slices.Clone(t.all), func(s setting) bool { return !strings.HasPrefix(s.Field, annotationField) })
}
