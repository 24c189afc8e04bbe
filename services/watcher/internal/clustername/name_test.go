package clustername

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func TestEpochsRiseAcrossAForgetAlthoughAClockWasAhead(t *testing.T) {
	r := Name{Bus: bustest.New(t, 1), Cluster: "prod", Health: &service.Health{}, Log: slog.New(slog.DiscardHandler)}
	ahead := uint64(time.Now().Add(time.Hour).UnixMilli())
	_, err := r.edit(t.Context(), func(e *Entry) error { e.Epoch, e.Identity = ahead, kube.Identity{"kube-system": "one"}; return nil })
	if err == nil {
		err = r.Forget(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	if clusters, err := Clusters(t.Context(), r.Bus); err != nil || len(clusters) > 0 {
		t.Errorf("after the forget: %v, %v", clusters, err)
	}
	if epoch, err := r.NextEpoch(t.Context(), kube.Identity{"kube-system": "two"}); err != nil || epoch <= ahead {
		t.Errorf("epoch %d follows %d (%v)", epoch, ahead, err)
	}
	if clusters, err := Clusters(t.Context(), r.Bus); err != nil || clusters["prod"].UID() != "two" {
		t.Errorf("after the next watcher: %v, %v", clusters, err)
	}
}

func TestAFullBucketIsFreedByAForget(t *testing.T) {
	env := service.NewEnv(slog.New(slog.DiscardHandler))
	r := Name{Bus: bustest.New(t, 1), Cluster: "prod", Health: env.Health, Log: env.Log}
	bucket, err := r.bucket(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for n, size := 0, bucketBytes/8; size > 0; n++ {
		if _, err := bucket.Put(t.Context(), fmt.Sprint("old-", n), make([]byte, size)); bus.IsFull(err) {
			size /= 2
		} else if err != nil {
			t.Fatal(err)
		}
	}
	var ahead atomic.Int64
	r.Health.Clock = func() time.Time { return time.Now().Add(time.Duration(ahead.Add(int64(time.Minute)))) }
	claimed := make(chan error, 1)
	go func() { claimed <- r.Claim(t.Context(), kube.Identity{"kube-system": strings.Repeat("a", 36)}) }()
	apitest.Eventually(t, "the stall", func() bool {
		families, err := env.Metrics.(prometheus.Gatherer).Gather()
		return err == nil && strings.Contains(fmt.Sprint(families), string(client.StorageFull))
	})
	if err := (Name{Bus: r.Bus, Cluster: "old-0"}).Forget(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := <-claimed; err != nil {
		t.Error(err)
	}
}
