package api_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	asShop  = "Authorization: Bearer shop-token"
	asAdmin = "Authorization: Bearer writer"

	teamsPolicy = `
proxy: {from: [127.0.0.1/32]}
access:
  - {name: shop, token: shop-token, groups: [shop-devs], clusters: ["prod*"], namespaces: ["shop*"], write: true}
  - {name: audit, token: audit-token, groups: [auditors], namespaces: [shop, vault]}
  - {name: platform, token: platform-token, clusters: [prod], namespaces: ["*"], write: true}
`
)

func (w *world) startWithTeams() *replica {
	w.t.Helper()
	p, err := policy.Parse("policy.yaml", []byte(teamsPolicy))
	check(w.t, err)
	w.policy = policy.Fixed(p)
	return w.start(api.Config{WriteToken: "writer"})
}

func getAs[T any](r *replica, who, path string) T {
	r.t.Helper()
	return decode[T](r.t, r.do("GET "+path, "", who), http.StatusOK)
}

func (r *replica) silence(who, match, comment string) answer {
	r.t.Helper()
	return r.do("POST silences", fmt.Sprintf(`{"match": {%s}, "author": "ops", "comment": %q, "duration": "1h"}`, match, comment), who)
}

// awaitIndex returns once the replica lists that incident, and so all that was published before it.
func (r *replica) awaitIndex(id string) {
	r.t.Helper()
	eventually(r.t, id+" is listed", func() bool { return r.do("GET incidents/"+id, "", asAdmin).status == http.StatusOK })
}

// belongings are the ids of what one team has.
type belongings struct{ incident, silence, letter string }

// populate gives a namespace one of everything. Its workloads' names begin with the prefix.
func (w *world) populate(r *replica, cluster, namespace, prefix string) belongings {
	withTheBug := func(name string, age time.Duration) *event.Incident {
		i := incident(namespace+"/"+name, event.AbnormalExit, age)
		i.Cluster, i.Evidence.Fingerprint = cluster, "0123456789ab"
		return i
	}
	ended := withTheBug(prefix+"job", 3*time.Hour)
	w.open(ended)
	w.resolve(ended, 2*time.Hour)
	var opened event.Event
	for _, name := range []string{prefix + "api", prefix + "web"} {
		i := withTheBug(name, time.Hour)
		// A public registry is one root for all teams and clusters.
		i.Diagnosis = &event.Diagnosis{Reason: event.RegistryUnreachable, Culprit: event.Culprit{Kind: event.KindRegistry, Name: "registry.example.com"}}
		opened = w.open(i)
		w.crash(i, name+"-a", time.Minute)
		w.deliver(opened, prefix+"chat", client.Delivered, "")
		put(w, namespace, store.Verdicts, cluster+name, &record.Verdicts{
			Cluster: cluster, Namespace: namespace, Workload: i.Workload, Recent: []record.Verdict{{At: ago(time.Hour), Seen: name + " ended", Rule: "crash"}},
		}, record.VerdictsPrefix(namespace, name))
	}
	if cluster == "prod" {
		w.pod(namespace+"/"+prefix+"api-a", time.Hour, 1, "")
	} else {
		w.commit(0, inventory.Put(cluster, &snapshot.Listing{Namespace: namespace, Name: prefix + "api-a", UID: prefix, Workload: deployment(prefix + "api")}))
	}
	check(w.t, w.ledger.AddDeadLetter(w.t.Context(), ledger.Letter{At: ago(0), Sink: prefix + "chat", Reason: "410", Event: opened}))
	match := fmt.Sprintf(`"clusters": [%q], "namespaces": [%q], "workloads": [%q]`, cluster, namespace, prefix+"api")
	silence := decode[client.Silence](w.t, r.silence(asAdmin, match, prefix), http.StatusCreated)
	r.awaitIndex(opened.IncidentID())
	eventually(w.t, "the report has them", func() bool {
		report := getAs[client.Report](r, asAdmin, "report?cluster="+cluster+"&namespace="+namespace)
		return !report.CatchingUp && report.Total.Incidents == 3
	})
	return belongings{opened.IncidentID(), silence.ID, ledger.DeadLetterID(prefix+"chat", opened.ID)}
}

