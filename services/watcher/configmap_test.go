package watcher

import (
	"encoding/base64"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/recorder"
)

func settings(value string) *corev1.ConfigMap {
	m := &corev1.ConfigMap{ObjectMeta: apitest.Meta("settings"), Data: map[string]string{"pool": value, "same": "hushsame"}, BinaryData: map[string][]byte{"logo": []byte(value)}}
	m.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: value}
	return m
}

func readerOfSettings() *corev1.Pod {
	p := apitest.Pod("a", "")
	p.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}}}}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return p
}

func TestOnlyTheNamesOfChangedKeysLeaveTheWatcher(t *testing.T) {
	pod := readerOfSettings()
	before, after := []runtime.Object{settings("hushold"), pod}, []runtime.Object{settings("hushnew"), apitest.Ended(pod, 1)}

	var recording strings.Builder
	r := recorder.New(&recording, policy.Default())
	handlerOf := func(object runtime.Object) apiwatch.Handler[recorder.Entry] {
		if _, isPod := object.(*corev1.Pod); isPod {
			return r.Handler(apiwatch.Scope{KindInfo: kubecache.KindNamed(kubecache.KindPod)})
		}
		return r.Handler(apiwatch.Scope{KindInfo: kubecache.KindNamed(kubecache.KindConfigMap)})
	}
	for _, object := range before {
		handlerOf(object).Replace([]recorder.Entry{handlerOf(object).Compact(object)})
	}
	r.Listed()
	for _, object := range after {
		handlerOf(object).Take(handlerOf(object).Compact(object), false)
	}
	if err := r.Close(time.Now()); err != nil {
		t.Fatal(err)
	}

	value := regexp.MustCompile("hush|" + base64.StdEncoding.EncodeToString([]byte("hus")))
	if value.MatchString(recording.String()) {
		t.Errorf("the recording holds a value:\n%s", &recording)
	}
	for name, output := range map[string]string{
		"live": asJSON(t, watched(policy.Default(), append(before, after...))), "replayed": asJSON(t, replayed(t, []byte(recording.String()))),
	} {
		if value.MatchString(output) || !strings.Contains(output, `"configMap":"settings","keys":["logo","pool"]`) {
			t.Errorf("%s: want the changed keys and no value in %s", name, output)
		}
	}
}
