package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
)

var bothTokens = api.Config{ReadToken: "reader", WriteToken: "writer"}

// signIn returns the session's Cookie header.
func (r *replica) signIn(token, key string) string {
	r.t.Helper()
	cookie, err := http.ParseSetCookie(r.do("POST session", fmt.Sprintf(`{"token": %q, "key": %q}`, token, key)).header.Get("Set-Cookie"))
	check(r.t, err)
	return "Cookie: " + cookie.Name + "=" + cookie.Value
}

func TestSessionCookie(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.start(bothTokens)
	equal(t, "a wrong token", r.do("POST session", `{"token": "guess"}`).status, http.StatusUnauthorized)
	cookie, err := http.ParseSetCookie(r.do("POST session", `{"token": "reader"}`, "X-Forwarded-Proto: https").header.Get("Set-Cookie"))
	check(t, err)
	if !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(cookie.Value, "reader") {
		t.Errorf("cookie %v", cookie)
	}
	header := "Cookie: " + cookie.Name + "="
	equal(t, "on another replica", w.start(bothTokens).do("GET silences", "", header+cookie.Value).status, http.StatusOK)
	equal(t, "a write", r.do("POST silences", silenceBody, header+cookie.Value).status, http.StatusForbidden)
	equal(t, "a later expiry", r.do("GET silences", "", header+"9"+cookie.Value).status, http.StatusUnauthorized)
	equal(t, "after a rotation", w.start(api.Config{ReadToken: "rotated"}).do("GET silences", "", header+cookie.Value).status, http.StatusUnauthorized)
}

func TestCookieOfASessionWithAKeyIsUselessAlone(t *testing.T) {
	t.Parallel()
	r := newWorld(t).start(bothTokens)
	cookie := r.signIn("writer", "k1")
	r.do("DELETE session", "", cookie)
	equal(t, "with no key, a wrong one and its own", []int{
		r.do("GET silences", "", cookie).status,
		r.do("GET silences", "", cookie, "Crashfeed-Session-Key: k2").status,
		r.do("GET silences", "", cookie, "Crashfeed-Session-Key: k1").status,
	}, []int{http.StatusUnauthorized, http.StatusUnauthorized, http.StatusOK})
	r.listen("sessionKey=k1", cookie)
}

func TestSignOutHoldsOnEveryReplicaAndEndsItsStreams(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first, second := w.start(bothTokens), w.start(bothTokens)
	cookie, colleague := first.signIn("writer", ""), first.signIn("writer", "")
	equal(t, "before", second.do("POST silences", silenceBody, cookie).status, http.StatusCreated)
	busy, idle := second.listen("", cookie), second.listen("namespace=quiet", cookie)
	equal(t, "sign-out", first.do("DELETE session", "", cookie).status, http.StatusNoContent)
	w.open(incident("shop/cart", event.OOMKilled, 0))
	busy.expectEnd()
	idle.expectEnd()

	w.nats.Stop()
	eventually(t, "the loss is noticed", func() bool { return w.bus.Connected() != nil })
	equal(t, "pods while NATS is away", second.do("GET pods", "", cookie).status, http.StatusServiceUnavailable)
	equal(t, "health while NATS is away", decode[client.Status](t, second.do("GET status", "", colleague), http.StatusOK).Health, client.Blind)
	equal(t, "sign-out while NATS is away", second.do("DELETE session", "", colleague).status, http.StatusServiceUnavailable)
	w.nats.Restart()
	eventually(t, "NATS is back", func() bool { return first.do("GET silences", "", colleague).status == http.StatusOK })
	for _, r := range []*replica{first, second, w.start(bothTokens)} {
		equal(t, "a write, a read, and another's write", []int{
			r.do("POST silences", silenceBody, cookie).status, r.do("GET status", "", cookie).status, r.do("POST silences", silenceBody, colleague).status,
		}, []int{http.StatusUnauthorized, http.StatusUnauthorized, http.StatusCreated})
	}
}

func TestSignOutEndsEverySessionOnceItsBucketIsFull(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.start(bothTokens)
	for n := range 10_000 {
		_, err := w.bus.JS.PublishAsync(fmt.Sprintf("$KV.SIGN_OUTS.session.%026d", n), nil)
		check(t, err)
		if n%1000 == 999 {
			<-w.bus.JS.PublishAsyncComplete()
		}
	}
	cookie, colleague := r.signIn("writer", ""), r.signIn("reader", "")
	equal(t, "sign-out", r.do("DELETE session", "", cookie).status, http.StatusNoContent)
	equal(t, "that session, another, and a new one", []int{
		r.do("GET silences", "", cookie).status, r.do("GET silences", "", colleague).status, r.do("GET silences", "", r.signIn("reader", "")).status,
	}, []int{http.StatusUnauthorized, http.StatusUnauthorized, http.StatusOK})
}

func TestSignOutOutlastsTheLossOfItsBucket(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.start(bothTokens)
	cookie := r.signIn("writer", "")
	r.do("DELETE session", "", cookie)
	check(t, w.bus.JS.DeleteKeyValue(t.Context(), "SIGN_OUTS"))
	equal(t, "the cookie twice, and a new one", []int{
		r.do("GET silences", "", cookie).status, r.do("GET silences", "", cookie).status, r.do("GET silences", "", r.signIn("reader", "")).status,
	}, []int{http.StatusServiceUnavailable, http.StatusUnauthorized, http.StatusOK})
}
