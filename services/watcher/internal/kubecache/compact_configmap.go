package kubecache

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// KindConfigMap is the name of the kind.
const KindConfigMap = "ConfigMap"

// configMapObject holds no value. Its hashes are keyed by the compactor's seed, and never leave the process.
type configMapObject struct {
	related `pack:"related"`
	// Keys is sorted by name.
	Keys []configKey `json:"keys"`
}

type configKey struct {
	Name string `json:"name"`
	Hash uint64 `json:"hash"`
}

func (c *Compactor) configMap(m *corev1.ConfigMap) Object {
	o := &configMapObject{related: c.byName(KindConfigMap, &m.ObjectMeta), Keys: make([]configKey, 0, len(m.Data)+len(m.BinaryData))}
	for name, value := range m.Data {
		o.Keys = append(o.Keys, configKey{short(name), maphash.String(c.seed, value)})
	}
	for name, value := range m.BinaryData {
		o.Keys = append(o.Keys, configKey{short(name), maphash.Bytes(c.seed, value)})
	}
	slices.SortFunc(o.Keys, func(a, b configKey) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Hash, b.Hash)) })
	return o
}

// hash is 0 for a key that it lacks.
func (o *configMapObject) hash(key string) uint64 {
	if i, has := slices.BinarySearchFunc(o.Keys, key, func(k configKey, name string) int { return cmp.Compare(k.Name, name) }); has {
		return o.Keys[i].Hash
	}
	return 0
}

// configUse is one way in which a container reads a ConfigMap.
type configUse struct {
	ConfigMap string `json:"configMap"`
	// Keys is empty for all.
	Keys []string `json:"keys"`
	// Container and Mounted are those of a snapshot.ConfigChange.
	Container string `json:"container"`
	Mounted   bool   `json:"mounted"`
}

const maxConfigUses = 256

func configUsesOf(spec *corev1.PodSpec) packed[[]configUse] {
	var uses []configUse
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			uses = appendConfigUses(uses, spec, c, c.Name)
		} else {
			uses = appendConfigUses(uses, spec, c, "")
		}
	}
	for i := range spec.Containers {
		uses = appendConfigUses(uses, spec, &spec.Containers[i], spec.Containers[i].Name)
	}
	return packedList(first(uses, maxConfigUses))
}

func appendConfigUses(uses []configUse, spec *corev1.PodSpec, c *corev1.Container, container string) []configUse {
	use := func(configMap string, mounted bool, keys ...string) {
		uses = append(uses, configUse{short(configMap), keys, short(container), mounted && container != ""})
	}
	for _, source := range c.EnvFrom {
		if source.ConfigMapRef != nil {
			use(source.ConfigMapRef.Name, false)
		}
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil && env.ValueFrom.ConfigMapKeyRef != nil {
			use(env.ValueFrom.ConfigMapKeyRef.Name, false, env.ValueFrom.ConfigMapKeyRef.Key)
		}
	}
	for _, mount := range first(c.VolumeMounts, maxConfigUses) {
		// Every pod has such a volume, for the cluster's certificate.
		if strings.HasPrefix(mount.Name, "kube-api-access-") {
			continue
		}
		for _, source := range configMapsOf(spec, mount.Name) {
			if keys, reads := mountedKeys(source.Items, mount.SubPath); reads {
				// The kubelet never updates a subPath.
				use(source.Name, mount.SubPath == "" && mount.SubPathExpr == "", keys...)
			}
		}
	}
	return uses
}

func configMapsOf(spec *corev1.PodSpec, volume string) (sources []corev1.ConfigMapProjection) {
	for i := range first(spec.Volumes, maxConfigUses) {
		switch v := &spec.Volumes[i]; {
		case v.Name != volume:
		case v.ConfigMap != nil:
			sources = append(sources, corev1.ConfigMapProjection{LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items})
		case v.Projected != nil:
			for _, source := range v.Projected.Sources {
				if source.ConfigMap != nil {
					sources = append(sources, *source.ConfigMap)
				}
			}
		}
	}
	return first(sources, maxNames)
}

// mountedKeys returns the keys that a mount shows, which with none and reads set is all of them.
func mountedKeys(items []corev1.KeyToPath, subPath string) (keys []string, reads bool) {
	if len(items) == 0 && subPath != "" {
		return []string{subPath}, true
	}
	for _, item := range items {
		if subPath == "" || item.Path == subPath || strings.HasPrefix(item.Path, subPath+"/") {
			keys = append(keys, item.Key)
		}
	}
	return keys, len(items) == 0 || len(keys) > 0
}