// routeCheck says how to show that a route keeps to the caller's grants. One of its fields is set.
type routeCheck struct {
	// queries must each get the same answer whether or not other teams have anything.
	queries []string
	// id picks another team's, which must be answered as one that does not exist.
	id func(belongings) string
	// testedBy names the test of a route that neither fits, and public marks one that serves nobody's data.
	testedBy func(*testing.T)
	public   bool
}

func routeChecks() map[string]routeCheck {
	period := "since=" + ago(4*time.Hour).Format(time.RFC3339) + "&until=" + ago(-time.Hour).Format(time.RFC3339)
	lists := []string{"", "limit=1", "namespace=vault", "namespace=shop,vault", "cluster=staging", "workload=secretapi", "workload=vault/*", "workload=vault/api&namespace=shop"}
	incidentID, letterID := func(b belongings) string { return b.incident }, func(b belongings) string { return b.letter }
	return map[string]routeCheck{
		"GET /incidents":      {queries: append(lists, "outage=secretapi", "outage=none", "reason=RegistryUnreachable")},
		"GET /incidents/{id}": {id: incidentID},
		"GET /outages":        {queries: lists},
		"GET /outages/{id}":   {id: incidentID},
		"GET /crashes":        {queries: append(lists, "incident=secretapi", "pod=secretapi-a")},
		"GET /stats":          {queries: []string{period, period + "&namespace=vault"}},
		"GET /report":         {queries: []string{period, period + "&by=workload&limit=1", period + "&namespace=vault", period + "&format=csv"}},
		"GET /stream":         {testedBy: TestStreamFollowsTheGrant},
		"GET /pods":           {queries: []string{"", "limit=1&sort=name", "namespace=vault", "cluster=staging", "name=secret*", "node=node-vault", "workload=secretapi"}},
		"GET /claims":         {queries: []string{"", "namespace=vault", "name=secretapi-data"}},
		"GET /why":            {queries: []string{"name=shop/api", "name=secretapi", "name=vault/secretapi", "name=secretapi-a", "name=shop/hiddenapi"}},
		"GET /status":         {testedBy: TestStatusKeepsToTheGrant},
		"GET /silences":       {queries: []string{"", "state=all"}},
		"POST /silences":      {testedBy: TestTeamsSilenceCannotReachFurtherThanItsGrant},

		"POST /incidents/{id}/ack":       {id: incidentID},
		"DELETE /incidents/{id}/ack":     {id: incidentID},
		"POST /outages/{id}/ack":         {id: incidentID},
		"DELETE /outages/{id}/ack":       {id: incidentID},
		"DELETE /silences/{id}":          {id: func(b belongings) string { return b.silence }},
		"GET /dead-letters":              {queries: []string{"", "sink=secretchat"}},
		"POST /dead-letters/{id}/resend": {id: letterID},
		"DELETE /dead-letters/{id}":      {id: letterID},

		"GET /session":      {queries: []string{""}},
		"POST /session":     {testedBy: TestGrantsReloadAndNeverOpenTheAPI},
		"DELETE /session":   {public: true},
		"GET /instance":     {public: true},
		"GET /openapi.yaml": {public: true},
	}
}

