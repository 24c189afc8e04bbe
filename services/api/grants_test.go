package api_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/api/internal/access"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// policyFile gives the world a policy that follows its file, and returns what rewrites that.
func (w *world) policyFile(content string) (rewrite func(string)) {
	path := filepath.Join(w.t.TempDir(), "policy.yaml")
	rewrite = func(content string) { check(w.t, os.WriteFile(path, []byte(content), 0o600)) }
	rewrite(content)
	var err error
	w.policy, err = policy.Open(path, slog.New(slog.DiscardHandler))
	check(w.t, err)
	var watching sync.WaitGroup
	watching.Go(func() { w.policy.Watch(w.t.Context()) })
	w.t.Cleanup(watching.Wait)
	return rewrite
}

func TestStreamFollowsTheGrant(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	rewrite := w.policyFile(`access: [{name: shop, token: shop-token, namespaces: [shop, web]}, {name: data, token: data-token, namespaces: [data]}]`)
	r := w.start(api.Config{WriteToken: "writer"})
	open := func(path string) event.Event { return w.open(incident(path, event.OOMKilled, 0)) }
	narrowed, removed := r.listen("", asShop), r.listen("", "Authorization: Bearer data-token")
	start := narrowed.lastID
	w.crash(incident("vault/db", event.OOMKilled, 0), "db-a", 0)
	open("vault/db")
	front := open("web/front")
	narrowed.expect(front)
	for _, stream := range []*eventSource{r.listen("since=1h", asShop), r.listen("start=open", asShop), r.listen("", asShop, "Last-Event-ID: "+start)} {
		stream.expect(front)
	}

	rewrite(`access: [{name: shop, token: shop-token, namespaces: [shop]}]`)
	eventually(t, "the grant is narrowed", func() bool { return r.do("GET incidents/front", "", asShop).status == http.StatusNotFound })
	open("web/back")
	open("data/queue")
	narrowed.expect(open("shop/cart"))
	removed.expectEnd()
}

func TestGrantsReloadAndNeverOpenTheAPI(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	token := filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(token, []byte("first\n"), 0o600))
	rewrite := w.policyFile(fmt.Sprintf(`access: [{name: shop, token: shop-token, namespaces: [shop]}, {name: data, token: '${file:%s}', namespaces: [data]}]`, token))
	w.open(incident("data/db", event.OOMKilled, 0))
	r := w.start(api.Config{})
	status := func(headers ...string) int { return r.do("GET incidents/db", "", headers...).status }
	shop, data := r.signIn("shop-token", ""), r.signIn("first", "")
	equal(t, "nobody, and each team's cookie", []int{status(), status(shop), status(data)}, []int{http.StatusUnauthorized, http.StatusNotFound, http.StatusOK})

	check(t, os.WriteFile(token, []byte("second\n"), 0o600))
	eventually(t, "the file is read again", func() bool { return status("Authorization: Bearer second") == http.StatusOK })
	equal(t, "the old token's cookie", status(data), http.StatusUnauthorized)

	rewrite(`{}`)
	eventually(t, "the session ends with its grant", func() bool { return status(shop) == http.StatusUnauthorized })
	equal(t, "nobody, with no grant left", status(), http.StatusUnauthorized)
}

func TestAuthProxyDoesNotGoWithGrants(t *testing.T) {
	t.Parallel()
	const grant = `access: [{name: shop, token: shop-token, namespaces: [shop]}]`
	for _, text := range []string{grant, `access: []`, `proxy: {from: 127.0.0.1}`} {
		p, err := policy.Parse("policy.yaml", []byte(text))
		check(t, err)
		for _, config := range []api.Config{{Auth: "proxy"}, {Auth: "proxy", WriteToken: "writer"}} {
			if err := config.Check(p); !strings.Contains(fmt.Sprint(err), "CRASHFEED_AUTH=proxy cannot") {
				t.Errorf("%s with %+v: got %v, want a refusal", text, config, err)
			}
		}
	}

	w := newWorld(t)
	rewrite := w.policyFile(`{}`)
	r := w.start(api.Config{Auth: "proxy"})
	equal(t, "nobody, before any grant", r.do("GET incidents", "").status, http.StatusOK)
	rewrite(grant)
	eventually(t, "a reload closes the api", func() bool { return r.do("GET incidents", "").status == http.StatusUnauthorized })
	rewrite(`{}`)
	eventually(t, "the grant is gone", func() bool {
		return r.do("GET incidents", "", "Authorization: Bearer shop-token").status == http.StatusUnauthorized
	})
	equal(t, "nobody, with no grant left", r.do("GET incidents", "").status, http.StatusUnauthorized)
}

