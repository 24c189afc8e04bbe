package apiwatch

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// pace keeps watch requests short. Each renewal is a cheap proof of life on the watch's own connection,
// with any protocol and through any proxy, and a request that outlasts its term has gone silent.
type pace struct {
	term, grace time.Duration
	// settle is how long a new request gets to bring its backlog, or to fail as expired, before it proves anything.
	settle time.Duration
	// listGap is the longest pause in a streamed list.
	listGap time.Duration
}

var (
	podPace   = pace{term: 10 * time.Second, grace: 10 * time.Second, settle: time.Second, listGap: 15 * time.Second}
	usualPace = pace{term: time.Minute, grace: 10 * time.Second, settle: time.Second, listGap: 15 * time.Second}

	errSilent = errors.New("the connection went silent")
	// errNoStream makes the reflector fall back on a plain list.
	errNoStream = errors.New("the list cannot be streamed")
)

// stream passes one watch request's events to the reflector.
type stream struct {
	*Watch
	events chan watch.Event
	cancel context.CancelFunc
	asked  time.Time
	// rewound tells, once, whether the server's history ends before the version that the request starts from.
	rewound <-chan bool
	// listing is true until a streamed list has ended. The request then goes on, with no term of the server's.
	listing, beganAsList bool
}

func (s *stream) ResultChan() <-chan watch.Event { return s.events }
func (s *stream) Stop()                          { s.cancel() }

// silent drops the client's other connections too, which took the same path.
func (s *stream) silent(ctx context.Context) {
	_ = s.failed(ctx, errSilent)
	s.cancel()
	s.client.Disconnect()
}

func (s *stream) pass(ctx context.Context, source watch.Interface) {
	defer close(s.events)
	defer source.Stop()
	opened, delivered := time.Now(), false
	settle, quiet := time.NewTimer(s.pace.settle), time.NewTimer(s.patience())
	defer settle.Stop()
	defer quiet.Stop()
	for settled := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-settle.C:
			settled = true
		case rewound := <-s.rewound:
			if !s.goesOn(ctx, rewound) {
				return
			}
		case <-quiet.C:
			if s.endQuiet(ctx) {
				return
			}
			quiet.Reset(s.pace.settle)
		case e, ok := <-source.ResultChan():
			received := time.Now()
			if !ok {
				s.end(ctx, delivered)
				return
			}
			if !s.take(ctx, e) {
				return
			}
			if delivered = true; settled {
				opened = received
			}
			quiet.Reset(s.patience())
		}
		if settled && s.rewound == nil {
			s.prove(opened)
		}
	}
}

// take reports whether the stream goes on after the event.
func (s *stream) take(ctx context.Context, e watch.Event) bool {
	if s.listing && (e.Type == watch.Modified || e.Type == watch.Deleted) {
		// A list only adds, so the bookmark that ends it was dropped on the way.
		s.abandonList(ctx)
		return false
	}
	s.listing = s.listing && !endsList(e)
	return s.hand(ctx, e) && e.Type != watch.Error
}

// goesOn takes the answer from s.rewound.
func (s *stream) goesOn(ctx context.Context, rewound bool) bool {
	if s.rewound = nil; rewound {
		s.log.Warn("the API server has gone back to an earlier resourceVersion, as after a restore; listing again", "resource", s.Resource)
		s.fail(ctx, apierrors.NewResourceExpired("the resourceVersion lies in the future"))
	}
	return !rewound
}

// end is for a request that the other side has closed. One that lasted its term proves life even if it was never
// seen open, as behind a proxy that holds an answer back until there is something in it.
func (s *stream) end(ctx context.Context, delivered bool) {
	switch {
	case s.listing:
		s.fail(ctx, apierrors.NewInternalError(errNoStream))
	case s.beganAsList || time.Since(s.asked) < s.pace.term-s.pace.settle:
	case s.rewound == nil || s.goesOn(ctx, <-s.rewound):
		s.prove(s.asked)
		s.continuous.Store(delivered)
	}
}

func (s *stream) patience() time.Duration {
	switch {
	case s.listing:
		return s.pace.listGap
	case s.beganAsList:
		return s.pace.term
	}
	return s.pace.term + s.pace.grace
}

// endQuiet reports whether the stream is over, now that it has been quiet for too long.
func (s *stream) endQuiet(ctx context.Context) bool {
	switch {
	case s.listing:
		s.abandonList(ctx)
	case s.beganAsList:
		// The reflector lists again if its watch ends within a second of a list.
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.state.Listed && time.Since(s.listedAt) > 2*time.Second
	default:
		s.silent(ctx)
	}
	return true
}

func (s *stream) abandonList(ctx context.Context) {
	s.client.stopStreaming(s.log)
	s.fail(ctx, apierrors.NewInternalError(errNoStream))
}

// fail makes the reflector list again.
func (s *stream) fail(ctx context.Context, err *apierrors.StatusError) {
	s.hand(ctx, watch.Event{Type: watch.Error, Object: &err.ErrStatus})
}

// hand returns once the reflector has taken the event, and so has handled all before it.
func (s *stream) hand(ctx context.Context, e watch.Event) bool {
	select {
	case s.events <- e:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *stream) prove(at time.Time) {
	s.change(func(state *State) {
		if state.Listed && at.After(state.Alive) {
			state.Alive = at
		}
	})
}

func endsList(e watch.Event) bool {
	object, ok := e.Object.(metav1.Object)
	return ok && e.Type == watch.Bookmark && object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
}
