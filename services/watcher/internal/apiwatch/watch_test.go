package apiwatch

import (
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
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

// quick runs a watch of pods whose terms are short.
func quick(t *testing.T, api *apitest.Server) *Watch {
	t.Helper()
	t.Parallel()
	api.NoStreaming = true
	client, err := NewClient(api.Config)
	if err != nil {
		t.Fatal(err)
	}
	seen := &firstSeen{}
	w := New(client, Scopes(nil)[0], seen, slog.New(slog.DiscardHandler))
	seen.watch, w.pace = w, pace{term: 2 * time.Second, grace: 2 * time.Second, settle: time.Second, listGap: time.Minute}
	go w.Run(t.Context())
	apitest.Eventually(t, "the list", func() bool { return w.State().Current() })
	return w
}

func TestALongRetryAfterIsNoSilence(t *testing.T) {
	api := apitest.New(t)
	w := quick(t, api)
	var refused atomic.Int32
	api.Intercept(func(answer http.ResponseWriter, r *http.Request) bool {
		if !r.URL.Query().Has("watch") {
			return false
		}
		refused.Add(1)
		answer.Header().Set("Retry-After", "6")
		answer.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	apitest.Eventually(t, "a problem", func() bool { return w.State().Problem != nil })
	api.Intercept(nil)
	if problem := w.State().Problem; retryAfter(problem) != 6*time.Second {
		t.Errorf("the problem is: %v", problem)
	}
	apitest.Eventually(t, "the watch", func() bool {
		state := w.State()
		if errors.Is(state.Problem, errSilent) {
			t.Fatal("the wait was taken for silence")
		}
		return state.Current()
	})
	if lists := w.State().Lists; lists != 1 || refused.Load() != 1 {
		t.Errorf("%d lists, and %d requests were refused", lists, refused.Load())
	}
}

// unflushed holds an answer back until it ends.
type unflushed struct{ http.ResponseWriter }

func TestProofOfLifeBehindAProxyThatHoldsAnswersBack(t *testing.T) {
	api := apitest.New(t)
	api.Intercept(func(w http.ResponseWriter, r *http.Request) bool { api.Mux.ServeHTTP(unflushed{w}, r); return true })
	w := quick(t, api)
	since := time.Now()
	apitest.Eventually(t, "proof of life", func() bool { return w.State().Alive.After(since) })
	if lists := w.State().Lists; lists != 1 {
		t.Errorf("it took %d lists", lists)
	}
}

func TestAWatchIsLostOnlyWhileOthersWork(t *testing.T) {
	var set Set
	for _, scope := range Scopes(nil)[:3] {
		set = append(set, &Watch{Scope: scope})
	}
	pods, failing, listing := set[0], set[1], set[2]
	failing.state.Problem = errSilent
	now := time.Now()
	lostAfter := func(d time.Duration, want ...string) {
		t.Helper()
		now = now.Add(d)
		if set.Review(now); !slices.Equal(Describe(set.Unlisted()), want) {
			t.Errorf("lost %v, want %q", set.Unlisted(), want)
		}
	}
	lostAfter(0)
	lostAfter(time.Hour)
	pods.state = State{Listed: true, worked: true}
	lostAfter(0)
	lostAfter(failingWait, "events")
	lostAfter(BrokenWait, "events", "nodes")
	listing.state.Listed = true
	lostAfter(0, "events")
}