func TestEveryRouteKeepsToTheCallersGrant(t *testing.T) {
	t.Parallel()
	checks := routeChecks()
	var routes []string
	for path, operations := range openAPI(t).Paths {
		for method := range operations {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	for _, route := range routes {
		if c := checks[route]; c.queries == nil && c.id == nil && c.testedBy == nil && !c.public {
			t.Errorf("%s is in the OpenAPI document, and routeChecks does not say how it keeps to a grant", route)
		}
	}
	equal(t, "routes that are checked", len(checks), len(routes))

	w := newWorld(t)
	r := w.startWithTeams()
	own := w.populate(r, "prod", "shop", "")
	// These tell of the time, which moves on.
	timely := regexp.MustCompile(`,"problems":.*|"begins":"[^"]*"`)
	ask := func() map[string]string {
		answers := map[string]string{}
		for route, c := range checks {
			path := strings.TrimPrefix(route, "GET /")
			lines := each(c.queries, func(query string) string { return path + "?" + query })
			if c.id != nil && path != route {
				lines = append(lines, strings.Replace(path, "{id}", c.id(own), 1))
			}
			for n, line := range lines {
				a := r.do("GET "+line, "", asShop)
				if n == 0 && a.status != http.StatusOK {
					t.Errorf("%s: %d %s", line, a.status, a.body)
				}
				answers[line] = timely.ReplaceAllString(a.body, "")
			}
		}
		return answers
	}
	alone := ask()
	for line, total := range map[string]int{"incidents?": 3, "crashes?": 2, "outages?": 1, "pods?": 1, "claims?": 1, "silences?": 1, "dead-letters?": 1} {
		equal(t, "own in "+line, strings.Contains(alone[line], fmt.Sprintf(`"total":%d,`, total)), true)
	}
	equal(t, "its own bug was seen before", strings.Contains(alone["incidents/web"], `"seenBefore"`), true)
	others := []belongings{w.populate(r, "prod", "vault", "secret"), w.populate(r, "staging", "shop", "hidden")}
	for _, other := range others {
		equal(t, "an ack of the other team's", r.do("POST incidents/"+other.incident+"/ack", `{"comment": "secret"}`, asAdmin).status, http.StatusOK)
	}
	equal(t, "answers once other teams have data", ask(), alone)

	everything := func() []string {
		return each([]string{"incidents", "silences", "dead-letters"}, func(path string) string { return r.do("GET "+path, "", asAdmin).body })
	}
	before := everything()
	for route, c := range checks {
		if c.id == nil {
			continue
		}
		try := func(id string) string {
			a := r.do(strings.NewReplacer(" /", " ", "{id}", id).Replace(route), "", asShop)
			equal(t, route+" with "+id, a.status, http.StatusNotFound)
			return strings.ReplaceAll(a.body, id, "ID")
		}
		for _, other := range others {
			equal(t, route, try(c.id(other)), try("unknown1"))
		}
	}
	equal(t, "why does not claim that it is unwatched", strings.Contains(alone["why?name=secretapi"], "outside what you may see"), true)
	equal(t, "after those attempts", everything(), before)
	equal(t, "members for the write token", len(getAs[client.Outage](r, asAdmin, "outages/"+own.incident).Members), 6)
}

func TestTeamsSilenceCannotReachFurtherThanItsGrant(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	node, staging := incident("/n1", event.NodeLost, 0), incident("shop/staging", event.OOMKilled, 0)
	node.Workload.Kind, staging.Cluster = event.KindNode, "staging"
	for _, i := range []*event.Incident{node, staging, incident("vault/db", event.OOMKilled, 0), incident("shop/cart", event.OOMKilled, 0)} {
		w.open(i)
	}
	r := w.startWithTeams()
	for _, match := range []string{
		`"causes": ["OOMKilled"]`, `"clusters": ["prod"]`, `"workloads": ["db"]`, `"workloads": ["vault/db"]`, `"workloads": ["node/n1"]`,
		`"namespaces": ["*"]`, `"namespaces": ["s*"]`, `"namespaces": ["sho?"]`, `"namespaces": ["shop", "vault"]`,
		`"namespaces": ["shop"], "clusters": ["*"]`, `"namespaces": ["shop"], "clusters": ["prod", "staging"]`,
		`"exact": true, "clusters": ["prod"], "workloads": ["Node/n1"]`, `"exact": true, "clusters": ["prod"], "namespaces": [""]`,
		`"exact": true, "namespaces": ["shop"]`,
	} {
		equal(t, match, r.silence(asShop, match, "").status, http.StatusForbidden)
	}
	made := decode[client.Silence](t, r.do("POST silences", `{"match": {"namespaces": ["shop*"]}, "duration": "1h"}`, asShop), http.StatusCreated)
	equal(t, "its clusters and maker", append(made.Match.Clusters, made.As, made.Author), []string{"prod*", "shop", "shop"})
	for _, i := range getAs[client.List[client.Incident]](r, asAdmin, "incidents").Items {
		equal(t, i.ID+" is silenced", i.Silenced, i.ID == "cart")
	}

	// The user may write in shop and only read in vault.
	both := []string{"X-Forwarded-User: user@example.com", "X-Forwarded-Groups: auditors, shop-devs"}
	vault := decode[client.Silence](t, r.silence(asAdmin, `"namespaces": ["vault"]`, ""), http.StatusCreated)
	equal(t, "expiring in vault and in shop", []int{r.do("DELETE silences/"+vault.ID, "", both...).status, r.do("DELETE silences/"+made.ID, "", both...).status},
		[]int{http.StatusForbidden, http.StatusNoContent})
	equal(t, "who ended it", getAs[client.List[client.Silence]](r, asShop, "silences?state=expired").Items[0].ExpiredAs, "user@example.com")
	equal(t, "a reader", r.silence("Authorization: Bearer audit-token", `"namespaces": ["shop"]`, "").status, http.StatusForbidden)
	equal(t, "a node, with its whole cluster", r.silence("Authorization: Bearer platform-token", `"workloads": ["node/n1"]`, "").status, http.StatusCreated)
}

func TestTeamsAckOfASharedOutageKeepsToItsMembers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	node := incident("/n1", event.NodeLost, time.Hour)
	node.Workload.Kind = event.KindNode
	w.open(node)
	for _, path := range []string{"shop/cart", "vault/db"} {
		i := incident(path, event.NodeLost, time.Minute)
		i.CausedBy = &node.Workload
		w.open(i)
	}
	r := w.startWithTeams()
	ackedAs := func() []string {
		return each([]string{"n1", "cart", "db"}, func(id string) string {
			if ack := getAs[client.IncidentDetail](r, asAdmin, "incidents/"+id).Ack; ack != nil {
				return ack.As
			}
			return ""
		})
	}
	equal(t, "the node, and then its outage", []int{r.do("POST incidents/n1/ack", "", asShop).status, r.do("POST outages/n1/ack", "", asShop).status},
		[]int{http.StatusForbidden, http.StatusOK})
	equal(t, "after the team's ack", ackedAs(), []string{"", "shop", ""})
	r.do("POST outages/n1/ack", "", asAdmin)
	equal(t, "taking back the node's, and then the outage's", []int{r.do("DELETE incidents/n1/ack", "", asShop).status, r.do("DELETE outages/n1/ack", "", asShop).status},
		[]int{http.StatusForbidden, http.StatusNoContent})
	equal(t, "after the team took its part back", ackedAs(), []string{"write-token", "", "write-token"})
}

func TestTeamCannotUseUpTheRoomForSilences(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.startWithTeams()
	for range 100 {
		_, err := w.ledger.AddSilence(t.Context(), client.Silence{Match: client.Matcher{Namespaces: []string{"shop"}}, Author: "ops", As: "shop", ExpiresAt: ago(-time.Hour)})
		check(t, err)
	}
	equal(t, "the team and another", []int{r.silence(asShop, `"namespaces": ["shop"]`, "").status, r.silence(asAdmin, `"namespaces": ["shop"]`, "").status},
		[]int{http.StatusBadRequest, http.StatusCreated})
}

func TestWhatLiesElsewhereIsNamedAndNoMore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	db, node := incident("vault/db", event.OOMKilled, time.Hour), incident("/n1", event.NodeLost, time.Hour)
	db.Summary, db.Evidence.Commands = "A secret summary.", []string{"kubectl -n vault rollout undo deployment/secret"}
	node.Workload.Kind, node.Affected = event.KindNode, []string{"shop/cart", "vault/secret"}
	node.Pods.Examples, node.Evidence.Events = []string{"secret-a"}, []event.KubeEvent{{Reason: "Evicting", Message: "vault/secret-a"}}
	w.open(db)
	w.open(node)
	var opened event.Event
	for name, diagnosis := range map[string]event.Diagnosis{
		"cart": {Reason: event.DependencyDown, Culprit: db.AsCulprit(), Detail: "db.vault:5432", Summary: "It wants no pods, which is secret."},
		"web":  {Reason: event.DependencyDown, Culprit: db.AsCulprit(), Detail: "db.vault:5432", Summary: "It wants no pods, which is secret."},
		"mail": {Reason: event.ServiceMisconfigured, Culprit: event.Culprit{Kind: "Service", Namespace: "vault", Name: "smtp"}, Detail: "secret", Summary: "secret"},
		"feed": {Reason: event.DependencyUnreachable, Culprit: event.Culprit{Kind: event.KindEndpoint, Name: "q.vault:1"}, Summary: "Service vault/q has no secret port."},
	} {
		i := incident("shop/"+name, event.OOMKilled, time.Minute)
		i.Diagnosis, i.Evidence.Commands = &diagnosis, []string{"kubectl --context prod -n vault describe secret", "kubectl -n shop logs " + name}
		i.Parts = []event.Part{{Cause: i.Cause, Causes: i.Causes, Diagnosis: i.Diagnosis, Evidence: i.Evidence}}
		if e := w.open(i); name == "cart" {
			opened = e
		}
	}
	check(t, w.ledger.AddDeadLetter(t.Context(), ledger.Letter{At: ago(0), Sink: "chat", Reason: "410", Event: opened}))
	r := w.startWithTeams()
	wide := decode[client.Silence](t, r.silence(asAdmin, `"namespaces": ["shop", "secret"]`, "a secret move"), http.StatusCreated)
	check(t, w.ledger.NoteDelivery(client.Delivery{At: ago(0), Sink: "pager", IncidentID: "cart", Outcome: client.Folded, FoldedInto: "db", Reason: "on the page of vault/secret"}))
	w.deliver(opened, "secret-pager", client.Unrouted, "namespace shop is not among [secret]")
	w.deliver(opened, "mail", client.Unrouted, "exclude: namespaces=shop,secret")
	w.deliver(opened, "sms", client.Unrouted, "severity warning is below critical")
	w.deliver(opened, "chat", client.Silenced, "silence "+wide.ID+" by ops until noon: a secret move")

	for _, path := range []string{"incidents", "incidents/cart", "incidents/n1", "outages", "outages/cart", "why?name=cart", "why?name=node/n1", "dead-letters"} {
		team, admin := r.do("GET "+path, "", asShop), r.do("GET "+path, "", asAdmin)
		if team.status != http.StatusOK || strings.Contains(team.body, "secret") || !strings.Contains(admin.body, "secret") {
			t.Errorf("%s: the team gets %s\nand the write token %s", path, team.body, admin.body)
		}
	}
	stream := r.listen("start=open", asShop)
	for range 5 {
		if _, data := stream.event(); strings.Contains(data, "secret") {
			t.Errorf("the stream gives %s", data)
		}
	}
	cart := getAs[client.IncidentDetail](r, asShop, "incidents/cart")
	equal(t, "culprit and root", []event.Culprit{cart.Diagnosis.Culprit, cart.Outage.Root}, []event.Culprit{db.AsCulprit(), db.AsCulprit()})
	equal(t, "commands", cart.Evidence.Commands, []string{"kubectl -n shop logs cart"})
	equal(t, "silenced, and not partial", []bool{cart.Silenced, cart.Partial}, []bool{true, false})
	equal(t, "sinks", each(cart.Deliveries, func(d client.Delivery) string { return d.Sink + d.FoldedInto }), []string{"pager", "mail", "sms", "chat"})
	equal(t, "members", len(getAs[client.Outage](r, asShop, "outages/cart").Members), 2)
	equal(t, "affected", getAs[client.IncidentDetail](r, asShop, "incidents/n1").Affected, []string{"shop/cart"})
	equal(t, "for one who sees both", getAs[client.IncidentDetail](r, "Authorization: Bearer audit-token", "incidents/cart").Diagnosis.Summary, "It wants no pods, which is secret.")
}

