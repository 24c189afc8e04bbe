package roster

import (
	"log/slog"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

func TestEpochsRiseAcrossAForgetAlthoughAClockWasAhead(t *testing.T) {
	r := Roster{Bus: bustest.New(t, 1), Cluster: "prod", Health: &service.Health{}, Log: slog.New(slog.DiscardHandler)}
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
