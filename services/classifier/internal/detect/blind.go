package detect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Blind is a source whose pods crashfeed does not see.
type Blind struct {
	Source  *state.Source
	Symptom incident.Symptom
	since   time.Time
	// Namespaces are the ones that are unseen. With none, all are.
	Namespaces []string
	// SharesCluster is true if the cluster has other sources.
	SharesCluster bool
}

// Watching reports whether a source is synced, can list all its pods, and its watch has lately proved alive.
func Watching(limits *policy.Thresholds, src *state.Source) bool {
	_, since := src.WithoutPods()
	return src.Synced && since.IsZero() && src.Now.Sub(src.Alive) < limits.BlindAfter*3/4
}

// Blindness finds a source whose ticks come while its pods go unseen.
func Blindness(in Input, src *state.Source) (Blind, bool) {
	if src.Now.Sub(instant.Latest(src.Alive, src.Listening)) >= in.Limits.BlindAfter {
		return AllUnseen(src, incident.WatchBroken, 0), true
	}
	namespaces, since := src.WithoutPods()
	found := Blind{Source: src, Symptom: incident.PodsUnlisted, since: since}
	if !slices.Contains(namespaces, "") {
		found.Namespaces = namespaces
	}
	return found, len(namespaces) > 0 && src.Now.Sub(since) >= in.Limits.BlindAfter
}

// AllUnseen is a source of which nothing is seen. One that never led has tried for so long before its Now.
func AllUnseen(src *state.Source, shown incident.Symptom, tried time.Duration) Blind {
	return Blind{Source: src, Symptom: shown, since: cmp.Or(instant.Latest(src.Alive, src.FirstSeen), src.Now.Add(-tried))}
}

// Finding returns the blindness as a finding on the source.
func (b *Blind) Finding(in Input) Finding {
	trigger := fmt.Sprint(b.Source.Last)
	if b.Source.Last.N == 0 {
		trigger = fmt.Sprint("unheard/", in.Now.UnixNano())
	}
	return Finding{
		Cause: event.MonitorBlind, At: in.Now, Trigger: trigger,
		Facts: incident.Facts{
			Symptom: b.Symptom, Name: b.Source.Name, Message: b.Source.Problem,
			Cluster: b.Source.Cluster, Namespaces: b.Namespaces, Since: b.since, SharesCluster: b.SharesCluster,
		},
	}
}
