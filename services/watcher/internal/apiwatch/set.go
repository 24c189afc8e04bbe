package apiwatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

const (
	// BrokenWait is how long pods wait for another watch that is still listing.
	BrokenWait = 30 * time.Second
	// failingWait is how long they wait for one that fails. It outlasts a retry, since an API server
	// that comes back is found by one watch after another.
	failingWait = 2 * lastRetry
)

// ErrListing is the problem of a watch of pods that has met no error, and has no list yet.
var ErrListing = errors.New("listing pods")

// Set is the watches of one source. Only one of pods is a must.
type Set []*Watch

// Run returns once ctx has ended and every watch has stopped.
func (s Set) Run(ctx context.Context) {
	var work sync.WaitGroup
	for _, w := range s {
		work.Go(func() { w.Run(ctx) })
	}
	work.Wait()
}

// Settle waits until each watch works or is Lost, so that the first snapshots are as whole as they can be.
// It fails if pods are refused everywhere.
func (s Set) Settle(ctx context.Context) error {
	const poll = 20 * time.Millisecond
	pods := s.pods()
	for {
		if !slices.ContainsFunc(pods, func(w *Watch) bool { return !w.State().Refused }) {
			return pods[0].State().Problem
		}
		if s.Review(time.Now()) && !slices.ContainsFunc(s, func(w *Watch) bool { return !w.State().Lost && !w.Works() }) {
			return nil
		}
		if !await.Sleep(ctx, poll) {
			return ctx.Err()
		}
	}
}

// Review decides which watches are Lost, and is to be called regularly. While no pods are followed it is the
// whole cluster that cannot be seen, so it changes nothing and returns false.
func (s Set) Review(now time.Time) (sighted bool) {
	sighted = slices.ContainsFunc(s.pods(), (*Watch).Works)
	for _, w := range s {
		w.change(func(state *State) {
			switch works := w.works(*state); {
			case !sighted:
				w.downSince = time.Time{}
			case works:
				w.downSince, state.Lost = time.Time{}, false
			default:
				w.downSince = cmp.Or(w.downSince, now)
				down := now.Sub(w.downSince)
				state.Lost = state.Lost || state.Refused || down >= BrokenWait || state.Problem != nil && down >= failingWait
			}
		})
	}
	return sighted
}

func (s Set) pods() Set {
	return slices.DeleteFunc(slices.Clone(s), func(w *Watch) bool { return w.Kind != kubecache.KindPod })
}

// Alive is when all the pod watches that are not Lost had last proved alive.
func (s Set) Alive() time.Time { return s.AliveBut(s.Unlisted()) }

// AliveBut is when all the pod watches but those had last proved alive.
func (s Set) AliveBut(unlisted []snapshot.Unlisted) time.Time {
	oldest := time.Now()
	for _, w := range s {
		if w.Kind != kubecache.KindPod || slices.Contains(unlisted, snapshot.Unlisted{Kind: w.Kind, Namespace: w.Namespace}) {
			continue
		}
		if alive := w.State().Alive; alive.Before(oldest) {
			oldest = alive
		}
	}
	return oldest
}

// Unlisted names the watches that are Lost. A kind that is lost in every namespace is named once, with none.
func (s Set) Unlisted() []snapshot.Unlisted {
	var unlisted []snapshot.Unlisted
	seen := map[string]bool{}
	for _, w := range s {
		if w.State().Lost {
			unlisted = append(unlisted, snapshot.Unlisted{Kind: w.Kind, Namespace: w.Namespace})
		} else {
			seen[w.Kind] = true
		}
	}
	for i := range unlisted {
		if !seen[unlisted[i].Kind] {
			unlisted[i].Namespace = ""
		}
	}
	return slices.Compact(unlisted)
}

// Describe says in words what is unlisted.
func Describe(unlisted []snapshot.Unlisted) []string {
	var words []string
	for _, u := range unlisted {
		words = append(words, Scope{kubecache.KindNamed(u.Kind), u.Namespace}.String())
	}
	return words
}

// Problem says why pods are not being followed, leaving out the namespaces that are Lost.
func (s Set) Problem() error { return s.problem(false) }

// LostPods says why the pods of some namespace are Lost.
func (s Set) LostPods() error { return s.problem(true) }

func (s Set) problem(lost bool) (problem error) {
	for _, w := range s.pods() {
		switch state := w.State(); {
		case state.Lost != lost:
		case state.Problem != nil:
			return state.Problem
		case !state.Current():
			problem = ErrListing
		}
	}
	return problem
}
