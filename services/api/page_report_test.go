//go:build e2e

package api_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/crashfeed/crashfeed/internal/browsertest"
	"github.com/crashfeed/crashfeed/services/api"
)

func TestPageReports(t *testing.T) {
	w := newWorld(t)
	w.source(false)
	w.oneBugThrice()
	r, b := w.start(api.Config{}), browsertest.Open(t)
	awaitReport(r)
	b.Load(r.url + "/#/report?by=team")
	b.Sees("By team", "=billing", "median of 2", "Earlier incidents may be missing", "Noisiest workloads", "0123456789ab")
	for _, width := range []int64{1280, 375} {
		b.Do(chromedp.EmulateViewport(width, 800))
		for _, theme := range []string{"light", "dark"} {
			b.Await(fmt.Sprintf("(document.documentElement.dataset.theme = %q)", theme))
			b.Await(fitsTheScreen)
			b.Screenshot(fmt.Sprint("report-", width, "-", theme))
		}
	}

	b.Await("(URL.createObjectURL = (blob) => (blob.text().then((text) => { window.saved = text; }), '#/report?by=team'), HTMLAnchorElement.prototype.click = () => {})")
	b.Press(`[aria-label="Download as CSV"]`)
	b.Await(`window.saved?.includes("\n'=billing,1,")`)

	b.Press(`td a[href*="ledger"]`)
	b.Sees("By reason", "No reason", "No bug came back")
	b.Visit("report?team=shop")
	b.Sees("By namespace", "median of 1")
	b.Visit("report?team=nobody")
	b.Sees("No incidents match")
	b.Visit("incidents/web")
	b.Sees("The same bug was seen 2 times before", "in shop/cart. That incident recovered after 10m.")
}
