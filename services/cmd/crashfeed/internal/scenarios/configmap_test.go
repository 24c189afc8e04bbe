package scenarios

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// configured is the app shop/web and the ConfigMap shop/settings, with the keys pool and motd.
type configured struct {
	*recording
	*app
	settings *corev1.ConfigMap
}

func (c *configured) change(key, value string) {
	c.settings.Data[key] = value
	c.put(c.settings)
}

func (c *configured) failAfter(d time.Duration) {
	c.wait(d)
	c.crash(c.pods[0], "FATAL cannot load the settings")
}

// replace deletes the pod and starts another, of the given revision.
func (c *configured) replace(revision string) {
	p := c.pods[0]
	c.remove(p)
	p.UID, p.CreationTimestamp, p.Labels[appsv1.ControllerRevisionHashLabelKey] = p.UID+"+", metav1.NewTime(c.now), revision
	c.restart(p)
}

func (c *configured) revise(number int64, image string) string {
	revision := &appsv1.ControllerRevision{ObjectMeta: metaOf(fmt.Sprint("shop/web-r", number)), Revision: number}
	revision.OwnerReferences, revision.CreationTimestamp = c.pods[0].OwnerReferences, metav1.NewTime(c.now)
	c.set.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: image}}
	raw, err := json.Marshal(c.set)
	must(c.t, err)
	revision.Data = runtime.RawExtension{Raw: raw}
	c.put(revision)
	return revision.Name
}

var settingsRef = corev1.LocalObjectReference{Name: "settings"}

func mounting(subPath string, items ...corev1.KeyToPath) func(*corev1.PodSpec) {
	return func(spec *corev1.PodSpec) {
		spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: settingsRef, Items: items}}}}
		spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v", SubPath: subPath}}
	}
}

func asVariable(spec *corev1.PodSpec) {
	spec.Containers[0].Env = []corev1.EnvVar{{Name: "POOL", ValueFrom: &corev1.EnvVarSource{
		ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: settingsRef, Key: "pool"},
	}}}
}

