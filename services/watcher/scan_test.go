package watcher

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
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

func TestAScanReadsTheLogOfTheRunThatEndedOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	api := apitest.New(t)
	api.Mux.HandleFunc("/api/v1/namespaces/shop/pods/{pod}/log", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.PathValue("pod") == "refused":
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Query().Has("previous"):
			_, _ = io.WriteString(w, "2026-01-15T10:00:30.000000000Z bye\n")
		default:
			_, _ = io.WriteString(w, "2026-01-15T10:05:00.000000000Z started again since the list\n")
		}
	})
	pod := apitest.Ended(apitest.Pod("a", ""), 1)
	ended := pod.Status.ContainerStatuses[0].State.Terminated
	ended.StartedAt, ended.FinishedAt = metav1.Date(2026, 1, 15, 10, 0, 0, 0, time.UTC), metav1.Date(2026, 1, 15, 10, 0, 30, 0, time.UTC)
	api.Put(pod, apitest.Ended(apitest.Pod("refused", ""), 1))
	scan, err := ScanCluster(t.Context(), api.Config, nil, "c", policy.Default())
	if err != nil || !scan.FetchLogs(t.Context(), []Container{{"shop", "a", "app"}, {"shop", "refused", ""}}) {
		t.Fatalf("no logs: %v", err)
	}
	var logs []string
	err = scan.List(time.Unix(1, 0), func(s *snapshot.Snapshot) error {
		if s.Log != nil {
			logs = append(logs, s.Log.ContainerID+" "+s.Log.Text)
		}
		return nil
	})
	if warnings := fmt.Sprint(scan.Warnings()); err != nil || !slices.Equal(logs, []string{"a-0 bye"}) || !strings.Contains(warnings, "pods/log") {
		t.Errorf("logs %q, warnings %s: %v", logs, warnings, err)
	}
}
