package allinone

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

func TestUpgradeOpensEveryDataDirectory(t *testing.T) {
	addFixtureIfAsked(t, "embedded", func(dir string) { makeFixture(t, dir, "") })
	for _, fixture := range fixtures(t, "embedded") {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			t.Parallel()
			data := unpack(t, fixture)
			withStreams(t, data, func(_ jetstream.JetStream, stream *jetstream.StreamInfo) {
				if stream.Config.MaxAge != 0 {
					t.Errorf("%s would expire as the fixture ages", stream.Config.Name)
				}
			})
			goOn(t, fixture, data, "", readBack(t, fixture, data, ""), false)
		})
		// Only a rebuild reads the old snapshots.
		t.Run(filepath.Base(fixture)+" without its store", func(t *testing.T) {
			t.Parallel()
			data := unpack(t, fixture)
			must(t, os.Remove(filepath.Join(data, "store.db")))
			goOn(t, fixture, data, "", savedAnswers(t, fixture), true)
		})
	}
}

// answers is all that the api says. Incidents are in order of namespace.
type answers struct {
	Incidents   []client.IncidentDetail `json:"incidents"`
	Crashes     []client.Crash          `json:"crashes"`
	Pods        []client.Pod            `json:"pods"`
	Silences    []client.Silence        `json:"silences"`
	DeadLetters []client.DeadLetter     `json:"deadLetters"`
}

func ask(ctx context.Context, r *running) (answers, error) {
	incidents, incidentsErr := r.Incidents(ctx, client.HistoryQuery{}, client.Page{})
	crashes, crashesErr := r.Crashes(ctx, client.HistoryQuery{}, client.Page{})
	pods, podsErr := r.Pods(ctx, client.PodQuery{Sort: "name"}, client.Page{})
	silences, silencesErr := r.Silences(ctx, true, client.Page{})
	letters, lettersErr := r.DeadLetters(ctx, "", client.Page{})
	a := answers{Crashes: crashes.Items, Pods: pods.Items, Silences: silences.Items, DeadLetters: letters.Items}
	slices.SortFunc(incidents.Items, func(a, b event.Incident) int { return strings.Compare(a.Namespace, b.Namespace) })
	for _, incident := range incidents.Items {
		detail, err := r.Incident(ctx, incident.ID)
		if err != nil {
			return a, err
		}
		a.Incidents = append(a.Incidents, detail)
	}
	return a, errors.Join(incidentsErr, crashesErr, podsErr, silencesErr, lettersErr)
}

func (a answers) tellTheStory() error {
	var got []string
	for _, i := range a.Incidents {
		got = append(got, fmt.Sprintf("incident of %s: %s, %d crash", i.Workload.Name, i.State, i.CrashCount))
		for _, d := range i.Deliveries {
			if d.EventType != event.TypeUpdated {
				got = append(got, fmt.Sprintf("%s at %s: %s", d.EventType.Kind(), d.Sink, d.Outcome))
			}
		}
	}
	for _, p := range a.Pods {
		got = append(got, fmt.Sprintf("pod %s: %s, %d restarts", p.Name, p.Status, p.Restarts))
	}
	for _, s := range a.Silences {
		got = append(got, fmt.Sprintf("silence of %v by %s", s.Match.Namespaces, s.Author))
	}
	for _, l := range a.DeadLetters {
		got = append(got, fmt.Sprintf("dead letter: %s of %s", l.Event.Type.Kind(), l.Event.About().Workload.Name))
	}
	return differ([]string{
		"incident of checkout: open, 1 crash", "opened at webhook: delivered",
		"incident of cart: resolved, 1 crash", "opened at webhook: delivered", "resolved at webhook: " + string(client.Dead),
		"pod cart-0: Running, 1 restarts", "pod checkout-0: CrashLoopBackOff, 0 restarts", "pod debug: Running, 0 restarts",
		"silence of [tools] by on-call", "dead letter: resolved of cart",
	}, got)
}

func differ[T any](want, got T) error {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		return fmt.Errorf("-want +got:\n%s", diff)
	}
	return nil
}

func savedAnswers(t *testing.T, fixture string) (saved answers) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(fixture, answersFile))
	must(t, err)
	must(t, json.Unmarshal(text, &saved))
	must(t, saved.tellTheStory())
	return saved
}

