//go:build e2e

package api_test

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/internal/browsertest"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestPageNamesTheTeamAndOffersOnlyWhatItMayChange(t *testing.T) {
	w := newWorld(t)
	w.source(false)
	node := incident("/n1", event.NodeLost, time.Hour)
	node.Workload.Kind = event.KindNode
	for _, i := range []*event.Incident{node, incident("shop/cart", event.OOMKilled, time.Hour), incident("vault/db", event.OOMKilled, time.Hour)} {
		w.open(i)
	}
	r, b := w.startWithTeams(), browsertest.Open(t)
	const offersSilence = `[...document.querySelectorAll('a.button')].some((a) => a.textContent === 'Silence')`
	b.Load(r.url + "/#/incidents")
	b.Retype("token", "shop-token")
	b.Sees("cart fails.")
	b.Await(`document.getElementById('caller').textContent === 'shop' && !document.body.innerText.includes('vault')`)
	b.Load(r.url + "/#/incidents/cart")
	b.Await(offersSilence)
	b.Load(r.url + "/#/incidents/n1")
	b.Sees("n1 fails.")
	b.Await("!" + offersSilence)
}
