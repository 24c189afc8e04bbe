package kubecache

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func TestALogRequestBringsThePodsCredentials(t *testing.T) {
	var secrets redact.Secrets
	b := newBench(Options{FetchLog: func(r LogRequest) bool {
		secrets = r.Secrets
		return true
	}})
	pod := apitest.Ended(apitest.Pod("a", ""), 1)
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "DB_PASSWORD", Value: "hushed"}, {Name: "DB_HOST", Value: "orders"}}
	b.put(pod)
	if got := redact.New().Knowing(secrets).Text("orders refused hushed"); got != "orders refused [REDACTED]" {
		t.Error(got)
	}
}
