//go:build e2e

package api_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/crashfeed/crashfeed/internal/browsertest"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// busyWorld has something for every view.
func busyWorld(t *testing.T) *world {
	w := newWorld(t)
	w.source(false)
	checkout := incident("shop/checkout", event.OOMKilled, 25*time.Minute)
	checkout.Severity, checkout.CrashCount, checkout.Pods = event.Critical, 9, event.Pods{Failing: 6, Total: 6}
	checkout.Summary, checkout.Labels = "Container app was OOM-killed (limit 256Mi).", map[string]string{"team": "shop"}
	checkout.Evidence = event.Evidence{
		Log: "listening on :8080\nloading catalog cache (412000 items)\n", LogLine: "loading catalog cache (412000 items)", Fingerprint: "5be1c07a",
		Hint: "The memory limit is 256Mi.", Commands: []string{"kubectl -n shop logs checkout-7d9f-x2k -c app --previous"},
		Events: []event.KubeEvent{{Reason: "BackOff", Message: "Back-off restarting failed container app", Count: 12, At: ago(time.Minute)}},
		Change: &event.Change{
			Revision: "42", PreviousRevision: "41", At: ago(27 * time.Minute), OnlyNewRevisionFailing: true, Undo: "kubectl -n shop rollout undo deploy/checkout",
			Fields: []event.FieldChange{{Container: "app", Field: "memory limit", From: "512Mi", To: "256Mi"}},
		},
	}
	opened := w.open(checkout)
	w.deliver(opened, "chat", client.Delivered, "")
	w.deliver(opened, "pager", client.Dead, "the service answered 400")
	check(t, w.ledger.AddDeadLetter(t.Context(), ledger.Letter{At: ago(time.Minute), Sink: "pager", Reason: "the service answered 400", Attempts: 1, Event: opened}))
	ledger := incident("payments/ledger", event.LivenessProbeFailed, 50*time.Minute)
	w.open(ledger)
	for n := range 9 {
		w.crash(checkout, "checkout-7d9f-x2k", time.Duration(24-n*n/3)*time.Minute)
		if n < 4 {
			w.crash(ledger, "ledger-0", time.Duration(50-9*n)*time.Minute)
		}
	}
	w.pod("shop/checkout-7d9f-x2k", time.Hour, 9, "")
	w.pod("payments/ledger-0", 72*time.Hour, 0, "")
	return w
}

func TestPageFitsDesktopAndPhoneInBothThemes(t *testing.T) {
	r, b := busyWorld(t).start(api.Config{}), browsertest.Open(t)
	r.do("POST silences", silenceBody)
	b.Load(r.url)
	for _, screen := range []struct {
		name  string
		width int64
		theme string
	}{{"desktop", 1280, "light"}, {"phone", 375, "dark"}} {
		b.Do(chromedp.EmulateViewport(screen.width, 800))
		b.Await(fmt.Sprintf("(document.documentElement.dataset.theme = %q)", screen.theme))
		for _, view := range [][]string{
			{"", "2 open incidents", "13 crashes in the last hour"},
			{"incidents/checkout", "rollout undo", "512Mi", "loading catalog cache", "8 more since", "Gave up sending the opening to pager"},
			{"incidents", "2 incidents"},
			{"pods", "CrashLoopBackOff", "2 pods"},
			{"silences", "namespaces: shop"},
			{"dead-letters", "the service answered 400"},
			{"pipeline", "nothing is late"},
		} {
			b.Visit(view[0])
			b.Sees(view[1:]...)
			b.AwaitLive(true)
			b.Await(fitsTheScreen)
			b.Screenshot(screen.name + "-" + strings.ReplaceAll(cmp.Or(view[0], "overview"), "/", "-"))
		}
	}
	b.Press("#theme")
	b.Do(chromedp.Reload())
	b.Await("getComputedStyle(document.body).backgroundColor === 'rgb(246, 247, 249)' && localStorage.theme === 'light'")
}

