package kubeevents

import (
	"cmp"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// maxRemembered bounds the incidents in memory, and also their pods.
const maxRemembered = 50_000

// memory holds what the later Events of open incidents need.
type memory struct {
	incidents map[string]remembered
	pods      int
}

type remembered struct {
	// leads is for the Events of its later crashes.
	leads leads
	// warned holds, in order, the pods that may be missing from its own list of failures.
	warned []warnedPod
}

type warnedPod struct {
	name, uid string
	instance  *int
}

func byPod(a, b warnedPod) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.uid, b.uid)) }

// marks returns those of the next event.
func (m *memory) marks(e event.Event) []mark {
	id := e.IncidentID()
	kept, known := m.incidents[id]
	if e.Type == event.TypeResolved {
		delete(m.incidents, id)
		if m.pods -= len(kept.warned); e.Incident.Resolution != event.Recovered {
			return nil
		}
		return recoveries(e, kept.warned)
	}
	marks := warnings(e, kept.leads)
	if id == "" || !known && len(m.incidents) >= maxRemembered {
		return marks
	}
	if e.Incident != nil {
		kept.leads = leadsOf(e.Incident)
	}
	for _, mark := range marks {
		pod := warnedPod{mark.target.Name, mark.target.UID, mark.instance}
		if i, found := slices.BinarySearchFunc(kept.warned, pod, byPod); !found && mark.target.Kind == "Pod" && m.pods < maxRemembered {
			kept.warned = slices.Insert(kept.warned, i, pod)
			m.pods++
		}
	}
	m.incidents[id] = kept
	return marks
}
