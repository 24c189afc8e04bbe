package pipeline

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

const (
	// stallLasts lets one announcement be lost.
	stallLasts = 2*bus.StallEvery + time.Second
	// maxStalls is more than there are tasks. Past it, a new one waits until another has ended.
	maxStalls = 4096
)

// stalls holds what the stages have lately announced. A stall that is not repeated has ended.
type stalls struct {
	mu    sync.Mutex
	heard map[task]heardStall
}

type task struct {
	stage client.Stage
	name  string
}

type heardStall struct {
	bus.Stall
	at time.Time
}

func (s *stalls) note(stall bus.Stall, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.heard == nil {
		s.heard = map[task]heardStall{}
	}
	key := task{stall.Stage, stall.Task}
	if _, known := s.heard[key]; known || len(s.heard) < maxStalls {
		s.heard[key] = heardStall{stall, now}
	}
}

// current returns them by stage and reason, the longest first.
func (s *stalls) current(now time.Time) []bus.Stall {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.heard, func(_ task, h heardStall) bool { return now.Sub(h.at) > stallLasts })
	var all []bus.Stall
	for _, h := range s.heard {
		all = append(all, h.Stall)
	}
	slices.SortFunc(all, func(a, b bus.Stall) int {
		return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Reason, b.Reason), cmp.Compare(b.For, a.For), cmp.Compare(a.Task, b.Task))
	})
	return all
}
