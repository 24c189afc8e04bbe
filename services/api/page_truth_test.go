//go:build e2e

package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/internal/browsertest"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

func TestPageKeepsThePlaceTheSelectionAndTheForm(t *testing.T) {
	w := busyWorld(t)
	for n := range 110 {
		w.open(incident(fmt.Sprint("many/w", n), event.AbnormalExit, time.Hour+time.Duration(n)*time.Minute))
	}
	r, b := w.start(api.Config{ReadToken: "reader", WriteToken: "writer"}), browsertest.Open(t)
	b.Load(r.url + "/#/incidents?namespace=many")
	b.Retype("token", "reader")
	b.Sees("1–50 of 110 incidents")
	b.Choose("Next")
	b.Sees("51–100 of 110")
	b.Choose("Next")
	b.Sees("101–110 of 110")
	b.Choose("Previous")
	b.Sees("51–100 of 110")
	b.Choose("Previous")
	b.Await(`(e => (e?.focus(), window.rowTop = e?.getBoundingClientRect().top))(document.querySelector('[href$="/w40"]'))`)
	b.Do(chromedp.KeyEvent(kb.Enter))
	b.Sees("Timeline")
	w.open(incident("many/newest", event.AbnormalExit, 0))
	b.Await("(history.back(), true)")
	b.Sees("of 111")
	b.Await("document.activeElement.hash === '#/incidents/w40' && Math.abs(document.activeElement.getBoundingClientRect().top - rowTop) < 2")

	b.Visit("incidents/ledger")
	b.Await("(e => (e && getSelection().selectAllChildren(e), e))(document.querySelector('.lead'))")
	w.crash(incident("payments/ledger", event.LivenessProbeFailed, 0), "ledger-new", 0)
	b.Sees("ledger-new")
	b.Await("getSelection().toString().trim() === 'ledger fails.'")

	b.Do(chromedp.EmulateViewport(375, 700))
	b.Visit("")
	b.Sees("crashes in the last hour")
	b.Choose("7d")
	b.Sees("in the last 7 days, with no full record before", "No full record before")
	b.Await("document.activeElement.textContent === '7d' && scrollY > 0 && " + focusIsInView)

	b.Visit("silences?exact=true&clusters=prod&namespaces=shop&workloads=Deployment/checkout")
	b.Choose("Sign in for write access")
	b.Retype("token", "writer")
	b.Await("document.querySelector('[name=workloads]')?.value === 'Deployment/checkout' && document.activeElement.name === 'comment' && " + focusIsInView)
	b.Do(chromedp.KeyEvent("half typed"))
	b.Choose("Sign out")
	b.Retype("token", "writer")
	b.Await("document.activeElement.value === 'half typed'")
	b.Screenshot("phone-silence-form")
}

const focusIsInView = "(r => r.top >= 0 && r.bottom <= innerHeight)(document.activeElement.getBoundingClientRect())"

func TestPageActsOnceAndShowsTheResult(t *testing.T) {
	w := busyWorld(t)
	r, b := w.start(api.Config{}), browsertest.Open(t)
	active := func() int { return get[client.List[client.Silence]](r, "silences").Total }
	b.Do(chromedp.EmulateViewport(1024, 800))
	b.Load(r.url + "/#/silences")
	b.Fill("causes", "OOM")
	b.Fill("duration", "75m")
	b.Fill("author", "ops")
	b.Retype("comment", "https://wiki.example.com/"+strings.Repeat("w", 120))
	b.Sees(`Causes: "OOM" is neither`, `did you mean "OOMKilled"`)
	b.Retype("causes", "OOMKilled")
	b.Sees("It matches 1 open incident", "in 1h 14m", "shop/checkout")
	b.Fill("workloads", "shop/chekout")
	b.Fill("comment", "second")
	b.DoubleClick("Add silence", "true")
	b.Sees(`No workload "chekout" is known`, "2 silences")
	b.Await(fitsTheScreen)
	b.Screenshot("silences-1024")
	b.DoubleClick("Expire", "document.querySelectorAll('tbody tr').length === 1")
	b.Await("!document.querySelector('[aria-disabled]')")
	b.Lacks("Silence added")
	equal(t, "silences left", active(), 1)
	r.do("POST silences", silenceBody)
	b.Sees("2 silences")
	b.Choose("Expire")
	b.Await("document.activeElement.matches('tr') && document.querySelectorAll('tbody tr').length === 1")

	for n := range 59 {
		opened := w.open(incident(fmt.Sprint("many/w", n), event.AbnormalExit, time.Hour))
		check(t, w.ledger.AddDeadLetter(t.Context(), ledger.Letter{At: ago(time.Hour), Sink: "chat", Reason: "no such channel", Attempts: 1, Event: opened}))
	}
	// settle does what an emitter would whose chat sink is mended, and whose pager is not.
	settle := func() (left int) {
		letters, err := w.ledger.DeadLetters(t.Context())
		check(t, err)
		for _, letter := range letters {
			result := client.ResendResult{Outcome: client.Delivered}
			if letter.Sink == "pager" {
				result = client.ResendResult{Outcome: client.Dead, Reason: "still 400"}
			}
			if letter.Resending {
				check(t, w.ledger.FinishResend(t.Context(), letter.ID, result))
			} else if letter.Reason != "still 400" {
				left++
			}
		}
		return left
	}
	b.Visit("dead-letters")
	b.Sees("1–50 of 60 dead letters")
	b.Choose("Resend all")
	eventually(t, "each was asked for", func() bool { return settle() == 0 })
	b.Sees("Delivered: 59.", "Refused again: 1.", "1 dead letter", "still 400")
	b.Screenshot("resent")
	b.Choose("Resend")
	b.Sees("Sending")
	eventually(t, "it is tried again", func() bool {
		settle()
		return get[client.List[client.DeadLetter]](r, "dead-letters").Items[0].Attempts == 3
	})
	b.Sees("Refused again: still 400", "3 attempts")
	b.Await("document.activeElement.closest('tr')")
}

