package kubeevents

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/cursor"
	"github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
)

// cluster is an API server that knows Events and one cluster-scoped custom kind, with a backlog that writes to it.
type cluster struct {
	t       *testing.T
	backlog *backlog
	logged  bytes.Buffer
	metrics *prometheus.Registry
	seq     uint64

	mu       sync.Mutex
	events   map[string]*corev1.Event
	requests int
	refusal  *metav1.Status
}

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	stored, refusal := c.events[path.Base(r.URL.Path)], c.refusal
	var err error
	switch {
	case refusal != nil:
	case r.URL.Path == "/apis/example.com/v1":
		err = json.NewEncoder(w).Encode(metav1.APIResourceList{APIResources: []metav1.APIResource{{Kind: "Fleet"}, {Kind: "App", Namespaced: true}}})
	case path.Base(r.URL.Path) == "selfsubjectaccessreviews":
		var review authorizationv1.SelfSubjectAccessReview
		if err = json.NewDecoder(r.Body).Decode(&review); err == nil {
			asked := review.Spec.ResourceAttributes
			review.Status.Allowed = asked.Namespace != "bank" || asked.Verb == "get"
			err = json.NewEncoder(w).Encode(review)
		}
	case r.Method == http.MethodPost:
		var e corev1.Event
		if err = json.NewDecoder(r.Body).Decode(&e); c.events[e.Name] != nil {
			refusal = &metav1.Status{Code: http.StatusConflict, Reason: metav1.StatusReasonAlreadyExists}
		} else {
			c.events[e.Name] = &e
		}
	case stored == nil:
		refusal = &metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound}
	case r.Method == http.MethodPatch:
		err = json.NewDecoder(r.Body).Decode(stored)
	default:
		err = json.NewEncoder(w).Encode(stored)
	}
	if refusal != nil {
		refusal.Kind, refusal.APIVersion, refusal.Status = "Status", "v1", metav1.StatusFailure
		w.WriteHeader(int(refusal.Code))
		err = json.NewEncoder(w).Encode(refusal)
	}
	return w.Result(), err
}

func inCluster(t *testing.T, test func(*testing.T, *cluster)) { inNamespaces(t, nil, test) }

func inNamespaces(t *testing.T, namespaces []string, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, events: map[string]*corev1.Event{}, metrics: prometheus.NewRegistry()}
		kube := &rest.Config{Host: "http://127.0.0.1", Transport: c, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
		config := Config{Kube: kube, Cluster: eventtest.Cluster, Namespaces: namespaces, PerSecond: 10}
		w, err := New(config, slog.New(slog.NewTextHandler(&c.logged, nil)), c.metrics)
		if err != nil {
			t.Fatal(err)
		}
		c.backlog = newBacklog(w, cursor.Stream{}.Task("writing"))
		defer c.backlog.queue.ShutDown()
		for range workers {
			go func() {
				for more := true; more; {
					more = c.backlog.writeNext(t.Context())
				}
			}()
		}
		test(t, c)
	})
}

// report hands events over and lets so much time pass.
func (c *cluster) report(d time.Duration, events ...event.Event) {
	for _, e := range events {
		c.seq++
		c.backlog.Handle(c.t.Context(), cursor.Message{Event: e, Seq: c.seq, At: time.Now()})
	}
	time.Sleep(d)
	synctest.Wait()
}

func (c *cluster) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
}

