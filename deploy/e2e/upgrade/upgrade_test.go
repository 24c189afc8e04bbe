//go:build upgrade

package upgrade

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// releases holds the last commit of each release. Add one for each, and never take one out.
var releases = map[string]harness.Build{"v0.1": harness.BuildOf("94c6da4")}

func TestMain(m *testing.M) { harness.Main(m) }

func TestNothingIsLostOrSentAgain(t *testing.T) {
	for release, old := range releases {
		for name, f := range map[string]form{"services": services, "run": oneProcess, "run with its own directory": oneProcessAtHome} {
			t.Run(release+" "+name, func(t *testing.T) {
				t.Parallel()
				s := newSite(t)
				programsOf := f(s)
				before := s.start(programsOf(old))
				left := leaveWork(s)
				for _, program := range before {
					program.Stop()
				}
				// Nobody watches this crash.
				left.ledger.Crash(harness.OOM)
				s.start(programsOf(harness.Release))
				finishWork(s, left)
			})
		}
	}
}

// work is what a release leaves to the next one.
type work struct {
	// checkout and ledger are failing and announced. muted is failing under the silence.
	checkout, ledger, muted *harness.Pod
	incidents               []event.Incident
	silence                 client.Silence
	letter                  client.DeadLetter
}

func leaveWork(s *site) (w work) {
	ctx := s.t.Context()
	deploy := func(name string) *harness.Pod {
		return s.ns.Deploy(harness.Spec{Name: name, Stateful: name == "ledger"}).Pods[0]
	}
	var err error
	w.silence, err = s.api.AddSilence(ctx, client.SilenceRequest{
		Match: client.Matcher{Workloads: []string{"muted"}}, Duration: "1h", Author: "ops", Comment: "a migration",
	})
	harness.Must(s.t, err)
	w.checkout, w.ledger, w.muted = deploy("checkout"), deploy("ledger"), deploy("muted")

	deploy("search").CrashAndRestart(harness.Failure)
	s.awaitStory(s.Webhook, "search", "crash", "opened", "resolved")

	s.picky.Answer(http.StatusBadRequest)
	w.checkout.Crash(harness.OOM)
	w.ledger.Crash(harness.OOM)
	w.muted.Crash(harness.OOM)
	s.awaitStory(s.Webhook, "checkout", "crash", "opened")
	s.awaitStory(s.Webhook, "ledger", "crash", "opened")
	harness.Await(s.t, "ledger's page", func() error { return harness.Want(len(harness.OpenAlerts(s.pager.Told())), 1) })
	w.letter = awaitItems(s, "the dead letter", 1, func() (client.List[client.DeadLetter], error) { return s.api.DeadLetters(ctx, "", client.Page{}) })[0]
	w.incidents = s.awaitIncidents(4)
	return w
}

func finishWork(s *site, w work) {
	ctx := s.t.Context()
	// The new crash gives the incident its first diagnosis, which is news, and its log.
	s.awaitStory(s.Webhook, "ledger", "crash", "opened", "crash", "updated")
	for i, got := range s.awaitIncidents(len(w.incidents)) {
		was := w.incidents[i]
		if got.Workload.Name == "ledger" {
			was.CrashCount++
			was.Version++
			was.Evidence.Log = strings.Replace(was.Evidence.Log, "run 0", "run 1", 1)
		}
		same(s, "the incident of "+was.Path(), essentials(got), essentials(was))
	}
	silence := awaitItems(s, "the silence", 1, func() (client.List[client.Silence], error) {
		return s.api.Silences(ctx, false, client.Page{})
	})[0]
	// What it matches is worked out for each answer, and not stored.
	silence.Matches, w.silence.Matches = nil, nil
	same(s, "the silences", silence, w.silence)
	letters := func() (client.List[client.DeadLetter], error) { return s.api.DeadLetters(ctx, "", client.Page{}) }
	letter := awaitItems(s, "the dead letter", 1, letters)[0]
	same(s, "the dead letter", []string{letter.ID, letter.Sink, letter.Event.ID}, []string{w.letter.ID, w.letter.Sink, w.letter.Event.ID})
	awaitItems(s, "the pods", 4, func() (client.List[client.Pod], error) { return s.api.Pods(ctx, client.PodQuery{}, client.Page{}) })

	s.picky.Answer(http.StatusOK)
	harness.Must(s.t, s.api.ResendDeadLetter(ctx, letter.ID))
	s.awaitStory(s.picky, "checkout", "opened")
	awaitItems(s, "the dead letter to go", 0, letters)

	same(s, "what was sent under the silence", story(s.Webhook, "muted"), nil)
	harness.Must(s.t, s.api.ExpireSilence(ctx, w.silence.ID))
	s.awaitStory(s.Webhook, "muted", "opened")

	for _, pod := range []*harness.Pod{w.checkout, w.ledger, w.muted} {
		pod.Restart()
	}
	s.awaitStory(s.Webhook, "checkout", "crash", "opened", "resolved")
	s.awaitStory(s.Webhook, "ledger", "crash", "opened", "crash", "updated", "resolved")
	s.awaitStory(s.Webhook, "muted", "opened", "resolved")
	s.awaitStory(s.Webhook, "search", "crash", "opened", "resolved")
	s.awaitStory(s.picky, "checkout", "opened", "resolved")
	harness.Await(s.t, "ledger's page to end", func() error { return harness.Want(len(harness.OpenAlerts(s.pager.Told())), 0) })
	for _, told := range s.pager.Told() {
		same(s, "the key of ledger's page", told.Key, s.pager.Told()[0].Key)
	}
	for _, delivery := range s.Webhook.Accepted() {
		e := delivery.Event
		if !slices.ContainsFunc(w.incidents, func(was event.Incident) bool { return was.ID == e.IncidentID() }) {
			s.t.Errorf("%s of %s belongs to no incident from before the upgrade", e.Type.Kind(), e.About().Path())
		}
		if e.Type == event.TypeResolved {
			same(s, "the end of "+e.About().Path(), e.Incident.Resolution, event.Recovered)
		}
	}
}

// essentials leaves out what moves on by itself.
func essentials(i event.Incident) event.Incident {
	return event.Incident{
		About: i.About, ID: i.ID, Version: i.Version, State: i.State, Severity: i.Severity, Causes: i.Causes, OpenedAt: i.OpenedAt,
		ResolvedAt: i.ResolvedAt, CrashCount: i.CrashCount, Evidence: event.Evidence{Log: i.Evidence.Log},
	}
}