func TestPageIsLiveAndKeepsHostileTextAsText(t *testing.T) {
	w := newWorld(t)
	w.source(false)
	r, b := w.start(api.Config{}), browsertest.Open(t)
	b.Load(r.url)
	b.Sees("No open incidents")
	b.AwaitLive(true)

	const hostile = `</pre><img src=x onerror="window.ran=1"><script>window.ran=1</script><a href="javascript:window.ran=1">x</a>`
	bad := incident("shop/cart", hostile, 0)
	bad.Summary, bad.Labels, bad.Notes = hostile, map[string]string{hostile: hostile}, []event.Note{{At: ago(0), Text: hostile}}
	bad.Evidence = event.Evidence{Log: hostile + "\n\x1b[31m\u202eevil\n" + strings.Repeat("W", 2000), Hint: hostile, Commands: []string{hostile}}
	w.deliver(w.open(bad), "chat", client.Retrying, hostile)
	w.crash(bad, hostile, 0)
	const inert = "!window.ran && !document.querySelector('main img, main script, [href^=javascript]') && document.documentElement.scrollWidth <= innerWidth"
	b.Sees("1 open incident", "1 crash in", hostile)
	b.Await(inert)
	b.Press("a.incident")
	b.Await(fmt.Sprintf("document.querySelector('pre')?.textContent.startsWith(%q)", hostile+"\n\ufffd[31m\ufffdevil\n"))
	b.Await(inert)

	b.Await("(document.querySelector('pre').focus(), true)")
	w.resolve(bad, 0)
	b.Sees("Resolved: recovered.")
	b.Await("!document.querySelector('.command')")
	b.Await("document.activeElement.matches('pre')")

	w.source(true)
	b.Sees("crashfeed is blind", "prod/all has stopped reporting")
	b.Visit("pipeline")
	b.Sees("no incident can recover")
	b.Screenshot("blind")
	r.stop()
	b.Sees("This page is out of date", "Reconnecting", "The api has not said how it is")
}

func TestPageByKeyboardBehindTokens(t *testing.T) {
	w := busyWorld(t)
	r, b := w.start(api.Config{ReadToken: "reader", WriteToken: "writer"}), browsertest.Open(t)
	b.Load(r.url + "/#/dead-letters")
	b.Retype("token", "guess")
	b.Sees("The token is not valid.")
	b.Screenshot("sign-in")
	b.Retype("token", "reader")
	b.Sees("the service answered 400", "read only")
	b.Await("!document.querySelector('main button') && !document.cookie")
	b.Press("#account")
	b.Retype("token", "writer")
	b.Press("td button")
	b.Sees("resending", "Queued")
	b.AwaitLive(true)

	b.Press("nav a[href='#/pods']")
	b.Sees("2 pods")
	b.Do(chromedp.KeyEvent("/"))
	b.Retype("name", "led")
	b.Sees("1 pod")
	b.Press("summary")
	b.Sees("ledger:1.9.0", "ledger-data")
	b.Screenshot("pod")

	b.Visit("incidents/checkout")
	b.Press(".command button")
	b.Await("/Copied|Selected/.test(document.getElementById('toast').textContent)")
	b.Press("main a[href^='#/silences']")
	b.Fill("author", "ops")
	b.Retype("comment", "rolling back")
	b.Sees("workloads: Deployment/checkout", "rolling back")
	b.Press("td button")
	b.Sees("Nothing is silenced")
}

func TestPageSignsInByLinkAndKeepsItsSessionFromOtherPorts(t *testing.T) {
	const token = "a+b&c=d #e?"
	first, second, b := busyWorld(t).start(api.Config{WriteToken: token}), newWorld(t).start(api.Config{WriteToken: "second"}), browsertest.Open(t)
	link := func(r *replica, token string) string {
		return api.SignInLink(strings.TrimPrefix(r.url, "http://"), token)
	}
	b.Load(link(first, "stale"))
	b.Sees("The token in this link is not valid")
	b.Await(fmt.Sprintf("(location.href = %q)", link(first, token)))
	b.Sees("2 open incidents")
	b.AwaitLive(true)
	b.Await("location.hash === '#/' && navigation.entries().every(entry => !entry.url.includes('token'))")

	b.Load(link(second, "second"))
	b.Sees("No open incidents")
	b.AwaitLive(true)
	b.Press("#account")
	b.Sees("Your token decides")

	cookies := make(chan string, 10)
	neighbour := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { cookies <- r.Header.Get("Cookie") }))
	defer neighbour.Close()
	b.Load(neighbour.URL)
	received := <-cookies
	equal(t, "another port gets the cookie", strings.Contains(received, "crashfeed_session"), true)
	equal(t, "and with it", first.do("GET incidents", "", "Cookie: "+received).status, http.StatusUnauthorized)

	b.Load(first.url)
	b.Sees("2 open incidents")
	b.AwaitLive(true)
}