func TestStatusKeepsToTheGrant(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.source(false)
	put(w, "", store.Sources, "secret/all", &record.Source{Cluster: "secret", Name: "all", Now: ago(0), Alive: ago(0), Synced: true, Blind: true})
	routes := map[string]ledger.Route{"chat": {}, "secret-pager": ledger.StoreRoute(policy.Route{Match: policy.Match{Namespaces: policy.Globs{"vault*"}}})}
	check(t, w.ledger.Cursors.Put(t.Context(), ledger.SinkLists+".prod", &ledger.Cursor{Home: "prod", Sinks: []string{"chat", "secret-pager"}, Routes: routes, At: ago(0)}))
	for sink := range routes {
		failing := ledger.SinkHealth{FailingSince: ago(0), FailedAt: ago(0), Error: "refused vault/secret"}
		check(t, w.ledger.Cursors.Put(t.Context(), sink+".0", &ledger.Cursor{Sink: sink, Lanes: 1, SinkHealth: failing, At: ago(0)}))
	}
	for _, path := range []string{"shop/cart", "vault/db", "vault/api"} {
		check(t, w.ledger.AddDeadLetter(t.Context(), ledger.Letter{At: ago(0), Sink: "chat", Event: w.open(incident(path, event.OOMKilled, 0))}))
	}
	r := w.startWithTeams()
	team, admin := r.do("GET status", "", asShop), getAs[client.Status](r, asAdmin, "status")
	if strings.Contains(team.body, "secret") {
		t.Errorf("the team gets %s", team.body)
	}
	counts := func(s client.Status) []int {
		return []int{s.OpenIncidents, s.DeadLetters, len(s.Sources), len(s.Sinks)}
	}
	equal(t, "the team's", counts(decode[client.Status](t, team, http.StatusOK)), []int{1, 1, 1, 1})
	equal(t, "everyone's", counts(admin), []int{3, 3, 2, 2})
}

