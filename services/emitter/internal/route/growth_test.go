//go:build unix

package route

import (
	"fmt"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/growthtest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func BenchmarkGrowth(b *testing.B) {
	growthtest.Compare(b, "open incidents, pager", 500, lives(pager))
	growthtest.Compare(b, "open incidents, chat", 500, lives(slack))
	growthtest.Compare(b, "members of an outage, pager", 200, lives(pager, needsDB))
	growthtest.Compare(b, "members of an outage, chat", 200, lives(bot, noGateway))
	growthtest.Compare(b, "silences", 100, func(b *testing.B, silences int) func() {
		s := newSim(b, pager)
		return func() {
			for i := range silences {
				s.mute(time.Hour, client.Matcher{Workloads: []string{fmt.Sprint("other-", i)}})
			}
			live(b, s, 200)
		}
	})
}

func lives(config policy.Sink, edits ...ev.Edit) func(*testing.B, int) func() {
	return func(b *testing.B, incidents int) func() {
		s := newSim(b, config)
		return func() { live(b, s, incidents, edits...) }
	}
}

// live has all the incidents open, then worsen and then end, 25 events a second.
func live(b *testing.B, s *sim, incidents int, edits ...ev.Edit) {
	worse := append([]ev.Edit{ev.Critical}, edits...)
	for step := range 3 * incidents {
		switch name := fmt.Sprint("w", step%incidents); step / incidents {
		case 0:
			s.publish(ev.Opened(name, edits...))
		case 1:
			s.publish(ev.Updated(name, 2, worse...))
		default:
			s.publish(ev.Resolved(name, 3, edits...))
		}
		s.wait(40 * time.Millisecond)
	}
	if s.wait(time.Minute); len(s.sent) == 0 {
		b.Fatal("nothing was sent")
	}
	s.stream, s.sent, s.notes = nil, nil, nil
}
