package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
)

const (
	cookieName      = "crashfeed_session"
	sessionLifetime = 12 * time.Hour
)

// Session tells the web page what its user may do.
type Session struct {
	Access   string `json:"access"`
	SignedIn bool   `json:"signedIn"`
}

// Session describes the caller.
func (g *Guard) Session(r *http.Request) Session {
	proven := g.proven(r)
	return Session{Access: max(proven, g.anonymous()).String(), SignedIn: proven != None}
}

// SignIn trades a token for a cookie. The cookie is an expiry signed with the token, so
// any replica can check it, it does not reveal the token, and it dies when the token changes.
func (g *Guard) SignIn(w http.ResponseWriter, r *http.Request, token string) (Session, error) {
	level := g.levelOfToken(token)
	if level == None {
		return Session{}, httperr.New(http.StatusUnauthorized, "the token is not valid")
	}
	expiry := strconv.FormatInt(time.Now().Add(sessionLifetime).Unix(), 10)
	setCookie(w, r, expiry+"."+sign(strings.TrimSpace(token), expiry), int(sessionLifetime.Seconds()))
	return Session{Access: level.String(), SignedIn: true}, nil
}

// SignOut removes the cookie.
func SignOut(w http.ResponseWriter, r *http.Request) { setCookie(w, r, "", -1) }

func setCookie(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}

func (g *Guard) levelOfCookie(r *http.Request) Level {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return None
	}
	expiry, signature, _ := strings.Cut(cookie.Value, ".")
	if seconds, err := strconv.ParseInt(expiry, 10, 64); err != nil || time.Now().Unix() >= seconds {
		return None
	}
	return g.highest(func(secret string) bool { return hmac.Equal([]byte(signature), []byte(sign(secret, expiry))) })
}

func sign(secret, expiry string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(cookieName + ":" + expiry))
	return hex.EncodeToString(mac.Sum(nil))
}
