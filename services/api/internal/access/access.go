// Package access decides who may read and write, and turns away what a hostile web page makes a browser send.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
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

// Guard holds the rules. With no token anyone may write.
type Guard struct {
	ReadToken, WriteToken string
	// Proxied says that something in front lets in only those who may read.
	Proxied  bool
	SignOuts *SignOuts
	// Hosts lists the names under which the api is reached, besides localhost and IP addresses. "*." starts a wildcard.
	Hosts []string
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
			httperr.Write(w, httperr.New(http.StatusForbidden, "host %.80q is not listed in CRASHFEED_ALLOWED_HOSTS", r.Host))
		case crossOrigin.Check(r) != nil:
			httperr.Write(w, httperr.New(http.StatusForbidden, "a page on another site may not write"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// knowsHost defeats DNS rebinding, which needs a name that the attacker controls.
func (g *Guard) knowsHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	if len(g.Hosts) == 0 {
		// A rebound page has neither a token nor this host's cookie.
		return g.anonymous() == None
	}
	return slices.ContainsFunc(g.Hosts, func(allowed string) bool {
		allowed = strings.ToLower(strings.TrimSpace(allowed))
		return allowed == host || strings.HasPrefix(allowed, "*.") && strings.HasSuffix(host, allowed[1:])
	})
}

// Require identifies the caller, and returns the answer for one below that level.
func (g *Guard) Require(r *http.Request, need Level) (Caller, *client.Error) {
	proven := g.levelOfBearer(r)
	if max(proven, g.anonymous()) >= need {
		return g.caller(proven), nil
	}
	session, err := g.liveSession(r)
	proven = max(proven, session.level)
	switch {
	case proven >= need && (err == nil || need == Health):
		return g.caller(proven), nil
	case proven >= need:
		return Caller{}, httperr.New(http.StatusServiceUnavailable, "the session cannot be checked: %v", err)
	case proven == Read:
		return Caller{}, httperr.New(http.StatusForbidden, "this needs the write token")
	case r.Header.Get("Authorization") != "":
		return Caller{}, httperr.New(http.StatusUnauthorized, "the token is not valid")
	}
	return Caller{}, httperr.New(http.StatusUnauthorized, "this needs the %s token, sent as Authorization: Bearer TOKEN", need)
}

func (g *Guard) anonymous() Level {
	switch {
	case g.ReadToken == "" && g.WriteToken == "":
		return Write
	case g.ReadToken == "" && g.Proxied:
		return Read
	}
	return None
}

func (g *Guard) levelOfBearer(r *http.Request) Level {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return g.levelOfToken(token)
	}
	return None
}

func (g *Guard) levelOfToken(token string) Level {
	// Comparing digests hides the token's length too.
	given := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return g.highest(func(secret string) bool {
		want := sha256.Sum256([]byte(secret))
		return subtle.ConstantTimeCompare(given[:], want[:]) == 1
	})
}

func (g *Guard) highest(knows func(secret string) bool) Level {
	switch {
	case g.WriteToken != "" && knows(g.WriteToken):
		return Write
	case g.ReadToken != "" && knows(g.ReadToken):
		return Read
	}
	return None
}