func TestProxyHeadersCountOnlyFromTheProxy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const grants = `access: [{name: shop, groups: [devs], namespaces: [shop], write: true}, {name: data, groups: [dbas], clusters: [prod], namespaces: [data]}]`
	start := func(proxy string) *replica {
		p, err := policy.Parse("policy.yaml", []byte(proxy+"\n"+grants))
		check(t, err)
		w.policy = policy.Fixed(p)
		return w.start(api.Config{WriteToken: "writer"})
	}
	const user, groups = "X-Forwarded-User: user@example.com", "X-Forwarded-Groups: other, devs,dbas"
	sidecar, renamed := start(`proxy: {from: 127.0.0.1}`), start(`proxy: {from: 127.0.0.1, groupsHeader: X-Teams}`)
	for _, c := range []struct {
		what    string
		r       *replica
		headers []string
		want    int
	}{
		{"from the proxy", sidecar, []string{user, groups}, http.StatusOK},
		{"with the proxy's own token", sidecar, []string{user, groups, "Authorization: Bearer id-token"}, http.StatusOK},
		{"with no user", sidecar, []string{groups}, http.StatusUnauthorized},
		{"in no group with a grant", sidecar, []string{user, "X-Forwarded-Groups: devs2"}, http.StatusForbidden},
		{"under a name that is not listed", sidecar, []string{user, groups, "Host: rebound.test"}, http.StatusForbidden},
		{"in another header", renamed, []string{user, "X-Teams: devs"}, http.StatusOK},
		{"in the header that it replaces", renamed, []string{user, groups}, http.StatusForbidden},
		{"with no proxy set", start(""), []string{user, groups}, http.StatusUnauthorized},
		{"from another address", start(`proxy: {from: [192.0.2.0/24]}`), []string{user, groups, "X-Forwarded-For: 192.0.2.1"}, http.StatusUnauthorized},
	} {
		equal(t, c.what, c.r.do("GET incidents", "", c.headers...).status, c.want)
	}
	shop, data := scope.Area{Clusters: []string{"*"}, Namespaces: []string{"shop"}}, scope.Area{Clusters: []string{"prod"}, Namespaces: []string{"data"}}
	equal(t, "session", decode[access.Session](t, sidecar.do("GET session", "", user, groups), http.StatusOK),
		access.Session{Access: "write", As: "user@example.com", Name: "user@example.com", Sees: scope.Scope{shop, data}, Changes: scope.Scope{shop}})
	equal(t, "nobody's", get[access.Session](sidecar, "session"), access.Session{Access: "none"})
}

func TestAPIResolvesTheGrantsTokensAndNoOtherSecret(t *testing.T) {
	t.Setenv("TEST_SHOP_TOKEN", "shop-token")
	grant := func(name, token string) string {
		return fmt.Sprintf("\n  - {name: %s, token: %q, namespaces: [shop]}", name, token)
	}
	shop := grant("shop", "${TEST_SHOP_TOKEN}")
	for _, c := range []struct{ grants, write, want string }{
		{shop, "", "<nil>"},
		{grant("shop", "${TEST_UNSET_TOKEN}"), "", "the token of grant shop: variable TEST_UNSET_TOKEN is not set"},
		{grant("shop", "two\nlines"), "", "one line"},
		{shop + grant("data", "shop-token"), "", "grant shop and grant data have the same token"},
		{shop, "shop-token", "CRASHFEED_WRITE_TOKEN and grant shop have the same token"},
	} {
		p, err := policy.Parse("policy.yaml", []byte("sinks: [{name: hook, type: webhook, url: '${TEST_UNSET_URL}'}]\naccess:"+c.grants))
		check(t, err)
		if err := (&api.Config{WriteToken: c.write}).Check(p); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.grants, err, c.want)
		}
	}
}
