package apiwatch

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

// firstSeen notes how its watch stood when each name first came.
type firstSeen struct {
	watch  *Watch
	states sync.Map
}

func (*firstSeen) Compact(object runtime.Object) string { return object.(metav1.Object).GetName() }
func (*firstSeen) Replace([]string)                     {}
func (h *firstSeen) Take(name string, _ bool)           { h.states.LoadOrStore(name, h.watch.State()) }

func TestSilentWatchStopsProvingLifeAndIsReplaced(t *testing.T) {
	api := apitest.New(t)
	api.NoStreaming = true
	client, err := NewClient(api.Config)
	if err != nil {
		t.Fatal(err)
	}
	seen := &firstSeen{}
	w := New(client, Scopes(nil)[0], seen, slog.New(slog.DiscardHandler))
	seen.watch, w.pace = w, pace{term: 2 * time.Second, grace: time.Second, settle: time.Second}
	go w.Run(t.Context())
	apitest.Eventually(t, "the list", func() bool { return w.State().Current() })
	listed := w.State().Alive
	apitest.Eventually(t, "proof of life on a quiet watch", func() bool { return w.State().Alive.After(listed) })

	api.Silence()
	silenced := time.Now()
	api.Put(apitest.Pod("meanwhile", ""))
	apitest.Eventually(t, "the change to come another way", func() bool {
		_, ok := seen.states.Load("meanwhile")
		return ok
	})
	if state, _ := seen.states.Load("meanwhile"); state.(State).Alive.After(silenced) {
		t.Errorf("alive at %v, though silent since %v", state.(State).Alive, silenced)
	}
	apitest.Eventually(t, "proof of life again", func() bool { return w.State().Alive.After(silenced) })
}
