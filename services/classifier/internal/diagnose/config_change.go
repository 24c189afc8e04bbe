package diagnose

import (
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	// takesEffectWithin is how long a workload may last once a change has reached it, and still have failed of it.
	takesEffectWithin = 10 * time.Minute
	// kubeletSync is how long the kubelet may take to bring a change into a pod.
	kubeletSync = 2 * time.Minute
)

// causesOfBadConfig are the ways in which a program fails that has been given wrong settings.
var causesOfBadConfig = []event.Cause{
	event.AbnormalExit, event.ExitLoop, event.LivenessProbeFailed, event.StartupProbeFailed, event.ReadinessProbeFailed,
}

func configChanged(in *Input) *Result {
	if in.Pod == nil || in.Container == nil || !slices.Contains(causesOfBadConfig, in.Cause) {
		return nil
	}
	keys := map[string][]string{}
	for i := range in.Pod.ConfigChanges {
		if change := &in.Pod.ConfigChanges[i]; in.followed(change) && !in.rolledOutWith(change) {
			keys[change.ConfigMap] = append(keys[change.ConfigMap], change.Keys...)
		}
	}
	// Of several ConfigMaps, only the log can say which is at fault.
	several := len(keys) > 1
	var suspects []string
	for name, changed := range keys {
		if !several || containsAny(in.Log.Line, changed...) {
			suspects = append(suspects, name)
		}
	}
	if len(suspects) != 1 {
		return nil
	}
	culprit := in.object("ConfigMap", suspects[0])
	detail := strings.Join(slices.Compact(slices.Sorted(slices.Values(keys[culprit.Name]))), ", ")
	r := found(event.ConfigChanged, culprit, detail,
		"It was ready until "+culprit.String()+" changed ("+detail+"). Revert or correct that change.", on(culprit, "edit"))
	r.FromLog = several
	return r
}

// followed reports whether the workload's trouble began just after a change reached the failing container.
func (in *Input) followed(change *snapshot.ConfigChange) bool {
	switch {
	case change.Frequent, change.Container != "" && change.Container != in.Container.Name, !in.Began.After(change.At):
		return false
	case !change.Undone.IsZero() && in.Began.Sub(change.Undone) > kubeletSync:
		return false
	case change.Mounted && in.Began.Sub(change.At) <= takesEffectWithin:
		return true
	}
	started := in.Container.StartedAt
	if in.End != nil {
		started = in.End.StartedAt
	}
	next := change.NextStart
	undoneFirst := !change.Undone.IsZero() && change.Undone.Before(next)
	return !next.IsZero() && !undoneFirst && !started.Before(next) && !in.Began.Before(next) && in.Began.Sub(next) <= takesEffectWithin
}

// rolledOutWith reports whether the pod's own template changed along with the ConfigMap or since, so that either may be at fault.
// A restart alone makes a revision that differs in nothing.
func (in *Input) rolledOutWith(change *snapshot.ConfigChange) bool {
	if in.Workload == nil || len(in.Workload.Revisions) < 2 {
		return false
	}
	revisions := in.Workload.Revisions
	for i := range revisions[:len(revisions)-1] {
		if revisions[0].Hash == in.Pod.Revision && revisions[i].At.After(change.At.Add(-time.Minute)) && len(revisions[i+1].ToCurrent) > 0 {
			return true
		}
	}
	return false
}