func TestPageShowsTenantsSilencesAndWhatIsStuck(t *testing.T) {
	w := newWorld(t)
	w.source(false)
	w.shareIncident()
	twin := incident("saas/worker", event.OOMKilled, time.Minute)
	twin.ID, twin.Workload.Kind = "twin", "StatefulSet"
	w.open(twin)
	left := incident("billing/ledger", event.AbnormalExit, time.Hour)
	left.State, left.Resolution, left.ResolvedAt = event.Resolved, event.Unwatched, ago(0)
	w.publish(event.Event{Type: event.TypeResolved, Time: ago(0), Incident: left})
	r, b := w.start(api.Config{}), browsertest.Open(t)

	b.Load(r.url + "/#/incidents?labelSelector=tenant%3Dacme")
	b.Press("a.incident")
	b.Sees("acme log", "Show all pods")
	b.Await("!document.body.innerText.includes('globex')")
	b.Press(".heading p a")
	b.Sees("Pods by their labels", "tenant=globex", "acme log", "Down again, with no ready pod")

	b.Press("main a[href^='#/silences']")
	b.Fill("author", "ops")
	b.Retype("comment", "rolling back")
	b.Sees("workloads: Deployment/worker")
	b.Visit("incidents")
	b.Sees("silenced", "no longer watched", "· Deployment · prod")
	b.Await("[...document.querySelectorAll('a.incident')].filter(row => row.innerText.includes('silenced')).map(row => row.hash).join() === '#/incidents/worker'")
	b.Screenshot("silenced-list")
	b.Visit("incidents/worker")
	b.Sees("Silenced", "rolling back")
	b.Screenshot("silenced")
	b.Visit("incidents/ledger")
	b.Sees("It may still be failing")
	b.Await("!document.querySelector('main [data-tone=good]')")

	b.Visit("pipeline")
	eventually(t, "the stall shows", func() bool {
		check(t, w.bus.PublishStall(bus.Stall{Stage: client.Classifier, Task: "partition 1", Reason: client.StorageFull, Error: "no space left", For: time.Minute}))
		return len(get[client.Status](r, "status").Problems) > 0
	})
	b.Sees("classifier: StorageFull", "no space left", "Problems")
	b.Screenshot("stuck")
}

func TestPageEventSourceOutlastsARestartOfNATS(t *testing.T) {
	w := newWorld(t)
	r, b := w.start(api.Config{}), browsertest.Open(t)
	b.Load(r.url)
	const follow = "(window.%[1]s = [], window.source = new EventSource('api/v1/stream'), source.onmessage = m => %[1]s.push(JSON.parse(m.data).id))"
	b.Await(fmt.Sprintf(follow, "early"))
	b.Await("source.readyState === EventSource.OPEN")
	cart := incident("shop/cart", event.OOMKilled, 0)
	before := w.open(cart)
	b.Await("early.length === 1")
	w.nats.Stop()
	b.Sees("NATS does not answer")
	b.Await(fmt.Sprintf(follow, "late"))
	b.Await("source.readyState === EventSource.OPEN")
	w.nats.Restart()
	eventually(t, "JetStream is back", func() bool { return r.do("GET incidents", "").status == http.StatusOK })
	after := w.crash(cart, "a", 0)
	b.Await(fmt.Sprintf("early.join() === %q && late.join() === %q", before.ID+","+after.ID, after.ID))
}

const fitsTheScreen = "[...document.querySelectorAll('header *, main *')].every(e => e.getBoundingClientRect().right <= innerWidth)"

