package logtail

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// storm crashes many workloads, each with a pod of its name.
type storm struct {
	*Fetcher
	t                        *testing.T
	requests, answers, tails atomic.Int64
}

// inStorm runs a test on a clock of its own. Status answers each request, and 0 never does.
func inStorm(t *testing.T, status func(pod string, elapsed time.Duration) int, test func(*storm)) {
	f, _ := fetcher(t, policy.Default())
	synctest.Test(t, func(t *testing.T) {
		s, began := &storm{Fetcher: f, t: t}, time.Now()
		f.Answer = func(_ kubecache.LogRequest, text string) {
			if s.answers.Add(1); text != "" {
				s.tails.Add(1)
			}
		}
		f.Client.Client = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			s.requests.Add(1)
			time.Sleep(10 * time.Millisecond)
			code := status(strings.Split(r.URL.Path, "/")[6], time.Since(began))
			if code == 0 {
				<-r.Context().Done()
				return nil, r.Context().Err()
			}
			return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader("db:5432 refused"))}, nil
		})}
		test(s)
		f.Wait()
	})
}

func (s *storm) crash(prefix, node string, workloads int) (promised int) {
	for i := range workloads {
		name := fmt.Sprint(prefix, i)
		if s.Start(s.t.Context(), kubecache.LogRequest{Namespace: "shop", Pod: name, ContainerID: name, Node: node, Workload: event.Ref{Name: name}}) {
			promised++
		}
	}
	return promised
}

func (s *storm) expect(answers, tails int64) {
	s.t.Helper()
	if s.answers.Load() != answers || s.tails.Load() != tails {
		s.t.Errorf("%d answers with %d tails, want %d with %d", s.answers.Load(), s.tails.Load(), answers, tails)
	}
}

func TestAHiccupInAStormLosesNoFirstTail(t *testing.T) {
	for _, code := range []int{http.StatusTooManyRequests, http.StatusInternalServerError, 0} {
		inStorm(t, func(_ string, elapsed time.Duration) int {
			if elapsed < 2*time.Second {
				return code
			}
			return http.StatusOK
		}, func(s *storm) {
			s.crash("early", "a", 200)
			time.Sleep(500 * time.Millisecond)
			s.crash("late", "a", 100)
			time.Sleep(30 * time.Second)
			s.expect(300, 300)
		})
	}
}

func TestOnePodsBrokenLogCostsItsNodeNothing(t *testing.T) {
	inStorm(t, func(pod string, _ time.Duration) int {
		if pod == "broken0" {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	}, func(s *storm) {
		s.crash("broken", "a", 1)
		time.Sleep(5 * time.Second)
		s.crash("next", "a", 10)
		time.Sleep(5 * time.Second)
		s.expect(11, 10)
	})
}

func TestAnUnreachableNodeIsLeftAloneAndHoldsUpNoOther(t *testing.T) {
	inStorm(t, func(pod string, elapsed time.Duration) int {
		if strings.HasPrefix(pod, "dead") && elapsed < time.Minute {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	}, func(s *storm) {
		s.crash("dead", "a", 200)
		s.crash("well", "b", 50)
		time.Sleep(2 * time.Second)
		s.expect(50, 50)
		time.Sleep(20 * time.Second)
		s.expect(250, 50)
		if promised, requests := s.crash("more", "a", 1), s.requests.Load(); promised > 0 || requests > 110 {
			t.Errorf("%d more promised, after %d requests", promised, requests)
		}
		time.Sleep(longRest)
		s.crash("back", "a", 1)
		time.Sleep(time.Second)
		s.expect(251, 51)
	})
}

func TestARefusedNamespaceIsNotAskedAgain(t *testing.T) {
	inStorm(t, func(string, time.Duration) int { return http.StatusForbidden }, func(s *storm) {
		s.crash("first", "a", 1)
		time.Sleep(30 * time.Second)
		if s.expect(1, 0); s.crash("next", "b", 1) > 0 || s.requests.Load() != 1 {
			t.Errorf("%d requests", s.requests.Load())
		}
	})
}