func TestDeadLettersRecordWhoChangedThem(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	letter := func(path string) string {
		e := w.open(incident(path, event.OOMKilled, 0))
		check(t, w.ledger.AddDeadLetter(t.Context(), ledger.Letter{At: ago(0), Sink: "chat", Event: e}))
		return ledger.DeadLetterID("chat", e.ID)
	}
	sent, dropped, foreign := letter("shop/cart"), letter("shop/web"), letter("vault/db")
	r := w.startWithTeams()
	c, err := client.New(r.url, client.Options{Token: "shop-token"})
	check(t, err)
	resend := func(id string, meanwhile func()) client.ResendResult {
		results := make(chan client.ResendResult)
		go func() {
			result, _ := c.Resend(t.Context(), id) // A failure leaves the wrong result.
			results <- result
		}()
		eventually(t, "it is queued in the team's name", func() bool {
			return slices.ContainsFunc(getAs[client.List[client.DeadLetter]](r, asShop, "dead-letters").Items, func(d client.DeadLetter) bool { return d.ID == id && d.As == "shop" })
		})
		meanwhile()
		return <-results
	}
	delivered := client.ResendResult{Outcome: client.Delivered}
	equal(t, "delivered", resend(sent, func() { check(t, w.ledger.FinishResend(t.Context(), sent, delivered)) }), delivered)
	equal(t, "dropped", resend(dropped, func() { r.do("DELETE dead-letters/"+url.PathEscape(dropped), "", asAdmin) }), client.ResendResult{Outcome: client.Dropped, As: "write-token"})
	check(t, w.ledger.FinishResend(t.Context(), foreign, delivered))
	equal(t, "its own and another's, both delivered already", []int{
		r.do("POST dead-letters/"+sent+"/resend", "", asShop).status, r.do("POST dead-letters/"+foreign+"/resend", "", asShop).status,
	}, []int{http.StatusAccepted, http.StatusNotFound})
}