// expect takes lines of "<the Event's namespace> <object's namespace>/<kind>/<name>[<index>] <reason> x<count>".
func (c *cluster) expect(want ...string) {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	var got []string
	for _, e := range c.events {
		o := e.InvolvedObject
		got = append(got, fmt.Sprintf("%s %s/%s/%s[%s] %s x%d", e.Namespace, o.Namespace, o.Kind, o.Name, e.Labels[instanceIndexLabel], e.Reason, e.Count))
		if e.Source.Component != component || (e.Type == corev1.EventTypeNormal) != (e.Reason == recovered) || strings.Contains(e.Message, "log text") {
			c.t.Errorf("event = %+v", e)
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		c.t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestCountsRiseNeverFallAndComeBackAfterExpiry(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.report(time.Minute, eventtest.Crash("a", 1), eventtest.Opened("a"))
		third := eventtest.Crash("a", 3)
		c.report(time.Minute, third)
		c.report(time.Minute, eventtest.Crash("a", 2))
		c.report(time.Minute, eventtest.Crash("a", 1))
		c.expect("shop shop/Pod/a-0[] OOMKilled x3", "shop shop/Deployment/a[] OOMKilled x3")
		c.change(func() {
			for _, e := range c.events {
				if !e.LastTimestamp.Time.Equal(third.Time) || e.Annotations[incidentAnnotation] != "a" {
					t.Errorf("event = %+v", e)
				}
			}
			clear(c.events)
		})
		c.report(time.Minute, eventtest.Crash("a", 4))
		c.expect("shop shop/Pod/a-0[] OOMKilled x4", "shop shop/Deployment/a[] OOMKilled x4")
	})
}

func TestEachInstanceWarnsItsWorkloadAndTopOwnerAndAllRecover(t *testing.T) {
	for kind, where := range map[string]string{"App": "shop shop", "Fleet": "default "} {
		inCluster(t, func(_ *testing.T, c *cluster) {
			owners := []event.Ref{{APIVersion: "example.com/v1", Kind: "App", Name: "middle"}, {APIVersion: "example.com/v1", Kind: kind, Name: "top"}}
			for i := range 2 {
				e := eventtest.Crash("a", 1)
				e.Crash.Owners, e.Crash.InstanceIndex = owners, &i
				e.Crash.Pod, e.Crash.PodUID = fmt.Sprint("a-", i), fmt.Sprint("uid-a-", i)
				c.report(time.Minute, e)
			}
			c.report(time.Minute, eventtest.Resolved("a", 2, func(in *event.Incident) { in.Owners, in.Failures[0].InstanceIndex = owners, new(0) }))
			top := where + "/" + kind + "/top"
			c.expect(
				"shop shop/Pod/a-0[0] OOMKilled x1", "shop shop/Pod/a-1[1] OOMKilled x1", "shop shop/Pod/a-0[0] Recovered x1", "shop shop/Pod/a-1[1] Recovered x1",
				"shop shop/Deployment/a[0] OOMKilled x1", "shop shop/Deployment/a[1] OOMKilled x1", "shop shop/Deployment/a[] Recovered x1",
				top+"[0] OOMKilled x1", top+"[1] OOMKilled x1", top+"[] Recovered x1")
		})
	}
}

func TestWhatIsNoCrashAndWhatIsNotOurs(t *testing.T) {
	inCluster(t, func(_ *testing.T, c *cluster) {
		lone := eventtest.Crash("lone", 7)
		lone.Crash.IncidentID = ""
		c.report(time.Minute, lone,
			eventtest.Opened("pull", func(in *event.Incident) {
				in.Failures[0].Cause, in.Failures[0].Crashed, in.Evidence.Log = event.ImagePullFailed, false, "log text"
			}),
			eventtest.Resolved("pull", 2, func(in *event.Incident) { in.Resolution = event.Deleted }),
			eventtest.Opened("n1", func(in *event.Incident) {
				in.Namespace, in.Cause, in.Failures, in.CrashCount = "", event.NodeLost, nil, 0
				in.Workload = event.Ref{APIVersion: "v1", Kind: "Node", Name: "n1"}
			}),
			eventtest.Resolved("blind", 2, func(in *event.Incident) { in.Cause = event.MonitorBlind }),
			eventtest.Resolved("elsewhere", 2, func(in *event.Incident) { in.Cluster = "other" }))
		c.expect("shop shop/Pod/lone-0[] OOMKilled x1", "shop shop/Pod/pull-0[] ImagePullFailed x1",
			"shop shop/Deployment/pull[] ImagePullFailed x1", "default /Node/n1[] NodeLost x1")
	})
}

func TestClusterScopedObjectsGetEventsOnlyIfDefaultIsListed(t *testing.T) {
	inShop := []string{"shop shop/Pod/a-0[] OOMKilled x1", "shop shop/Deployment/a[] OOMKilled x1"}
	for namespaces, want := range map[string][]string{
		"shop":         inShop,
		"shop default": slices.Concat(inShop, []string{"default /Node/n1[] NodeLost x1", "default /Fleet/top[] OOMKilled x1"}),
	} {
		inNamespaces(t, strings.Fields(namespaces), func(t *testing.T, c *cluster) {
			owned := eventtest.Crash("a", 1)
			owned.Crash.Owners = []event.Ref{{APIVersion: "example.com/v1", Kind: "Fleet", Name: "top"}}
			c.report(time.Minute, owned, eventtest.Opened("n1", func(in *event.Incident) {
				in.Namespace, in.Cause, in.Failures, in.CrashCount = "", event.NodeLost, nil, 0
				in.Workload = event.Ref{APIVersion: "v1", Kind: "Node", Name: "n1"}
			}))
			c.expect(want...)
			families, err := c.metrics.Gather()
			if err != nil {
				t.Fatal(err)
			}
			var counted float64
			for _, result := range families[0].GetMetric() {
				counted += result.GetCounter().GetValue()
			}
			if waiting := c.backlog.Progress().Waiting; int(counted) != len(want) || waiting != 0 || c.logged.Len() > 0 {
				t.Errorf("%s: %v writes were counted, %d wait, and the log has %q", namespaces, counted, waiting, &c.logged)
			}
		})
	}
}

func TestAStormIsPacedAndCoalesced(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		for n := range 20 {
			for w := range 50 {
				c.report(0, eventtest.Crash(fmt.Sprint("w", w), n+1))
			}
		}
		c.report(2 * time.Second)
		c.change(func() {
			if len(c.events) > 20+workers {
				t.Errorf("%d Events in two seconds", len(c.events))
			}
		})
		if p := c.backlog.Progress(); p.Unsettled == 0 || p.Waiting == 0 {
			t.Errorf("progress = %+v", p)
		}
		c.report(time.Minute)
		c.change(func() {
			if len(c.events) != 100 || c.requests != 200 {
				t.Errorf("%d Events took %d requests", len(c.events), c.requests)
			}
		})
	})
}

