//go:build e2e

package api_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

// openBrowser starts $CHROMIUM, or chromium from PATH. A script error or a breach of the page's policy fails the test.
func openBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	check(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 800), chromedp.Flag("no-sandbox", os.Getuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	t.Cleanup(func() { cancel(); <-done })
	go func() {
		defer close(done)
		for message, err := range messages {
			if err != nil {
				return
			}
			// The network log holds the refusals that the tests ask for.
			if message.IsException() || message.Type == "error" && message.Source != "network" {
				t.Errorf("console: %v", message)
			}
		}
	}()
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *browser) await(condition string) {
	b.t.Helper()
	if _, err := chromedp.Run(b.ctx, chromedp.Poll[bool]("Boolean("+condition+")",
		chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(time.Minute))); err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%s: %v\nThe page says:\n%s", condition, err, text)
	}
}

func (b *browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

// press works a control from the keyboard.
func (b *browser) press(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector))
	b.do(chromedp.KeyEvent(kb.Enter))
}

// retype waits for the focus to reach a field, replaces its text and submits.
func (b *browser) retype(field, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.activeElement.name === %q && (document.activeElement.select(), true)", field))
	b.do(chromedp.KeyEvent(text + kb.Enter))
}

// fill replaces the text of a field, and goes on to the next.
func (b *browser) fill(field, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("(e => (e?.focus(), e?.select(), e))(document.querySelector('[name=%s]'))", field))
	b.do(chromedp.KeyEvent(kb.Backspace + text + kb.Tab))
}

func (b *browser) visit(address string) {
	b.t.Helper()
	b.await(fmt.Sprintf("(location.hash = %q)", "#/"+address))
}

// screenshot saves one if $SCREENSHOTS names a directory.
func (b *browser) screenshot(name string) {
	b.t.Helper()
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		check(b.t, err)
		check(b.t, os.WriteFile(filepath.Join(dir, name+".png"), image, 0o600))
	}
}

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
	r, b := busyWorld(t).start(api.Config{}), openBrowser(t)
	r.do("POST silences", silenceBody)
	b.do(chromedp.Navigate(r.url))
	for _, screen := range []struct {
		name  string
		width int64
		theme string
	}{{"desktop", 1280, "light"}, {"phone", 375, "dark"}} {
		b.do(chromedp.EmulateViewport(screen.width, 800))
		b.await(fmt.Sprintf("(document.documentElement.dataset.theme = %q)", screen.theme))
		for _, view := range [][]string{
			{"", "2 open incidents", "13 crashes in the last hour", "Live"},
			{"incidents/checkout", "rollout undo", "512Mi", "loading catalog cache", "8 more since", "Gave up sending the opening to pager"},
			{"incidents", "2 incidents"},
			{"pods", "CrashLoopBackOff", "2 pods"},
			{"silences", "namespaces: shop"},
			{"dead-letters", "the service answered 400"},
			{"pipeline", "nothing is late"},
		} {
			b.visit(view[0])
			b.sees(view[1:]...)
			b.await(fitsTheScreen)
			b.screenshot(screen.name + "-" + strings.ReplaceAll(cmp.Or(view[0], "overview"), "/", "-"))
		}
	}
	b.press("#theme")
	b.do(chromedp.Reload())
	b.await("getComputedStyle(document.body).backgroundColor === 'rgb(246, 247, 249)' && localStorage.theme === 'light'")
}

func TestPageIsLiveAndKeepsHostileTextAsText(t *testing.T) {
	w := newWorld(t)
	w.source(false)
	r, b := w.start(api.Config{}), openBrowser(t)
	b.do(chromedp.Navigate(r.url))
	b.sees("No open incidents", "Live")

	const hostile = `</pre><img src=x onerror="window.ran=1"><script>window.ran=1</script><a href="javascript:window.ran=1">x</a>`
	bad := incident("shop/cart", hostile, 0)
	bad.Summary, bad.Labels, bad.Notes = hostile, map[string]string{hostile: hostile}, []event.Note{{At: ago(0), Text: hostile}}
	bad.Evidence = event.Evidence{Log: hostile + "\n\x1b[31m\u202eevil\n" + strings.Repeat("W", 2000), Hint: hostile, Commands: []string{hostile}}
	w.deliver(w.open(bad), "chat", client.Retrying, hostile)
	w.crash(bad, hostile, 0)
	const inert = "!window.ran && !document.querySelector('main img, main script, [href^=javascript]') && document.documentElement.scrollWidth <= innerWidth"
	b.sees("1 open incident", "1 crash in", hostile)
	b.await(inert)
	b.press("a.incident")
	b.await(fmt.Sprintf("document.querySelector('pre')?.textContent.startsWith(%q)", hostile+"\n\ufffd[31m\ufffdevil\n"))
	b.await(inert)

	b.await("(document.querySelector('pre').focus(), true)")
	w.resolve(bad, 0)
	b.sees("Resolved: recovered.")
	b.await("!document.querySelector('.command')")
	b.await("document.activeElement.matches('pre')")

	w.source(true)
	b.sees("crashfeed is blind", "prod/all has stopped reporting")
	b.visit("pipeline")
	b.sees("no incident can recover")
	b.screenshot("blind")
	r.stop()
	b.sees("This page is out of date", "Reconnecting")
}

