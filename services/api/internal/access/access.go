// Package access decides who may read and write what, and turns away what a hostile web page makes a browser send.
package access

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Level is what a caller may do. Each includes those before it.
type Level int

// The levels.
const (
	None Level = iota
	// Health is for the pipeline's status, which matters most while NATS is away. It takes a cookie on its
	// signature alone when NATS cannot say whether the session was signed out.
	Health
	Read
	Write
)

func (l Level) String() string { return [...]string{"none", "read", "read", "write"}[l] }

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Guard holds the rules. With no token, and no policy that has ever had grants, anyone may write.
type Guard struct {
	ReadToken, WriteToken string
	// Proxied says that something in front lets in only those who may read.
	Proxied  bool
	SignOuts *SignOuts
	// Hosts lists the names under which the api is reached, besides localhost and IP addresses. "*." starts a wildcard.
	Hosts []string

	rules atomic.Pointer[rules]
}

// Protect sets the security headers, and refuses unknown hosts and cross-site writes.
func (g *Guard) Protect(next http.Handler) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch {
		case !g.knowsHost(r.Host):
			httperr.Write(w, unlistedHost(r))
		case crossOrigin.Check(r) != nil:
			httperr.Write(w, httperr.New(http.StatusForbidden, "a page on another site may not write"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// knowsHost defeats DNS rebinding, which needs a name that the attacker controls.
func (g *Guard) knowsHost(host string) bool {
	// A rebound page has neither a token nor this host's cookie.
	return g.listsHost(host) || len(g.Hosts) == 0 && g.anonymous(g.current()).level() == None
}

func (g *Guard) listsHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	return slices.ContainsFunc(g.Hosts, func(allowed string) bool {
		allowed = strings.ToLower(strings.TrimSpace(allowed))
		return allowed == host || strings.HasPrefix(allowed, "*.") && strings.HasSuffix(host, allowed[1:])
	})
}

func unlistedHost(r *http.Request) *client.Error {
	return httperr.New(http.StatusForbidden, "host %.80q is not listed in CRASHFEED_ALLOWED_HOSTS", r.Host)
}

// Require identifies the caller, and returns the answer for one below that level. A route that needs nothing gets nobody.
func (g *Guard) Require(r *http.Request, need Level) (Caller, *client.Error) {
	if need == None {
		return Caller{}, nil
	}
	rules := g.current()
	caller, unsure := g.tokenHolder(r, rules)
	if caller.level() == None || unsure != nil {
		// Where the proxy's word or no credential is enough, it does not matter whether a session was signed out.
		if other := g.withoutToken(r, rules); other.level() >= need || caller.level() == None {
			caller, unsure = other, nil
		}
	}
	switch {
	case caller.level() >= need && (unsure == nil || need == Health):
		return caller, nil
	case caller.level() >= need:
		return Caller{}, httperr.New(http.StatusServiceUnavailable, "the session cannot be checked: %v", unsure)
	}
	return Caller{}, g.refuse(r, rules, caller, need)
}

func (g *Guard) refuse(r *http.Request, rules *rules, caller Caller, need Level) *client.Error {
	switch anonymous := caller.name == "" || caller.name == policy.AnonymousName; {
	case caller.name == policy.ReadTokenName:
		return httperr.New(http.StatusForbidden, "this needs the write token")
	case !anonymous && caller.level() == Read:
		return httperr.New(http.StatusForbidden, "%s may only read: this needs a grant with write: true", caller.name)
	case !anonymous:
		return httperr.New(http.StatusForbidden, "%s is in no group that has a grant", caller.name)
	case rules.proxyUser(r).name != "" && !g.listsHost(r.Host):
		return unlistedHost(r)
	case r.Header.Get("Authorization") != "":
		return httperr.New(http.StatusUnauthorized, "the token is not valid")
	case rules.closed:
		return httperr.New(http.StatusUnauthorized, "this needs a token, sent as Authorization: Bearer TOKEN")
	}
	return httperr.New(http.StatusUnauthorized, "this needs the %s token, sent as Authorization: Bearer TOKEN", need)
}

// tokenHolder returns whose token or session the request has, with an error if NATS could not say whether that was signed out.
func (g *Guard) tokenHolder(r *http.Request, rules *rules) (Caller, error) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		if caller := rules.byToken(token); caller.level() != None {
			return caller, nil
		}
	}
	session, unsure := g.liveSession(r)
	return session.caller, unsure
}

// withoutToken returns the proxy's user, or else whatever a caller with no credential gets.
func (g *Guard) withoutToken(r *http.Request, rules *rules) Caller {
	// A rebound page can write these headers too, and its browser may be on the proxy's address.
	if user := rules.proxyUser(r); user.name != "" && g.listsHost(r.Host) {
		return user
	}
	return g.anonymous(rules)
}

func (g *Guard) anonymous(rules *rules) Caller {
	if rules.closed || g.ReadToken != "" || g.WriteToken != "" && !g.Proxied {
		return Caller{}
	}
	return callerOf(policy.AnonymousName, scope.Everything(), g.WriteToken == "")
}