// readBack expects the answers of the release that made the fixture.
func readBack(t *testing.T, fixture, data, redisURL string) answers {
	t.Helper()
	saved := savedAnswers(t, fixture)
	r := start(t, runOnlyAPI, fixtureConfig(t, "", data, redisURL, nil))
	defer r.stop()
	r.awaitReady(t)
	got, err := ask(t.Context(), r)
	must(t, err)
	must(t, differ(saved, got))
	checkAllWasRead(t, r, false)
	return saved
}

// runOnlyAPI leaves out the services that could write a record anew.
func runOnlyAPI(ctx context.Context, config *Config, log *slog.Logger) error {
	env := service.NewEnv(log)
	env.Solo = true
	memory, _, closeServers, err := openServers(ctx, config, &env)
	if err != nil {
		return err
	}
	defer closeServers()
	return api.Run(ctx, config.API, env, memory)
}

// goOn expects the open incident to take one more crash and resolve, the webhook to get the resolve that it once
// refused, and nothing else to be published or sent.
func goOn(t *testing.T, fixture, data, redisURL string, saved answers, rebuilt bool) {
	t.Helper()
	var published, heard journal
	note := func(j *journal, e event.Event) { j.add(e.Type.Kind() + " " + e.IncidentID()) }
	config := fixtureConfig(t, filepath.Join(fixture, afterFile), data, redisURL, func(e event.Event) int {
		note(&heard, e)
		return http.StatusOK
	})
	config.OnEvent = func(e event.Event) error { note(&published, e); return nil }
	hasty := policy.Default()
	hasty.Thresholds.RecoverAfter, hasty.Thresholds.ExplainWait = time.Millisecond, 0
	config.Policy = policy.Fixed(hasty)
	defer checkOldIndexIsGone(t, config)
	r := start(t, Run, config)
	defer r.stop()
	r.awaitReady(t)

	open, owed := saved.Incidents[0], saved.Incidents[1]
	servertest.Eventually(t, func() error {
		ended, err := r.Incident(t.Context(), open.ID)
		if err != nil || ended.Resolution != event.Recovered || ended.CrashCount != 2 || !ended.OpenedAt.Equal(open.OpenedAt) {
			return errors.Join(err, fmt.Errorf("got %+v, want it recovered after 2 crashes", ended.Incident))
		}
		return errors.Join(
			differ([]string{"crash " + open.ID, "resolved " + open.ID}, published.with("")),
			differ(slices.Sorted(slices.Values([]string{"resolved " + open.ID, "resolved " + owed.ID})), slices.Sorted(slices.Values(heard.with("")))))
	})
	checkAllWasRead(t, r, rebuilt)
}

// checkOldIndexIsGone looks for the index entries that release 0.1 gave a pod, which start with a small letter.
func checkOldIndexIsGone(t *testing.T, config *Config) {
	t.Helper()
	env := service.NewEnv(slog.New(slog.DiscardHandler))
	env.Solo = true
	memory, _, closeServers, err := openServers(t.Context(), config, &env)
	must(t, err)
	defer closeServers()
	var ranges []store.Range
	for partition := range env.Bus.Partitions {
		ranges = append(ranges, store.Range{Partition: partition})
	}
	entries := 0
	must(t, memory.Visit(t.Context(), store.Pods, ranges, func(_ int, e store.Entry) {
		if entries++; e.Index[0] >= 'a' {
			t.Errorf("the old entry %q is left", e.Index)
		}
	}))
	if entries == 0 {
		t.Error("no pod is indexed")
	}
}

var (
	someRebuilt  = regexp.MustCompile(`(?m)^crashfeed_classifier_rebuilds_total [1-9]`)
	someSetAside = regexp.MustCompile(`(?m)^crashfeed_(bus_set_aside|api_skipped_events)_total\S* [1-9].*`)
)

func checkAllWasRead(t *testing.T, r *running, wantRebuilt bool) {
	t.Helper()
	metrics, err := r.get(t.Context(), "/metrics")
	must(t, err)
	if rebuilt := someRebuilt.MatchString(metrics); rebuilt != wantRebuilt {
		t.Errorf("rebuilt from NATS: %t, want %t", rebuilt, wantRebuilt)
	}
	if unread := append(someSetAside.FindAllString(metrics, -1), r.log.with("damaged")...); len(unread) > 0 {
		t.Errorf("not everything was read: %q", unread)
	}
}
