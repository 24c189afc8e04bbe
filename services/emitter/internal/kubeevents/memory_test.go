package kubeevents

import (
	"fmt"
	"testing"

	"github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/heaptest"
)

func TestAnOpenIncidentIsSmallAndAnEndedOneIsGone(t *testing.T) {
	const incidents, most = 2000, 400
	before, m := heaptest.Live(), memory{incidents: map[string]remembered{}}
	for i := range incidents {
		name := fmt.Sprint("w", i)
		m.marks(eventtest.Crash(name, 1))
		m.marks(eventtest.Opened(name, eventtest.Label("app", name), eventtest.Needs("db")))
	}
	if each := (heaptest.Live() - before) / incidents; each > most || m.pods != incidents {
		t.Errorf("each takes %d bytes, want at most %d; %d pods are known", each, most, m.pods)
	}
	for i := range incidents {
		m.marks(eventtest.Resolved(fmt.Sprint("w", i), 2))
	}
	if len(m.incidents)+m.pods > 0 {
		t.Errorf("%d incidents and %d pods are left", len(m.incidents), m.pods)
	}
}
