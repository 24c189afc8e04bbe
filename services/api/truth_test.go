package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

func TestStatsCoverTheWholePeriodOrSayWhereTheRecordsBegin(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart := incident("shop/cart", event.OOMKilled, 0)
	const day = 24 * time.Hour
	for _, age := range []time.Duration{8 * day, 7*day - time.Hour, 3 * day, day - 10*time.Minute, time.Minute} {
		w.crash(cart, "cart-1", age)
	}
	r := w.start(api.Config{})
	for query, want := range map[string]int{"since=7d&buckets=1": 4, "since=7d&buckets=56": 4, "since=24h": 2, "since=24h&buckets=7": 2, "": 2} {
		before := time.Now()
		stats := get[client.Stats](r, "stats?"+query)
		sum := 0
		for _, bucket := range stats.Buckets {
			sum += bucket.Crashes
		}
		equal(t, query, []int{stats.Total, sum}, []int{want, want})
		if stats.Until.Before(before) || stats.Until.After(time.Now()) || stats.Until.Sub(stats.Since)%day != 0 || stats.CompleteSince.IsZero() {
			t.Errorf("%s on a new stream: from %v to %v, complete since %v", query, stats.Since, stats.Until, stats.CompleteSince)
		}
	}
	since := "stats?since=" + time.Now().UTC().Format(time.RFC3339Nano)
	equal(t, "a period that is on record", get[client.Stats](r, since).CompleteSince, time.Time{})

	// These have the present time, which is after the stream was made.
	var times []time.Time
	for range 3 {
		times = append(times, w.publish(event.Event{Type: event.TypeCrash, Time: time.Now().UTC(), Crash: &event.Crash{About: cart.About}}).Time)
	}
	short := get[client.Stats](w.start(api.Config{HistoryEvents: 2}), since)
	equal(t, "what a short index has", short.Total, 2)
	equal(t, "and where it begins", short.CompleteSince, times[0])
}

func TestAFilterTakesWhatWePrintAndRefusesWhatCannotMatch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart := incident("shop/cart", event.OOMKilled, 0)
	w.open(cart)
	w.open(incident("shop/cert", "CertExpired", 0))
	w.crash(cart, "cart-a", 0)
	w.pod("shop/cart-a", time.Hour, 1, "")
	r := w.start(api.Config{})
	for _, path := range []string{
		"incidents?cause=oomkilled+", "incidents?cause=certexpired", "crashes?pod=shop/cart-a", "pods?name=shop/Cart*", "pods?name=pod/cart-a&namespace=shop",
	} {
		equal(t, path, get[client.List[struct{}]](r, path).Total, 1)
	}
	for path, want := range map[string]string{
		"incidents?cause=OOM":                  `did you mean "OOMKilled"`,
		"stream?cause=CrashLoopBackOff":        "is a pod's status; the cause behind it is usually AbnormalExit",
		"outages?cause=DependencyDown":         "is the reason of a diagnosis",
		"incidents?namespace=shop/cart":        "give it as the workload",
		"pods?status=Error,Pending":            "is a pattern or a list",
		"pods?node=pool-*":                     "is a pattern or a list",
		"pods?name=cart-a,cart-b":              "want a name",
		"claims?name=data-*":                   "is a pattern or a list",
		"pods?namespace=shop-*":                "is a pattern",
		"stats?namespace=shop+bank":            "cannot be the name of a namespace",
		"pods?name=shop/cart-a&namespace=bank": `names the namespace "shop"`,
	} {
		if refusal := decode[client.Error](t, r.do("GET "+path, ""), http.StatusBadRequest); !strings.Contains(refusal.Message, want) {
			t.Errorf("%s: got %q, want %q in it", path, refusal.Message, want)
		}
	}
}