func TestAChangedConfigMap(t *testing.T) {
	const blamed = "ConfigChanged, ConfigMap shop/settings, pool"
	mounted := mounting("")
	failsSoon := func(c *configured) { c.change("pool", "fifty"); c.failAfter(time.Minute) }
	failsAtNextStart := func(c *configured) {
		c.change("pool", "fifty")
		c.wait(48 * time.Hour)
		c.replace("")
		c.failAfter(time.Second)
	}
	rollsOut := func(image string) func(*configured) {
		return func(c *configured) {
			c.revise(1, "app:1")
			c.wait(time.Hour)
			c.change("pool", "fifty")
			c.wait(time.Second)
			c.replace(c.revise(2, image))
			c.failAfter(time.Second)
		}
	}
	for name, scenario := range map[string]struct {
		use  func(*corev1.PodSpec)
		play func(*configured)
		want string
	}{
		"mounted":          {mounted, failsSoon, blamed},
		"not used":         {func(*corev1.PodSpec) {}, failsSoon, ""},
		"only another key": {mounting("", corev1.KeyToPath{Key: "motd", Path: "motd"}), failsSoon, ""},
		"only by a sidecar": {func(spec *corev1.PodSpec) {
			mounted(spec)
			spec.Containers = []corev1.Container{{Name: "app"}, {Name: "shipper", VolumeMounts: spec.Containers[0].VolumeMounts}}
		}, failsSoon, ""},
		"projected": {func(spec *corev1.PodSpec) {
			mounted(spec)
			spec.Volumes[0].VolumeSource = corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
				Sources: []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: settingsRef}}},
			}}
		}, failsSoon, blamed},
		"a variable, in the run that has the old value": {asVariable, failsSoon, ""},
		"a subPath, likewise":                           {mounting("pool"), failsSoon, ""},
		"a variable, at the next start":                 {asVariable, failsAtNextStart, blamed},
		"a subPath, at the next start":                  {mounting("pool"), failsAtNextStart, blamed},
		"another key's subPath":                         {mounting("motd"), failsAtNextStart, ""},
		"at the start after one that went well": {asVariable, func(c *configured) {
			c.change("pool", "50")
			c.wait(time.Minute)
			c.replace("")
			c.wait(time.Hour)
			c.replace("")
			c.failAfter(time.Second)
		}, ""},
		"long after": {mounted, func(c *configured) { c.change("pool", "50"); c.failAfter(time.Hour) }, ""},
		"still, when the loop has gone on for long": {mounted, func(c *configured) {
			failsSoon(c)
			for range 6 {
				c.wait(5 * time.Minute)
				c.restart(c.pods[0])
				c.failAfter(time.Second)
			}
		}, blamed},
		"still, after the revert": {mounted, func(c *configured) {
			failsSoon(c)
			c.restart(c.pods[0])
			c.change("pool", "20")
			c.failAfter(time.Second)
		}, blamed},
		"reverted in time": {asVariable, func(c *configured) {
			c.change("pool", "fifty")
			c.wait(time.Minute)
			c.change("pool", "20")
			c.wait(time.Minute)
			c.replace("")
			c.failAfter(time.Second)
		}, ""},
		"it fails within the second": {mounted, func(c *configured) {
			c.wait(300 * time.Millisecond)
			c.change("pool", "fifty")
			c.failAfter(300 * time.Millisecond)
		}, blamed},
		"it was failing before": {mounted, func(c *configured) {
			c.failAfter(0)
			c.restart(c.pods[0])
			c.wait(time.Second)
			failsSoon(c)
		}, ""},
		"only its metadata changed": {mounted, func(c *configured) {
			c.settings.Labels = labels{"touched": "yes"}
			c.put(c.settings)
			c.failAfter(time.Minute)
		}, ""},
		"its namesake changed": {mounted, func(c *configured) {
			c.settings.Namespace = "media"
			c.put(c.settings)
			failsSoon(c)
		}, ""},
		"deleted and created again": {mounted, func(c *configured) {
			c.remove(c.settings)
			c.settings.UID += "+"
			failsSoon(c)
		}, blamed},
		"a key removed and a binary one added": {mounted, func(c *configured) {
			delete(c.settings.Data, "pool")
			c.settings.BinaryData = map[string][]byte{"logo": {1}}
			c.put(c.settings)
			c.failAfter(time.Minute)
		}, "ConfigChanged, ConfigMap shop/settings, logo, pool"},
		"it changes all the time": {mounted, func(c *configured) {
			for i := range 6 {
				c.change("motd", fmt.Sprint(i))
				c.wait(5 * time.Minute)
			}
			c.failAfter(0)
		}, ""},
		"the log gives a reason": {mounted, func(c *configured) {
			c.change("pool", "50")
			c.wait(time.Minute)
			c.crash(c.pods[0], refused("192.0.2.1:25"))
		}, "DependencyUnreachable, Endpoint 192.0.2.1:25, 192.0.2.1:25"},
		"with a restart":     {asVariable, rollsOut("app:1"), blamed},
		"with another image": {asVariable, rollsOut("app:2"), ""},
		"turned off":         {mounted, func(c *configured) { c.policy.ConfigMaps = false; failsSoon(c) }, ""},
	} {
		c := &configured{record(t), newApp("shop/web"), &corev1.ConfigMap{ObjectMeta: metaOf("shop/settings"), Data: labels{"pool": "20", "motd": "hello"}}}
		scenario.use(&c.pods[0].Spec)
		c.put(append(c.objects(), c.settings)...)
		c.wait(time.Minute)
		scenario.play(c)
		if got := brief(c.diagnosis("web")); got != scenario.want {
			t.Errorf("%s: got %q, want %q", name, got, scenario.want)
		}
	}
}