func TestPageLeadsToTheRightIncidentsInPlainWords(t *testing.T) {
	w := newWorld(t)
	w.source(false)
	earlier, cart := incident("shop/cart", event.OOMKilled, 40*time.Minute), incident("shop/cart", event.OOMKilled, 10*time.Minute)
	earlier.ID = "earlier"
	w.open(earlier)
	w.crash(earlier, "cart-a", 40*time.Minute)
	w.resolve(earlier, 30*time.Minute)
	cart.Severity, cart.Pods, cart.RecoveringSince = event.Critical, event.Pods{Ready: 2, Total: 2}, ago(time.Minute)
	w.open(cart)
	w.crash(cart, "cart-a", 10*time.Minute)
	w.pod("shop/calm-a", time.Hour, 0, "")
	_, err := w.bus.JS.CreateConsumer(t.Context(), bus.EventsStream, jetstream.ConsumerConfig{Durable: "subscriber-" + strings.Repeat("billing", 12)})
	check(t, err)
	r, b := w.start(api.Config{}), browsertest.Open(t)
	lost := incident("/n1", event.NodeLost, time.Minute)
	lost.Workload = event.Ref{Kind: "Node", Name: get[client.List[client.Pod]](r, "pods").Items[0].Node}
	w.open(lost)

	b.Load(r.url)
	b.Press(".worst a")
	b.Sees("2 incidents", "recovering", "lasted 10m", "ended 30m ago")
	b.Screenshot("of-a-workload")
	b.Press("a.incident")
	b.Sees("It has been well since", "2 of 2 ready", "At its worst")
	b.Lacks("open, critical")
	b.Visit("pods")
	b.Choose("calm")
	b.Sees("Its node", "NodeLost")
	b.Visit("incidents?cause=CrashLoopBackOff")
	b.Sees(`Cause: "CrashLoopBackOff" is a pod's status`)
	b.Await("document.querySelector('[name=cause][aria-invalid]').list.querySelector('[value=OOMKilled]')")
	b.Visit("incidents/nothing")
	b.Sees("There is no such incident")

	b.Visit("pipeline")
	b.Sees("Subscribers", "subscriber-billing")
	b.Await(`document.querySelector('[data-key=Subscribers] [data-label=Waiting]').textContent === '6'`)
	for _, width := range []int64{1280, 375} {
		b.Do(chromedp.EmulateViewport(width, 800))
		b.Await(fitsTheScreen)
		b.Screenshot(fmt.Sprint("subscribers-", width))
	}
}

func TestPageAcknowledgesOnlyWhatItsUserMayChange(t *testing.T) {
	w := newWorld(t)
	w.source(false)
	w.databaseOutage()
	lost := incident("/n1", event.NodeLost, time.Minute)
	lost.Workload.Kind = "Node"
	w.open(lost)
	r, b := w.startWithTeams(), browsertest.Open(t)
	const offersNoChange = "![...document.querySelectorAll('main button, main .button')].some(e => /Acknowledge|Snooze|Take back|Silence/.test(e.textContent))"
	b.Load(r.url + "/#/incidents/n1")
	b.Retype("token", "shop-token")
	b.Sees("Timeline")
	b.Await("document.getElementById('caller').textContent === 'shop' && " + offersNoChange)

	b.Visit("incidents/cart")
	b.Choose("Snooze")
	b.Retype("duration", "soon")
	b.Sees(`For: "soon" is not a duration`)
	b.Fill("by", "ops")
	b.Fill("comment", "<b>deploying</b>")
	b.Screenshot("snooze")
	b.Fill("duration", "95m")
	b.Choose("Snooze")
	b.Sees("Snoozed by ops (as shop) until")
	b.Await("document.querySelector('.timeline').innerText.includes('<b>deploying</b>') && !document.querySelector('dialog, main b')")
	b.Await("document.activeElement.textContent === 'Snooze'")
	ack := getAs[client.IncidentDetail](r, asShop, "incidents/cart").Ack
	equal(t, "how long", ack.Until.Sub(ack.At).Round(time.Minute), 95*time.Minute)
	for _, width := range []int64{375, 1280} {
		b.Do(chromedp.EmulateViewport(width, 800))
		b.Await(fitsTheScreen)
		b.Screenshot(fmt.Sprint("snoozed-", width))
	}
	b.Choose("Take back")
	b.Await("!document.querySelector('.note') && document.activeElement.closest('.heading')")

	b.Visit("outages/cart")
	b.Sees("Members")
	b.Choose("Acknowledge")
	b.Retype("comment", "restoring the database")
	b.Sees("Acknowledged by ops (as shop).", "restoring the database")
	b.Await("[...document.querySelectorAll('a.incident')].every(row => row.innerText.includes('acknowledged by ops'))")
	b.Screenshot("outage-acknowledged")

	b.Choose("Sign out")
	b.Retype("token", "audit-token")
	b.Sees("audit · read only", "restoring the database")
	b.Await(offersNoChange)
}
