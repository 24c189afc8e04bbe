package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// reportsBlindness is true in the one partition that speaks for a cluster as a whole.
func (e *Engine) reportsBlindness(src *source) bool {
	return e.options.Partitions == 0 || snapshot.PartitionOf(src.Cluster, "", e.options.Partitions) == e.options.Partition
}

func sourceRef(src *source) event.Ref {
	return event.Ref{APIVersion: "crashfeed.io/v1", Kind: kindSource, Name: src.Name}
}

// blindness returns the workload that carries a source's MonitorBlind incident, while one is open.
func (e *Engine) blindness(src *source) *workload {
	if w := e.workloads[workloadKey(src.Cluster, "", sourceRef(src))]; w != nil && w.Open != nil {
		return w
	}
	return nil
}

// reportedBlind reports whether MonitorBlind is open for the source as a whole.
func (e *Engine) reportedBlind(src *source) bool {
	w := e.blindness(src)
	return w != nil && len(w.Open.BlindIn) == 0
}

// withoutPods returns the namespaces whose pods the source cannot list, and since when that holds for the first of them.
func (s *source) withoutPods() (namespaces []string, since time.Time) {
	for _, u := range s.Unlisted {
		if u.Kind == kindPod {
			if namespaces = append(namespaces, u.Namespace); since.IsZero() || u.Since.Before(since) {
				since = u.Since
			}
		}
	}
	return namespaces, since
}

// Sighted reports whether a source is synced, can list all its pods, and its watch has lately proved alive.
func (e *Engine) Sighted(cluster, name string) bool {
	src := e.sources[cluster+"/"+name]
	if src == nil {
		return false
	}
	_, since := src.withoutPods()
	return src.Synced && since.IsZero() && src.Now.Sub(src.Alive) < e.limits().BlindAfter*3/4
}

// judgeSight opens MonitorBlind when ticks come but pods go unseen, and ends it when all is well.
func (e *Engine) judgeSight(src *source) {
	if !e.reportsBlindness(src) {
		return
	}
	w, limit := e.blindness(src), e.limits().BlindAfter
	namespaces, unlistedSince := src.withoutPods()
	switch {
	case w != nil && e.Sighted(src.Cluster, src.Name):
		e.redate(w)
		e.resolve(w, event.Recovered)
		e.touch(w)
	case src.Now.Sub(latest(src.Alive, src.Listening)) >= limit:
		e.raiseBlind(src, src.unseenFor(0), "The watcher runs, but it has no working watch on the API server, or its snapshots are being lost.")
	case len(namespaces) > 0 && src.Now.Sub(unlistedSince) >= limit:
		where := "cluster " + src.Cluster
		if slices.Contains(namespaces, "") {
			namespaces = nil
		} else {
			where = "namespace " + text.Cut(strings.Join(namespaces, ", "), maxDetail) + " of " + where
		}
		e.raiseBlind(src, blindSummary(where, unlistedSince), "The watcher runs, but it cannot list the pods there.", namespaces...)
	}
}

func blindSummary(where string, since time.Time) string {
	return fmt.Sprintf("crashfeed has not seen %s since %s, so crashes there go unreported.", where, since.UTC().Format("15:04 UTC"))
}

// unseenFor says since when the source has been blind. One that never led has tried for so long before Now.
func (s *source) unseenFor(tried time.Duration) string {
	return blindSummary("cluster "+s.Cluster, cmp.Or(latest(s.Alive, s.FirstSeen), s.Now.Add(-tried)))
}

const neverListed = "The watcher runs, but it cannot list the cluster."

func (e *Engine) observeSilence(s *snapshot.Snapshot) {
	src := e.sources[s.Cluster+"/"+s.Source]
	if src == nil || src.Last != s.Silent.Last || !e.reportsBlindness(src) || e.reportedBlind(src) {
		return
	}
	e.step.now = src.Now.Add(s.Silent.For)
	if src.StandbyProblem != "" {
		src.Problem = src.StandbyProblem
		e.raiseBlind(src, src.unseenFor(0), neverListed)
		return
	}
	forget := "crashfeed cluster forget " + src.Cluster
	if slices.ContainsFunc(inOrder(e.sources), func(other *source) bool { return other != src && other.Cluster == src.Cluster }) {
		forget += " --source " + src.Name
	}
	src.Problem = ""
	e.raiseBlind(src, src.unseenFor(0), "Nothing has come from the watcher: it is down, or it cannot reach NATS. If it is retired, run: "+forget)
}

// observeUnsynced takes the note of a replica that cannot lead. If the source has had a leader, only that one's silence
// shows that no other replica does, so the note just supplies the reason.
func (e *Engine) observeUnsynced(s *snapshot.Snapshot) {
	src := e.source(s.Cluster, s.Source)
	e.saveSource(src)
	src.StandbyProblem = cmp.Or(text.Cut(s.Unsynced.Problem, maxDetail), "it has not finished its first list")
	neverLed := src.Last.N == 0 && !src.Rebuilt
	if src.Now.IsZero() {
		src.Now = s.At.UTC()
	}
	if !e.reportsBlindness(src) || !e.reportedBlind(src) && (!neverLed || s.Unsynced.For < e.limits().BlindAfter) {
		return
	}
	e.step.now, src.Problem = latest(src.Now, s.At.UTC()), cmp.Or(src.Problem, src.StandbyProblem)
	e.raiseBlind(src, src.unseenFor(s.Unsynced.For-e.step.now.Sub(src.Now)), neverListed)
}

// raiseBlind opens MonitorBlind, for those namespaces or with none for the whole source. If it is open already,
// it is news that more is unseen, and so is the first reason that the watcher gives.
func (e *Engine) raiseBlind(src *source, summary, hint string, namespaces ...string) {
	if src.Problem != "" {
		hint += " " + sentence("It says", src.Problem)
	}
	w := e.blindness(src)
	if w == nil {
		w = e.workload(src, "", &snapshot.Chain{Workload: sourceRef(src)})
		trigger := fmt.Sprint(src.Last)
		if src.Last.N == 0 {
			trigger = fmt.Sprint("unheard/", e.step.now.UnixNano())
		}
		e.raise(w, &failure{Failure: event.Failure{Cause: event.MonitorBlind, At: e.step.now, Summary: summary}, Hint: hint, Trigger: trigger})
		w.Open.Explained, w.Open.BlindIn = src.Problem != "", namespaces
		e.saveSource(src)
		return
	}
	inc, pt := w.Open, &w.Open.ByLabels[0]
	wider := len(inc.BlindIn) > 0 && (len(namespaces) == 0 ||
		slices.ContainsFunc(namespaces, func(namespace string) bool { return !slices.Contains(inc.BlindIn, namespace) }))
	if wider {
		pt.Summary, inc.BlindIn = summary, namespaces
	}
	if wider || !inc.Explained && src.Problem != "" {
		pt.Evidence.Hint, inc.Explained = hint, src.Problem != ""
		inc.addNews(pt)
		e.touch(w)
	}
}
