package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// failure is one cause in one place, with what an incident takes from it.
type failure struct {
	event.Failure `pack:"Failure"`
	Hint          string `json:"hint,omitempty"`
	// Trigger is content that only this failure has. The first one makes the incident's id.
	Trigger string `json:"trigger"`
	// HasLog is true if the container ran.
	HasLog bool `json:"hasLog,omitempty"`
	// Labels are those that its pod had when it was observed. Nil stands for those that the pod has when it is raised.
	Labels map[string]string `json:"labels,omitempty"`

	// The rest is filled in each time that it is raised.
	Revision   string            `json:"-"`
	Born       time.Time         `json:"-"`
	Events     []event.KubeEvent `json:"-"`
	Node       string            `json:"-"`
	Severity   event.Severity    `json:"-"`
	FirstSight bool              `json:"-"`
}

// incident is an open incident. Its Version is 0 until it has been announced.
type incident struct {
	// Incident holds only what is true of the whole workload. All that came from a pod is in ByLabels.
	event.Incident `pack:"Incident"`
	ByLabels       []part `json:"byLabels,omitempty"`
	// Dropped holds the failureHash of what was published in parts that have since made room for others.
	Dropped []uint64 `json:"dropped,omitempty"`
	// News counts the changes in its parts that call for an event.
	News int  `json:"news,omitempty"`
	Told told `json:"told,omitzero"`
	// An announcement waits until HoldUntil for the logs that its parts await.
	HoldUntil time.Time `json:"holdUntil,omitzero"`
	// AwaitedLog and LogIsMessage are set only in a record that has no parts, until split moves them into one.
	AwaitedLog   string `json:"awaitedLog,omitempty"`
	LogIsMessage bool   `json:"logIsMessage,omitempty"`

	// Needed is how many pods the workload had when it failed. Pods added since need not be ready for a recovery.
	Needed      int       `json:"needed,omitempty"`
	WellSince   time.Time `json:"wellSince,omitzero"`
	LastFailure time.Time `json:"lastFailure,omitzero"`
	// Born is when the newest pod that failed was created.
	Born time.Time `json:"born,omitzero"`
	// Fatal is true once a pod or Job has died for good.
	Fatal     bool     `json:"fatal,omitempty"`
	Revisions []string `json:"revisions,omitempty"`
	// UpSince runs while the workload has a ready pod. WasUp is true once that has lasted, until it is next down.
	UpSince time.Time `json:"upSince,omitzero"`
	WasUp   bool      `json:"wasUp,omitempty"`
	// NodeDown is true if the Node object said so when it went out of sight, until its pods show that it is back.
	NodeDown bool `json:"nodeDown,omitempty"`
	// Explained is true once a MonitorBlind incident has the watcher's own reason. BlindIn is set while it is about
	// only those namespaces.
	Explained bool     `json:"explained,omitempty"`
	BlindIn   []string `json:"blindIn,omitempty"`

	// inherited is true if it was restored from a record that has no parts.
	inherited bool
}

// told is what the last event said, as far as a change in it is news.
type told struct {
	Causes    int            `json:"causes"`
	Severity  event.Severity `json:"severity"`
	Pods      int            `json:"pods,omitempty"`
	Crashes   int            `json:"crashes,omitempty"`
	News      int            `json:"news,omitempty"`
	DownAgain int            `json:"downAgain,omitempty"`
}

// tally counts an incident's crashes with one cause and instance index. It is a record of its own,
// so that a crash costs the same in a StatefulSet of any size.
type tally struct {
	Key         string `json:"key"`
	WorkloadKey string `json:"workload"`
	Count       int    `json:"count"`
}

func (e *Engine) tally(w *workload, cause event.Cause, index *int) *tally {
	key := w.Open.ID + "/" + string(cause)
	if index != nil {
		key += "/" + strconv.Itoa(*index)
	}
	t := e.tallies[key]
	if t == nil {
		t = &tally{Key: key, WorkloadKey: w.key}
		e.tallies[key], w.tallies = t, append(w.tallies, t)
	}
	e.saveTally(t)
	return t
}

var builtInCauses = event.Causes()

// causeRank puts the user's causes where the table has them: last but for MonitorBlind, which stands alone.
func causeRank(c event.Cause) int {
	if i := slices.Index(builtInCauses, c); i >= 0 {
		return i
	}
	return len(builtInCauses)
}

// raise enters a failure in the workload's incident, opening one if need be, and reports whether it counts.
// Raising the same failure again changes nothing.
func (e *Engine) raise(w *workload, f *failure) bool {
	e.touch(w)
	switch {
	case w.ignoredBy() != "" && f.Pod == "":
		e.note(w, nil, "", f.Summary, "ignored by "+w.ignoredBy(), "")
		return false
	case w.retired() && f.Cause != event.StuckTerminating && w.Ref.Kind != kindNode:
		return false
	}
	if w.Open == nil {
		e.open(w, f)
	}
	parts := e.partsFor(w, f)
	inc := w.Open
	inc.Born = latest(inc.Born, f.Born)
	inc.Severity = higher(inc.Severity, f.Severity)
	if f.Revision != "" && !slices.Contains(inc.Revisions, f.Revision) {
		inc.Revisions = keepLast(inc.Revisions, f.Revision, rememberedRevisions)
	}
	if f.Node != "" {
		inc.CausedBy = new(nodeRef(f.Node, ""))
	}
	inc.LastFailure = latest(inc.LastFailure, e.began(true, f.At))
	inc.Causes = addCause(inc.Causes, f.Cause)
	inc.Cause = inc.Causes[0]

	for _, pt := range parts {
		if !inc.WellSince.IsZero() {
			pt.note(e.step.now, "Failing again: "+f.Summary)
		}
		pt.Blamed = pt.Blamed || len(inc.Revisions) <= 1
		listed, news := pt.enter(w, f)
		if listed && !f.Crashed {
			e.note(w, &pod{Name: f.Pod}, f.Container, f.Summary, "it has lasted long enough", f.Cause)
		}
		if news {
			inc.addNews(pt)
			inc.stopHolding()
		}
	}
	inc.WellSince = time.Time{}
	return true
}