func TestRefusals(t *testing.T) {
	terminating := &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}}
	for _, test := range []struct {
		status  metav1.Status
		logged  string
		waiting int
	}{
		{metav1.Status{Code: 404, Reason: metav1.StatusReasonNotFound}, "", 0},
		{metav1.Status{Code: 403, Reason: metav1.StatusReasonForbidden, Details: terminating}, "", 0},
		{metav1.Status{Code: 403, Reason: metav1.StatusReasonForbidden}, "missing RBAC right: create events in namespace shop", 0},
		{metav1.Status{Code: 503, Reason: metav1.StatusReasonServiceUnavailable}, "create events", 2},
	} {
		inCluster(t, func(t *testing.T, c *cluster) {
			c.change(func() { c.refusal = &test.status })
			c.report(5*time.Minute, eventtest.Crash("a", 1))
			logged, waiting := c.logged.String(), c.backlog.Progress().Waiting
			if waiting != test.waiting || !strings.Contains(logged, test.logged) || test.logged == "" && logged != "" {
				t.Errorf("%d: %d wait, and the log has %s", test.status.Code, waiting, cmp.Or(logged, "nothing"))
			}
			c.change(func() { c.refusal = nil })
			if c.report(time.Minute); len(c.events) != test.waiting {
				t.Errorf("%d: %d Events were written in the end", test.status.Code, len(c.events))
			}
		})
	}
}

func TestAMissingRightIsNamedBeforeAnyWrite(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.backlog.config.Namespaces = []string{"shop", "bank"}
		c.backlog.CheckRights(t.Context())
		logged := c.logged.String()
		if strings.Count(logged, "\n") != 1 || !strings.Contains(logged, "missing RBAC right: create, patch events in namespace bank") {
			t.Errorf("logged %q", logged)
		}
	})
}

func TestTheDiagnosisLeadsEveryEventAndBringsNoLog(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		expect := func(want string) {
			t.Helper()
			c.change(func() {
				for _, e := range c.events {
					if e.Message != want && e.Message != strings.Replace(want, "Container", "Pod a-0: Container", 1) {
						t.Errorf("on the %s: %q, want %q", e.InvolvedObject.Kind, e.Message, want)
					}
				}
			})
		}
		const crash = "Container app was OOM-killed."
		c.report(time.Minute, eventtest.Crash("a", 1), eventtest.Crash("a", 2), eventtest.Opened("a"))
		expect(crash)
		c.report(time.Minute, eventtest.Updated("a", 2, eventtest.Unreachable("secret.example.com:5432")))
		expect("DependencyUnreachable (Endpoint). " + crash)
		c.report(time.Minute, eventtest.Updated("a", 3, eventtest.Needs("db")))
		expect("DependencyDown (Deployment shop/db). " + crash)
		c.expect("shop shop/Pod/a-0[] OOMKilled x2", "shop shop/Deployment/a[] OOMKilled x2")

		// A writer that has just started knows no diagnosis, and leaves the one that is there.
		clear(c.backlog.memory.incidents)
		c.report(time.Minute, eventtest.Crash("a", 3))
		expect("DependencyDown (Deployment shop/db). " + crash)
		c.report(time.Minute, eventtest.Updated("a", 4, eventtest.Diagnosed(event.MemoryLimitTooLow)))
		expect("MemoryLimitTooLow: Mend a. " + crash)
		c.report(time.Minute, eventtest.Updated("a", 5))
		expect(crash)
		c.expect("shop shop/Pod/a-0[] OOMKilled x3", "shop shop/Deployment/a[] OOMKilled x3")
	})
}
