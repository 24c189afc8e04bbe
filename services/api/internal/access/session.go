package access

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
)

const (
	cookiePrefix    = "crashfeed_session"
	sessionLifetime = 12 * time.Hour
	// maxCookies bounds the work of one request, since each cookie is tried against each token.
	maxCookies = 64

	keyHeader = "Crashfeed-Session-Key"
	// KeyParameter carries a session's key for an EventSource, which cannot send the header.
	KeyParameter = "sessionKey"
)

// Session tells the web page who its user is, and what they may do.
type Session struct {
	Access   string      `json:"access"`
	SignedIn bool        `json:"signedIn"`
	As       string      `json:"as,omitempty"`
	Name     string      `json:"name,omitempty"`
	Sees     scope.Scope `json:"sees,omitempty"`
	Changes  scope.Scope `json:"changes,omitempty"`
}

// ticket is what a cookie with a good signature says. The zero value allows nothing.
type ticket struct {
	cookie string
	id     string
	expiry time.Time
	caller Caller
}

// Session describes the caller.
func (g *Guard) Session(r *http.Request) Session {
	rules := g.current()
	holder, _ := g.tokenHolder(r, rules) // While NATS is away the page must still load, to say so.
	if holder.level() != None {
		return sessionOf(holder, true)
	}
	return sessionOf(g.withoutToken(r, rules), false)
}

func sessionOf(c Caller, signedIn bool) Session {
	return Session{Access: c.level().String(), SignedIn: signedIn, As: c.name, Name: c.OwnName(), Sees: c.sees, Changes: c.changes}
}

// SignIn trades a token for a cookie. The cookie is an id and an expiry signed with the token, so
// any replica can check it, it does not reveal the token, and it dies when the token changes or its grant goes.
//
// A browser sends a cookie to every port of its host, where another user's server may listen.
// So the page gives a key too. The signature covers it, and the cookie does not hold it.
func (g *Guard) SignIn(w http.ResponseWriter, r *http.Request, token, key string) (Session, error) {
	caller := g.current().byToken(token)
	if caller.level() == None {
		return Session{}, httperr.New(http.StatusUnauthorized, "the token is not valid")
	}
	// The new cookie takes the place of the old one, whose session could then never be signed out.
	for _, old := range g.tickets(r) {
		_ = g.SignOuts.add(r.Context(), old) // Signing in must work while NATS is away.
	}
	claim := strconv.FormatInt(time.Now().Add(sessionLifetime).UnixMicro(), 10) + "." + rand.Text()
	setCookie(w, r, cookieName(r), claim+"."+sign(strings.TrimSpace(token), claim, key), int(sessionLifetime.Seconds()))
	return sessionOf(caller, true), nil
}

// SignOut ends the caller's sessions on every replica, and removes their cookies.
func (g *Guard) SignOut(w http.ResponseWriter, r *http.Request) error {
	tickets := g.tickets(r)
	for _, t := range tickets {
		if err := g.SignOuts.add(r.Context(), t); err != nil {
			return httperr.New(http.StatusServiceUnavailable, "you are still signed in, because the sign-out could not be recorded: %v", err)
		}
	}
	for _, t := range tickets {
		setCookie(w, r, t.cookie, "", -1)
	}
	return nil
}

// cookieName has the port in it, so that two instances on one host do not replace each other's cookie.
func cookieName(r *http.Request) string {
	_, port, _ := net.SplitHostPort(r.Host) // Without a port there is no suffix.
	return strings.TrimSuffix(cookiePrefix+"_"+port, "_")
}

func setCookie(w http.ResponseWriter, r *http.Request, name, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}

// liveSession returns the request's highest session that is not known to be signed out, with an error if NATS could not say.
func (g *Guard) liveSession(r *http.Request) (best ticket, unsure error) {
	for _, t := range g.tickets(r) {
		if t.caller.level() <= best.caller.level() {
			continue
		}
		if ended, err := g.SignOuts.has(r.Context(), t); !ended {
			best, unsure = t, err
		}
	}
	return best, unsure
}

// tickets reads the cookies of every port, since replicas may listen on different ones.
func (g *Guard) tickets(r *http.Request) []ticket {
	key := cmp.Or(r.Header.Get(keyHeader), r.URL.Query().Get(KeyParameter))
	var valid []ticket
	tried := 0
	for _, cookie := range r.Cookies() {
		fields := strings.Split(cookie.Value, ".")
		if !strings.HasPrefix(cookie.Name, cookiePrefix) || len(fields) != 3 {
			continue
		}
		if tried++; tried > maxCookies {
			break
		}
		expiry, id, signature := fields[0], fields[1], fields[2]
		micros, err := strconv.ParseInt(expiry, 10, 64)
		caller := g.current().holder(func(one *grant) bool {
			return hmac.Equal([]byte(signature), []byte(sign(one.token, expiry+"."+id, key)))
		})
		if t := (ticket{cookie.Name, id, time.UnixMicro(micros), caller}); err == nil && caller.level() != None && time.Now().Before(t.expiry) {
			valid = append(valid, t)
		}
	}
	return valid
}

func sign(secret, claim, key string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(cookiePrefix + ":" + claim + "." + key))
	return hex.EncodeToString(mac.Sum(nil))
}