func TestPageByKeyboardBehindTokens(t *testing.T) {
	w := busyWorld(t)
	r, b := w.start(api.Config{ReadToken: "reader", WriteToken: "writer"}), openBrowser(t)
	b.do(chromedp.Navigate(r.url + "/#/dead-letters"))
	b.retype("token", "guess")
	b.sees("The token is not valid.")
	b.screenshot("sign-in")
	b.retype("token", "reader")
	b.sees("the service answered 400", "ead only")
	b.await("!document.querySelector('main button') && !document.cookie")
	b.press("#account")
	b.retype("token", "writer")
	b.press("td button")
	b.sees("resending", "Live", "Queued")

	b.press("nav a[href='#/pods']")
	b.sees("2 pods")
	b.do(chromedp.KeyEvent("/"))
	b.retype("name", "led")
	b.sees("1 pod")
	b.press("summary")
	b.sees("ledger:1.9.0", "ledger-data")
	b.screenshot("pod")

	b.visit("incidents/checkout")
	b.press(".command button")
	b.await("/Copied|Selected/.test(document.getElementById('toast').textContent)")
	b.press("main a[href^='#/silences']")
	b.fill("author", "ops")
	b.retype("comment", "rolling back")
	b.sees("workloads: Deployment/checkout", "rolling back")
	b.press("td button")
	b.sees("Nothing is silenced")
}

func TestPageSignsInByLinkAndKeepsItsSessionFromOtherPorts(t *testing.T) {
	const token = "a+b&c=d #e?"
	first, second, b := busyWorld(t).start(api.Config{WriteToken: token}), newWorld(t).start(api.Config{WriteToken: "second"}), openBrowser(t)
	link := func(r *replica, token string) string {
		return api.SignInLink(strings.TrimPrefix(r.url, "http://"), token)
	}
	b.do(chromedp.Navigate(link(first, "stale")))
	b.sees("The token in this link is not valid")
	b.await(fmt.Sprintf("(location.href = %q)", link(first, token)))
	b.sees("2 open incidents", "Live")
	b.await("location.hash === '#/' && navigation.entries().every(entry => !entry.url.includes('token'))")

	b.do(chromedp.Navigate(link(second, "second")))
	b.sees("No open incidents", "Live")
	b.press("#account")
	b.sees("Your token decides")

	cookies := make(chan string, 10)
	neighbour := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { cookies <- r.Header.Get("Cookie") }))
	defer neighbour.Close()
	b.do(chromedp.Navigate(neighbour.URL))
	received := <-cookies
	equal(t, "another port gets the cookie", strings.Contains(received, "crashfeed_session"), true)
	equal(t, "and with it", first.do("GET incidents", "", "Cookie: "+received).status, http.StatusUnauthorized)

	b.do(chromedp.Navigate(first.url))
	b.sees("2 open incidents", "Live")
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
	r, b := w.start(api.Config{}), openBrowser(t)

	b.do(chromedp.Navigate(r.url + "/#/incidents?labelSelector=tenant%3Dacme"))
	b.press("a.incident")
	b.sees("acme log", "Show all pods")
	b.await("!document.body.innerText.includes('globex')")
	b.press(".heading p a")
	b.sees("Pods by their labels", "tenant=globex", "acme log", "Down again, with no ready pod")

	b.press("main a[href^='#/silences']")
	b.fill("author", "ops")
	b.retype("comment", "rolling back")
	b.sees("workloads: Deployment/worker")
	b.visit("incidents")
	b.sees("silenced", "no longer watched", "· Deployment · prod")
	b.await("[...document.querySelectorAll('a.incident')].filter(row => row.innerText.includes('silenced')).map(row => row.hash).join() === '#/incidents/worker'")
	b.screenshot("silenced-list")
	b.visit("incidents/worker")
	b.sees("Silenced", "rolling back")
	b.screenshot("silenced")
	b.visit("incidents/ledger")
	b.sees("It may still be failing")
	b.await("!document.querySelector('main [data-tone=good]')")

	b.visit("pipeline")
	eventually(t, "the stall shows", func() bool {
		check(t, w.bus.PublishStall(bus.Stall{Stage: client.Classifier, Task: "partition 1", Reason: client.StorageFull, Error: "no space left", For: time.Minute}))
		return len(get[client.Status](r, "status").Problems) > 0
	})
	b.sees("classifier: StorageFull", "no space left", "Problems")
	b.screenshot("stuck")
}