func TestACountOfCrashesDoesNotGoBackWhileTheStoreIsAway(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart := incident("shop/cart", event.OOMKilled, 0)
	cart.CrashCount = 1
	w.open(cart)
	cart.CrashCount, cart.MissedRestarts = 5, 2
	put(w, "shop", store.Incidents, cart.ID, cart)
	breakable := w.breakableStore()
	r := w.start(api.Config{})
	for _, away := range []bool{false, true} {
		breakable.failing.Store(away)
		got := get[client.IncidentDetail](r, "incidents/cart")
		equal(t, fmt.Sprint("seen and unseen, with the store away: ", away), []int{got.CrashCount, got.MissedRestarts}, []int{5, 2})
	}
}

// restingCronJob writes what the classifier does for one that has no pod.
func (w *world) restingCronJob(namespace, name string) {
	put(w, namespace, store.Verdicts, name, &record.Verdicts{Cluster: "prod", Namespace: namespace, Workload: event.Ref{Kind: "CronJob", Name: name}},
		record.VerdictsPrefix(namespace, name)+name, record.VerdictsPrefix("", name)+name)
}

func TestASilenceSaysWhatItMatches(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.source(false)
	cart := incident("shop/cart", event.OOMKilled, 0)
	cart.ID = "4f2a"
	w.open(cart)
	w.pod("shop/calm-a", time.Hour, 0, "")
	w.restingCronJob("shop", "nightly")
	r := w.start(api.Config{})
	add := func(match string) answer {
		return r.do("POST silences", `{"match": {`+match+`}, "author": "ops", "duration": "1h"}`)
	}
	for match, want := range map[string]string{
		`"workloads": ["shop/cart"]`:                       "1 []",
		`"workloads": ["4f2a"]`:                            "1 []",
		`"namespaces": ["Shop "], "causes": ["oomkilled"]`: "1 []",
		`"workloads": ["deploy/calm"]`:                     "0 []",
		`"workloads": ["shop/nightly"]`:                    "0 []",
		`"namespaces": ["ci-*"]`:                           "0 []",
		`"workloads": ["shop/crat"]`:                       `0 [No workload "crat" is known there yet.`,
		`"workloads": ["calm-a"]`:                          `0 ["calm-a" is a pod, and a silence mutes workloads. Its workload is shop/Deployment/calm.]`,
		`"namespaces": ["shpo"]`:                           `0 [No pod or incident is known in the namespace "shpo".]`,
		`"clusters": ["Prod"]`:                             `0 [No cluster "Prod" is watched.]`,
		`"labels": "colour=red"`:                           `0 [Events do not carry the label "colour"`,
	} {
		silence := decode[client.Silence](t, add(match), http.StatusCreated)
		if got := fmt.Sprint(silence.Matches.Incidents, " ", silence.Warnings); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", match, got, want)
		}
	}
	for match, field := range map[string]string{
		`"causes": ["OOM"]`: "match.causes", `"causes": ["CrashLoopBackOff"]`: "match.causes", `"namespaces": ["shop/cart"]`: "match.namespaces",
		`"containers": ["my app"]`: "match.containers", `"namespaces": ["shop"], "workloads": ["Node/n1"]`: "match.workloads",
	} {
		equal(t, match, decode[client.Error](t, add(match), http.StatusBadRequest).Parameter, field)
	}

	matching := func() (n int) {
		for _, silence := range get[client.List[client.Silence]](r, "silences").Items {
			n += len(silence.Matches.Examples)
		}
		return n
	}
	equal(t, "silences that match it", matching(), 3)
	w.resolve(cart, 0)
	eventually(t, "none does after its end", func() bool { return matching() == 0 })
}

func TestWhyKnowsAWorkloadThatRestsWithoutPods(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.restingCronJob("shop", "nightly")
	r := w.start(api.Config{})
	for _, name := range []string{"nightly", "shop/nightly", "cronjob/nightly"} {
		if why := get[client.Why](r, "why?name="+name); !strings.HasPrefix(why.Answer, "It is watched, and has no pod now.") {
			t.Errorf("%s: %s", name, why.Answer)
		}
	}
}
