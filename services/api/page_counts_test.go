//go:build e2e

package api_test

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/internal/browsertest"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
)

func TestPageCountsCrashesAsKubectlDoes(t *testing.T) {
	w := newWorld(t)
	w.source(false)
	cart, job := incident("shop/cart", event.OOMKilled, 20*time.Minute), incident("shop/import", event.AbnormalExit, 0)
	cart.CrashCount, cart.MissedRestarts = 2, 10
	w.crash(cart, "cart-a", 20*time.Minute)
	w.open(cart)
	w.lateCrash(cart, "cart-a", 5*time.Minute, 10)
	w.lateCrash(job, "import-a", 20*time.Hour, 0)
	r, b := w.start(api.Config{}), browsertest.Open(t)
	b.Load(r.url)
	b.Sees("12 crashes in the last hour (10 unseen)", "12 (10 unseen)", "Unseen")
	b.Await("document.querySelector('.plot .unseen')?.offsetHeight > 0")
	b.Screenshot("unseen-crashes")
	b.Load(r.url + "/#/incidents/" + cart.ID)
	b.Sees("Timeline", "12 (10 unseen)")
}
