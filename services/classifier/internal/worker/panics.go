package worker

import (
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
)

var errPanic = errors.New("a bug in crashfeed")

// recovering turns a panic into an error. The engine may then be half changed, so the caller loads it again.
func (o *owner) recovering(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %.300s", errPanic, fmt.Sprint(cause))
			o.log.Error("recovered from a panic; please report it", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return work()
}

// span holds the sequences of the snapshots that are in hand. It is zero if none is.
type span struct{ first, last uint64 }

// panics remembers which snapshots made the worker panic, until a commit has gone past them.
type panics struct {
	// singlyUntil is the end of a batch that panicked as a whole. Up to it each snapshot is a batch of its own.
	singlyUntil uint64
	bySequence  map[uint64]*panicked
}

type panicked struct {
	err error
	// twice is set if even taking its position panicked.
	twice bool
}

// blame reports whether it has learnt something that makes the next attempt go further.
func (p *panics) blame(inHand span, err error) bool {
	known := p.bySequence[inHand.last]
	switch {
	case inHand == span{}:
		return false
	case inHand.first != inHand.last:
		p.singlyUntil = inHand.last
	case known == nil:
		if p.bySequence == nil {
			p.bySequence = map[uint64]*panicked{}
		}
		p.bySequence[inHand.last] = &panicked{err: err}
	case known.twice:
		return false
	default:
		known.twice = true
	}
	return true
}

// passed forgets what lies behind a commit.
func (p *panics) passed(sequence uint64) {
	maps.DeleteFunc(p.bySequence, func(at uint64, _ *panicked) bool { return at <= sequence })
	if p.singlyUntil <= sequence {
		p.singlyUntil = 0
	}
}