func TestPageEventSourceOutlastsARestartOfNATS(t *testing.T) {
	w := newWorld(t)
	r, b := w.start(api.Config{}), openBrowser(t)
	b.do(chromedp.Navigate(r.url))
	const follow = "(window.%[1]s = [], window.source = new EventSource('api/v1/stream'), source.onmessage = m => %[1]s.push(JSON.parse(m.data).id))"
	b.await(fmt.Sprintf(follow, "early"))
	b.await("source.readyState === EventSource.OPEN")
	cart := incident("shop/cart", event.OOMKilled, 0)
	before := w.open(cart)
	b.await("early.length === 1")
	w.nats.Stop()
	b.sees("NATS does not answer")
	b.await(fmt.Sprintf(follow, "late"))
	b.await("source.readyState === EventSource.OPEN")
	w.nats.Restart()
	eventually(t, "JetStream is back", func() bool { return r.do("GET incidents", "").status == http.StatusOK })
	after := w.crash(cart, "a", 0)
	b.await(fmt.Sprintf("early.join() === %q && late.join() === %q", before.ID+","+after.ID, after.ID))
}

const fitsTheScreen = "[...document.querySelectorAll('header *, main *')].every(e => e.getBoundingClientRect().right <= innerWidth)"

func TestPageOpensOnOutagesAndThenWhatStandsAlone(t *testing.T) {
	w := newWorld(t)
	w.source(false)
	members := w.databaseOutage()
	r, b := w.start(api.Config{}), openBrowser(t)
	b.do(chromedp.Navigate(r.url))
	b.sees("1 outage and 1 other incident", "are down because data/db is", "5 workloads in 3 namespaces", "rollout undo", "Standing alone")
	b.await("[...document.querySelectorAll('a.incident')].map(row => row.hash).join() === '#/incidents/thumbs'")
	b.await(`document.querySelector('.chain > li > [href$="/db"] + ul > li > [href$="/checkout"] + ul > li > [href$="/ledger"]')`)
	for _, width := range []int64{1280, 1100, 800, 375} {
		b.do(chromedp.EmulateViewport(width, 800))
		for _, theme := range []string{"light", "dark"} {
			b.await(fmt.Sprintf("(document.documentElement.dataset.theme = %q)", theme))
			b.await(fitsTheScreen)
			b.screenshot(fmt.Sprint("outage-", width, "-", theme))
		}
	}

	b.do(chromedp.EmulateViewport(1280, 800))
	b.press(".chain [href$='/ledger']")
	b.sees("DependencyDown", "It cannot reach shop/checkout.", "Part of an outage")
	b.screenshot("outage-member")
	b.press(".member-of a")
	b.sees("Members", "5 incidents")
	b.await("(document.querySelector('.chain [href$=\"/invoices\"]').focus(), true)")
	w.resolve(members["cart"], 0)
	b.sees("4 still open of 5 workloads")
	b.await("document.activeElement.hash === '#/incidents/invoices'")
	b.screenshot("outage-members")

	b.visit("incidents")
	b.await("(e => (e?.focus(), e))(document.querySelector('select[name=reason]'))")
	b.do(chromedp.KeyEvent("U"))
	b.await("location.hash.includes('reason=UnhandledError') && document.querySelectorAll('a.incident').length === 1")
	b.visit("outages/thumbs")
	b.sees("There is no such outage")

	for _, member := range members {
		w.resolve(member, 0)
	}
	b.visit("")
	b.sees("No open incidents", "Ended lately", "failed because of data/db")
	b.await("!document.querySelector('.command')")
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
	r, b := w.start(api.Config{}), openBrowser(t)
	b.do(chromedp.Navigate(r.url))
	for _, width := range []int64{1280, 375} {
		b.do(chromedp.EmulateViewport(width, 800))
		b.sees("1,000 workloads in 50 namespaces", "495 more", "498 more", hostile)
		b.await("document.querySelectorAll('.box').length < 20 && !window.ran && !document.querySelector('main img') && " + fitsTheScreen)
		b.screenshot(fmt.Sprint("thousand-", width))
	}
	b.press(".box.more")
	b.sees("1–50 of 1,000 incidents")
	b.press("footer a")
	b.sees("Previous", "51–100 of 1,000 incidents", "service-949")
	b.do(chromedp.KeyEvent("/"))
	b.retype("namespace", "team-7")
	b.sees("20 incidents")
	b.visit("outages")
	b.sees("Newest first", "1,000 workloads")
	b.await(fitsTheScreen)
}
