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
)

// twoCarts has a Deployment cart in shop and in job, whose incidents have the namespace as their id, and a Job cart in bank.
func twoCarts(t *testing.T) *world {
	w := newWorld(t)
	for namespace, kind := range map[string]string{"shop": "Deployment", "job": "Deployment", "bank": "Job"} {
		i := incident(namespace+"/cart", event.OOMKilled, time.Duration(len(namespace)+len(kind))*time.Minute)
		i.ID, i.Workload.Kind = namespace, kind
		w.open(i)
	}
	w.pod("shop/cart-a", time.Hour, 4, "")
	w.pod("jobs/calm-a", time.Hour, 0, "")
	return w
}

func silenced(r *replica) (ids []string) {
	for _, i := range get[client.List[client.Incident]](r, "incidents").Items {
		if i.Silenced {
			ids = append(ids, i.ID)
		}
	}
	return ids
}

func TestOneSelectorWorksOnEveryRoute(t *testing.T) {
	t.Parallel()
	w := twoCarts(t)
	store := w.breakableStore()
	r := w.start(api.Config{})
	for query, want := range map[string]string{
		"workload=shop/cart": "shop", "workload=deploy/cart": "job shop", "workload=shop/deploy/cart": "shop", "namespace=Shop+": "shop",
		"workload=Job/c*": "bank", "workload=job/cart&namespace=bank": "bank", "workload=job/*/cart": "job", "workload=sts/cart": "",
	} {
		equal(t, query, each(get[client.List[event.Incident]](r, "incidents?"+query).Items, func(i event.Incident) string { return i.ID }), strings.Fields(want))
	}
	for _, text := range []string{"shop/cart", "shop/deploy/cart", "deployment.apps/cart", "jobs/calm"} {
		equal(t, "pods of "+text, get[client.List[client.Pod]](r, "pods?workload="+text).Total, 1)
	}
	for _, route := range []string{"incidents?workload=", "crashes?workload=", "stats?workload=", "stream?workload=", "pods?workload=", "why?name="} {
		if refusal := decode[client.Error](t, r.do("GET "+route+"job/cart", ""), http.StatusBadRequest); !strings.Contains(refusal.Message, "job/Deployment/cart or bank/Job/cart") {
			t.Errorf("%s: %s", route, refusal.Message)
		}
		decode[client.Error](t, r.do("GET "+route+"shop/cart&namespace=bank", ""), http.StatusBadRequest)
	}

	store.failing.Store(true)
	add := func(workloads string) answer {
		return r.do("POST silences", fmt.Sprintf(`{"match": {"workloads": [%s]}, "duration": "1h", "author": "ops"}`, workloads))
	}
	decode[client.Error](t, add(`"job/cart"`), http.StatusBadRequest)
	decode[client.Error](t, add(`"shop/cart", "bank/ledger"`), http.StatusBadRequest)
	equal(t, "what is stored while the store is away", decode[client.Silence](t, add(`"shop/cart", "shop/sts/db"`), http.StatusCreated).Match,
		client.Matcher{Namespaces: []string{"shop"}, Workloads: []string{"cart", "StatefulSet/db"}})
	equal(t, "silenced", silenced(r), []string{"shop"})
}

// The bytes are those of the first release, where what came before a slash was always a kind, written in full.
func TestAStoredSilenceKeepsItsMeaning(t *testing.T) {
	t.Parallel()
	w := twoCarts(t)
	r := w.start(api.Config{})
	bucket, err := w.bus.JS.KeyValue(t.Context(), "SILENCES")
	check(t, err)
	for workload, want := range map[string]string{
		"job/cart": "bank", "DEPLOY*/c?rt": "job shop", "cart": "bank job shop", "*/cart": "bank job shop",
		"shop/cart": "", "deploy/cart": "", "jobs/cart": "", "shop/Deployment/cart": "", "Cart": "", "/cart": "", "Job/": "",
	} {
		_, err := bucket.PutString(t.Context(), "old", "\x01"+`{"id":"old","match":{"workloads":["`+workload+`"]},"author":"ops","comment":"",`+
			`"startsAt":"2020-01-01T00:00:00Z","expiresAt":"2200-01-01T00:00:00Z"}`)
		check(t, err)
		equal(t, workload, silenced(r), strings.Fields(want))
	}
}
