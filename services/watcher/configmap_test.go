package watcher

import (
	"encoding/base64"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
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

func TestConfigMapsAreWatchedOnlyWhileThePolicyWantsThem(t *testing.T) {
	api, b, stream := shop(t)
	var asked, open atomic.Int32
	api.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/configmaps") {
			return false
		}
		asked.Add(1)
		open.Add(1)
		defer open.Add(-1)
		api.Mux.ServeHTTP(w, r)
		return true
	})
	pod := readerOfSettings()
	api.Put(settings("0"), pod)
	path := filepath.Join(t.TempDir(), "policy.yaml")
	write := func(content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("configMaps: off")
	live, err := policy.Open(path, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	go live.Watch(t.Context())
	start(t, b, Config{Kube: api.Config}, solo, func(env *service.Env) { env.Policy = live })
	if stream.synced(); asked.Load() > 0 {
		t.Fatal("ConfigMaps were asked for")
	}

	// Each round changes the ConfigMap, and has the pod sent.
	round := 0
	showsAChange := func() bool {
		round++
		pod = pod.DeepCopy()
		pod.Status.Message = strconv.Itoa(round)
		api.Put(settings(pod.Status.Message), pod)
		sent := stream.until("the pod", func(s *snapshot.Snapshot) bool { return s.Pod != nil && s.Pod.Message == pod.Status.Message })
		return len(sent.Pod.ConfigChanges) > 0
	}
	write("configMaps: on")
	apitest.Eventually(t, "a change", showsAChange)
	write("configMaps: off")
	apitest.Eventually(t, "the end of the watch", func() bool { return open.Load() == 0 && !showsAChange() })
}
