package kube

import (
	"fmt"
	"net/http"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // It registers the auth provider of that name.
	"k8s.io/client-go/rest"
)

// login is a context's credentials, as the kubeconfig held them at one time.
type login struct {
	config   *rest.Config
	provider rest.AuthProvider
}

var logins atomic.Int64

func newLogin(config *rest.Config) (*login, error) {
	l := &login{config: rest.CopyConfig(config)}
	// With their contents at hand, a change to the files that the kubeconfig names shows as well.
	if err := rest.LoadTLSFiles(l.config); err != nil || config.AuthProvider == nil {
		return l, err
	}
	// client-go keeps the first tokens that it saw for an address, so each login goes under a new one.
	address := fmt.Sprintf("%s#%d", config.Host, logins.Add(1))
	var err error
	l.provider, err = rest.GetAuthProvider(address, config.AuthProvider, optionalPersister{config.AuthConfigPersister})
	return l, err
}

// optionalPersister lets a refreshed token be used although the kubeconfig is read-only, as a mounted one is.
type optionalPersister struct {
	next rest.AuthProviderConfigPersister
}

func (p optionalPersister) Persist(settings map[string]string) error {
	if p.next != nil {
		_ = p.next.Persist(settings)
	}
	return nil
}

func (l *login) sameAs(other *login) bool {
	a, b := l.config, other.config
	return a.BearerToken == b.BearerToken && a.BearerTokenFile == b.BearerTokenFile && a.Username == b.Username && a.Password == b.Password &&
		reflect.DeepEqual(a.TLSClientConfig, b.TLSClientConfig) && reflect.DeepEqual(a.AuthProvider, b.AuthProvider) &&
		reflect.DeepEqual(a.ExecProvider, b.ExecProvider)
}

// authorize adds the auth provider's token, which client-go is not left to do.
func (l *login) authorize(next http.RoundTripper) http.RoundTripper {
	if l.provider == nil {
		return next
	}
	return l.provider.WrapTransport(next)
}

// renewal follows the credentials of one context in its kubeconfig files.
type renewal struct {
	paths []string
	load  func() (*rest.Config, error)
	first *login

	mu     sync.Mutex
	stamp  string
	newest *login
}

// followRenewals makes every client of the config use the credentials that the files hold at the time of a request.
func followRenewals(config *rest.Config, paths []string, load func() (*rest.Config, error)) error {
	first, err := newLogin(config)
	if err != nil {
		return err
	}
	r := &renewal{paths: paths, load: load, first: first, newest: first}
	config.AuthProvider = nil
	config.Wrap(func(base http.RoundTripper) http.RoundTripper {
		return &renewingTransport{renewal: r, base: base, login: first, next: first.authorize(base)}
	})
	return nil
}

// current keeps the last login while the files are broken or half written, or name another server.
func (r *renewal) current() *login {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.newest.config
	stamp := stampOf(r.paths...) + stampOf(c.CertFile, c.KeyFile, c.CAFile, c.BearerTokenFile)
	if stamp == r.stamp {
		return r.newest
	}
	r.stamp = stamp
	if config, err := r.load(); err == nil && config.Host == c.Host {
		if next, err := newLogin(config); err == nil && !next.sameAs(r.newest) {
			r.newest = next
		}
	}
	return r.newest
}

func stampOf(paths ...string) string {
	var stamp strings.Builder
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&stamp, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}

// renewingTransport lies below client-go's own wrappers, which know only the first login. A later one gets
// a whole transport of its own, since a certificate belongs to a connection.
type renewingTransport struct {
	renewal *renewal
	base    http.RoundTripper

	mu    sync.Mutex
	login *login
	next  http.RoundTripper
}

func (t *renewingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	next, renewed := t.pick()
	if renewed {
		request = utilnet.CloneRequest(request)
		request.Header.Del("Authorization")
	}
	return next.RoundTrip(request)
}

// pick passes over a login that cannot be used, such as a new certificate whose key is not written yet.
func (t *renewingTransport) pick() (next http.RoundTripper, renewed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.renewal.current(); l != t.login {
		config := rest.CopyConfig(l.config)
		config.AuthProvider = nil
		// The same dialer lets a client that drops its connections drop these too.
		config.Dial, _ = utilnet.DialerFor(t.base)
		if transport, err := rest.TransportFor(config); err == nil {
			utilnet.CloseIdleConnectionsFor(t.next)
			t.login, t.next = l, l.authorize(transport)
		}
	}
	return t.next, t.login != t.renewal.first
}

// WrappedRoundTripper lets client-go reach the transport below.
func (t *renewingTransport) WrappedRoundTripper() http.RoundTripper { return t.base }