func TestPageOpensOnOutagesAndThenWhatStandsAlone(t *testing.T) {
	w := newWorld(t)
	w.source(false)
	members := w.databaseOutage()
	r, b := w.start(api.Config{}), browsertest.Open(t)
	b.Load(r.url)
	b.Sees("1 outage and 1 other incident", "are down because data/db is", "5 workloads in 3 namespaces", "rollout undo", "Standing alone")
	b.Await("[...document.querySelectorAll('a.incident')].map(row => row.hash).join() === '#/incidents/thumbs'")
	b.Await(`document.querySelector('.chain > li > [href$="/db"] + ul > li > [href$="/checkout"] + ul > li > [href$="/ledger"]')`)
	for _, width := range []int64{1280, 1100, 800, 375} {
		b.Do(chromedp.EmulateViewport(width, 800))
		for _, theme := range []string{"light", "dark"} {
			b.Await(fmt.Sprintf("(document.documentElement.dataset.theme = %q)", theme))
			b.Await(fitsTheScreen)
			b.Screenshot(fmt.Sprint("outage-", width, "-", theme))
		}
	}

	b.Do(chromedp.EmulateViewport(1280, 800))
	b.Press(".chain [href$='/ledger']")
	b.Sees("DependencyDown", "It cannot reach shop/checkout.", "Part of an outage")
	b.Screenshot("outage-member")
	b.Press(".member-of a")
	b.Sees("Members", "5 incidents")
	b.Await("(document.querySelector('.chain [href$=\"/invoices\"]').focus(), true)")
	w.resolve(members["cart"], 0)
	b.Sees("4 still open of 5 workloads")
	b.Await("document.activeElement.hash === '#/incidents/invoices'")
	b.Screenshot("outage-members")

	b.Visit("incidents")
	b.Await("(e => (e?.focus(), e))(document.querySelector('select[name=reason]'))")
	b.Do(chromedp.KeyEvent("U"))
	b.Await("location.hash.includes('reason=UnhandledError') && document.querySelectorAll('a.incident').length === 1")
	b.Visit("outages/thumbs")
	b.Sees("There is no such outage")

	for _, member := range members {
		w.resolve(member, 0)
	}
	b.Visit("")
	b.Sees("No open incidents", "Ended lately", "failed because of data/db")
	b.Await("!document.querySelector('.command')")
}

func TestPageStaysSmallForAThousandMembersWithHostileText(t *testing.T) {
	const hostile = `<img src=x onerror="window.ran=1">`
	w := newWorld(t)
	w.source(false)
	root := event.Culprit{Kind: event.KindEndpoint, Name: hostile + strings.Repeat("w", 200) + ".example.com:5432"}
	var last *event.Incident
	for n := range 1000 {
		member := incident(fmt.Sprintf("team-%d/service-%d", n%50, n), event.AbnormalExit, time.Hour-time.Duration(n)*time.Second)
		member.Diagnosis = &event.Diagnosis{Reason: event.DependencyUnreachable, Culprit: root, Summary: hostile}
		if n >= 500 {
			member.Diagnosis.Culprit = last.AsCulprit()
		}
		last = member
		w.open(member)
	}
	r, b := w.start(api.Config{}), browsertest.Open(t)
	b.Load(r.url)
	for _, width := range []int64{1280, 375} {
		b.Do(chromedp.EmulateViewport(width, 800))
		b.Sees("1,000 workloads in 50 namespaces", "495 more", "498 more", hostile)
		b.Await("document.querySelectorAll('.box').length < 20 && !window.ran && !document.querySelector('main img') && " + fitsTheScreen)
		b.Screenshot(fmt.Sprint("thousand-", width))
	}
	b.Press(".box.more")
	b.Sees("1–50 of 1,000 incidents")
	b.Press("footer a")
	b.Sees("Previous", "51–100 of 1,000 incidents", "service-949")
	b.Do(chromedp.KeyEvent("/"))
	b.Retype("namespace", "team-7")
	b.Sees("20 incidents")
	b.Visit("outages")
	b.Sees("Newest first", "1,000 workloads")
	b.Await(fitsTheScreen)
}
