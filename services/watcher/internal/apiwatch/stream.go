package apiwatch

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/services/internal/kube"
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
	podPace   = pace{term: 10 * time.Second, grace: 10 * time.Second, settle: time.Second, listGap: 30 * time.Second}
	usualPace = pace{term: time.Minute, grace: 10 * time.Second, settle: time.Second, listGap: 30 * time.Second}

	errSilent = errors.New("the connection went silent")
)

// stream passes one watch request's events to the reflector.
type stream struct {
	*Watch
	events chan watch.Event
	cancel context.CancelFunc
	// listing is true until a streamed list has ended. The request then goes on, with no term of the server's.
	listing, beganAsList bool
}

func (s *stream) ResultChan() <-chan watch.Event { return s.events }
func (s *stream) Stop()                          { s.cancel() }

func (w *Watch) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	listing := options.SendInitialEvents != nil
	options.Watch = true
	if !listing {
		options.TimeoutSeconds = new(int64(w.pace.term / time.Second))
	}
	requestCtx, cancel := context.WithCancel(ctx)
	s := &stream{Watch: w, events: make(chan watch.Event), cancel: cancel, listing: listing, beganAsList: listing}
	unanswered := time.AfterFunc(w.pace.term+w.pace.grace, func() { s.silent(ctx) })
	source, err := w.client.get(w.Scope, &options).Watch(requestCtx)
	unanswered.Stop()
	if err != nil {
		cancel()
		if listing {
			// The plain list that follows tells whether more is wrong than that the server cannot stream one.
			return nil, errors.New(err.Error())
		}
		return nil, w.failed(ctx, kube.Explain(err, "watch", w.Name, w.Namespace))
	}
	w.change(func(state *State) { state.worked, state.Problem, state.Refused = true, nil, false })
	go s.pass(requestCtx, source)
	return s, nil
}

// silent drops the client's other connections too, which took the same path.
func (s *stream) silent(ctx context.Context) {
	_ = s.failed(ctx, errSilent)
	s.cancel()
	s.client.Disconnect()
}

func (s *stream) pass(ctx context.Context, source watch.Interface) {
	defer close(s.events)
	defer source.Stop()
	opened, settled := time.Now(), false
	settle, quiet := time.NewTimer(s.pace.settle), time.NewTimer(s.patience())
	defer settle.Stop()
	defer quiet.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-settle.C:
			settled = true
			s.prove(opened)
		case <-quiet.C:
			if s.endQuiet(ctx) {
				return
			}
			quiet.Reset(s.pace.settle)
		case e, ok := <-source.ResultChan():
			received := time.Now()
			if !ok || !s.hand(ctx, e) || e.Type == watch.Error {
				return
			}
			if settled {
				s.prove(received)
			}
			s.listing = s.listing && !endsList(e)
			quiet.Reset(s.patience())
		}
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
		// An error makes the reflector fall back on a plain list.
		s.hand(ctx, watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(errSilent).ErrStatus})
		s.silent(ctx)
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
