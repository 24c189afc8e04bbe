package watcher

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func TestAMisspeltNamespaceIsRefused(t *testing.T) {
	t.Parallel()
	api := apitest.New(t)
	api.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "billing"}})
	scan := func(namespace string) (*Scan, error) {
		return ScanCluster(t.Context(), api.Config, []string{namespace}, "c", policy.Default())
	}
	const want = `namespace "shpo" does not exist (did you mean "shop"?)`
	if _, err := scan("shpo"); err == nil || err.Error() != want {
		t.Errorf("scan: %v", err)
	}
	if empty, err := scan("shop"); err != nil || empty.SawPod(nil) {
		t.Errorf("an empty namespace: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := Record(ctx, io.Discard, Recording{Kube: api.Config, Namespaces: []string{"shpo"}, Policy: policy.Default(), Log: slog.New(slog.DiscardHandler)})
	if err == nil || err.Error() != want {
		t.Errorf("record: %v", err)
	}
	api.Deny("list namespaces")
	if _, err := scan("shpo"); err == nil {
		t.Error("with only the right to get a namespace, it passed")
	}
}

func TestAScanSaysWhatItCouldNotListAndWhichContextItRead(t *testing.T) {
	t.Parallel()
	api := apitest.New(t)
	api.Put(apitest.Pod("a", ""))
	api.Deny("list statefulsets")
	scan, err := ScanCluster(t.Context(), api.Config, []string{"shop"}, "c", policy.Default())
	if err != nil {
		t.Fatal(err)
	}
	scan.Context = "prod"
	var synced *snapshot.Synced
	err = scan.List(time.Unix(1, 0), func(s *snapshot.Snapshot) error {
		synced = s.Synced
		return nil
	})
	if err != nil || synced.Context != "prod" || !slices.Equal(synced.Unlisted, []snapshot.Unlisted{{Kind: "StatefulSet", Namespace: "shop"}}) {
		t.Errorf("%+v: %v", synced, err)
	}
}
