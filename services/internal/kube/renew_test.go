package kube

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"
)

// echoLogin answers with the token and the certificate's name that a request came with.
func echoLogin(t *testing.T) (rewrite func(user string), whoami func() string) {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		if peers := r.TLS.PeerCertificates; len(peers) > 0 {
			_, _ = io.WriteString(w, peers[0].DNSNames[0])
		}
	}))
	server.TLS, server.EnableHTTP2 = &tls.Config{ClientAuth: tls.RequestClientCert}, true
	server.StartTLS()
	t.Cleanup(server.Close)
	useKubeconfig(t, "")
	var (
		clients *Clients
		written time.Time
	)
	rewrite = func(user string) {
		current := "other"
		if clients == nil {
			current, written = "mine", time.Now()
		}
		path := os.Getenv("KUBECONFIG")
		written = written.Add(time.Second)
		err := os.WriteFile(path, fmt.Appendf(nil, `
current-context: %s
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]
contexts: [{name: mine, context: {cluster: c, user: me}}, {name: other, context: {cluster: c, user: other}}]
users: [{name: other, user: {token: other}}, {name: me, user: %s}]`, current, server.URL, user), 0o600)
		if err != nil || os.Chtimes(path, written, written) != nil {
			t.Fatal("cannot write the kubeconfig", err)
		}
	}
	return rewrite, func() string {
		if clients == nil {
			target, err := Load("", "")
			if err == nil {
				clients, err = NewClients(target.Config)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		body, err := clients.Core.Get().DoRaw(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return string(body)
	}
}

func certificate(t *testing.T, name string) string {
	t.Helper()
	public, key, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("{client-certificate-data: %s, client-key-data: %s}", encode(public), encode(key))
}

func idToken(name string, life time.Duration) string {
	return "x." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(life).Unix())) + "." + name
}

func oidc(issuer, token string) string {
	return fmt.Sprintf("{auth-provider: {name: oidc, config: {idp-issuer-url: %q, client-id: c, id-token: %s, refresh-token: r}}}", issuer, token)
}

func TestCredentialsThatAreRenewedInTheFile(t *testing.T) {
	rewrite, whoami := echoLogin(t)
	first, second := idToken("first", time.Hour), idToken("second", time.Hour)
	for _, step := range []struct{ user, want string }{
		{"{token: old}", "old"},
		{"{token: new}", "new"},
		{"{token: half [written", "new"},
		{certificate(t, "old.test"), "old.test"},
		{certificate(t, "new.test"), "new.test"},
		{"{client-certificate-data: eA==, client-key-data: eA==}", "new.test"},
		{oidc("http://127.0.0.1:1", first), first},
		{oidc("http://127.0.0.1:1", second), second},
	} {
		rewrite(step.user)
		if got := whoami(); got != step.want {
			t.Errorf("it came as %q, want %q", got, step.want)
		}
	}
}

func TestAnOIDCTokenIsRefreshedAndSaved(t *testing.T) {
	fresh := idToken("fresh", time.Hour)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"token_endpoint":"http://%s/token","access_token":"a","id_token":%q}`, r.Host, fresh)
	}))
	defer issuer.Close()
	rewrite, whoami := echoLogin(t)
	rewrite(oidc(issuer.URL, idToken("expired", -time.Hour)))
	if first, second := whoami(), whoami(); first != fresh || second != fresh {
		t.Errorf("it came as %q and %q", first, second)
	}
	if saved, err := os.ReadFile(os.Getenv("KUBECONFIG")); err != nil || !strings.Contains(string(saved), fresh) {
		t.Errorf("the kubeconfig holds %s (%v)", saved, err)
	}
}
