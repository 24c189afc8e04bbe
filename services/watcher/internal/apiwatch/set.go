package apiwatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/services/watcher/internal/build"
)

// BrokenWait is how long pods wait for a watch of another kind that does not work.
const BrokenWait = 30 * time.Second

// Set is the watches of one source. Only those of pods are a must.
type Set []*Watch

// Run returns once ctx has ended and every watch has stopped.
func (s Set) Run(ctx context.Context) {
	var work sync.WaitGroup
	for _, w := range s {
		work.Go(func() { w.Run(ctx) })
	}
	work.Wait()
}

// Settle waits for the first list of each kind, so that the first snapshots are whole. It fails if pods are refused.
func (s Set) Settle(ctx context.Context) error {
	const poll = 20 * time.Millisecond
	podsListed := time.Now()
	for {
		listing, failing := false, false
		for _, w := range s {
			switch state := w.State(); {
			case w.Kind == build.KindPod && state.Refused:
				return state.Problem
			case w.Kind == build.KindPod && !state.Current():
				podsListed, listing = time.Now(), true
			case !state.Settled:
				listing, failing = listing || state.Problem == nil, true
			}
		}
		if !listing && (!failing || time.Since(podsListed) > BrokenWait) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
}

// Alive is when all the pod watches had last proved alive.
func (s Set) Alive() time.Time {
	oldest := time.Now()
	for _, w := range s {
		if alive := w.State().Alive; w.Kind == build.KindPod && alive.Before(oldest) {
			oldest = alive
		}
	}
	return oldest
}

// Unseen names the resources that are refused or were never listed.
func (s Set) Unseen() []string {
	var unseen []string
	for _, w := range s {
		if state := w.State(); (state.Refused || !state.Settled) && !slices.Contains(unseen, w.Name) {
			unseen = append(unseen, w.Name)
		}
	}
	return unseen
}

// Problem says why pods are not being followed.
func (s Set) Problem() error {
	for _, w := range s {
		switch state := w.State(); {
		case w.Kind != build.KindPod:
		case state.Problem != nil:
			return state.Problem
		case !state.Current():
			return errors.New("listing pods")
		}
	}
	return nil
}