func (e *Engine) open(w *workload, f *failure) {
	inc := &incident{Needed: w.count.live}
	inc.About, inc.State, inc.OpenedAt = w.about(), event.Open, e.step.now
	inc.Labels, inc.Preexisting = nil, e.step.firstList
	inc.ID = digest(w.Cluster, cmp.Or(w.Ref.UID, w.key), f.Trigger)
	switch src, last := w.source, w.Last; {
	case last != nil:
		// The same trigger can come back, as when an ignore rule is lifted from a pod that still fails.
		inc.ID = digest(inc.ID, last.ID)
		if e.step.now.Sub(last.At) < e.limits().FlapWindow {
			inc.Flaps = last.Flaps + 1
		}
	case f.FirstSight || !f.At.After(src.Began) || !e.step.now.After(src.Began):
		// It is older than our watch, so it may have had an incident before its cluster or namespace was forgotten.
		inc.ID = digest(inc.ID, fmt.Sprint(src.Last.Epoch, "/", src.Began.UnixNano()))
	}
	w.Open = inc
}

func higher(a, b event.Severity) event.Severity {
	if b.Rank() > a.Rank() {
		return b
	}
	return a
}

// grade brings the incident's counts and severity up to date.
func (e *Engine) grade(w *workload) {
	inc, count := w.Open, w.count
	inc.Workload, inc.Owners = w.Ref, w.Owners
	inc.Pods.Failing, inc.Pods.Ready, inc.Pods.Total = max(count.failing, min(count.failing+count.stranded, count.present-count.ready)), count.ready, count.live
	severity := event.Warning
	switch {
	case inc.Cause == event.MonitorBlind:
		severity = event.Critical
	case w.Ref.Kind == kindNode:
		inc.Pods = event.Pods{}
		for _, n := range w.nodes {
			inc.Pods.Total += n.Facts.Pods
			if n.down() {
				inc.Pods.Failing += n.Facts.Pods
			}
		}
		inc.Pods.Ready = inc.Pods.Total - inc.Pods.Failing
		if inc.Cause == event.NodeLost {
			severity = event.Critical
		}
	case w.longRunning():
		if w.Spec != nil && !w.Gone {
			inc.Pods.Total = max(count.live, w.Spec.Desired)
		}
		inc.Pods.Failing += max(min(count.dead, w.wanted()-count.ready-inc.Pods.Failing), 0)
		broken := count.failing+count.dead+count.stranded > 0 || !w.Since.Uncreated.IsZero()
		down := count.ready == 0 && broken && !w.retired() && inc.WellSince.IsZero()
		if e.followOutage(w, down); down {
			severity = event.Critical
		}
	default:
		inc.Pods.Failing, inc.Pods.Total = inc.Pods.Failing+count.dead, max(count.live, count.failing+count.dead)
		if !w.isBatch() && w.RunOnce {
			severity = event.Info
		}
	}
	inc.Severity = higher(inc.Severity, severity)
}

// followOutage counts the times that a workload goes down again, which a critical incident could not show otherwise.
func (e *Engine) followOutage(w *workload, down bool) {
	inc := w.Open
	switch {
	case w.count.ready > 0:
		inc.UpSince = cmp.Or(inc.UpSince, e.step.now)
	case !inc.UpSince.IsZero():
		wait := e.limits().RecoverAfter
		if w.wanted() <= 1 {
			wait = e.recoveryWait(inc) // A lone pod that fails sooner is still in the same crash loop.
		}
		inc.WasUp, inc.UpSince = inc.WasUp || !w.source.Alive.Before(inc.UpSince.Add(wait)), time.Time{}
	}
	if down && inc.WasUp {
		if inc.WasUp = false; inc.Severity == event.Critical {
			inc.DownAgain++
		}
	}
}

// magnitude is the highest of 10, 100 and 1,000 that a count has reached.
func magnitude(n int) int {
	for _, step := range []int{1000, 100, 10} {
		if n >= step {
			return step
		}
	}
	return 0
}

func (inc *incident) telling() told {
	return told{
		Causes: len(inc.Causes), Severity: inc.Severity, News: inc.News, DownAgain: inc.DownAgain,
		Pods: max(inc.Told.Pods, magnitude(inc.Pods.Failing)), Crashes: magnitude(inc.CrashCount),
	}
}

// announce emits opened, or updated if there is news.
func (e *Engine) announce(w *workload) {
	inc := w.Open
	if inc.Version == 0 {
		e.emit(w, event.TypeOpened, e.step.now)
	} else if inc.telling() != inc.Told {
		e.emit(w, event.TypeUpdated, e.step.now)
	}
}

func (e *Engine) emit(w *workload, kind event.Type, at time.Time) {
	inc := w.Open
	inc.Version++
	inc.Told = inc.telling()
	e.tell(w.event(kind, at))
	inc.shortenOldParts()
}

// event copies the open incident as it stands.
func (w *workload) event(kind event.Type, at time.Time) event.Event {
	return event.Event{ID: w.Open.ID + "-" + strconv.Itoa(w.Open.Version), Type: kind, Time: at, Incident: w.view()}
}
