package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// throughProxy gives the site an account whose rights can be revoked, behind a proxy that can be cut.
func (s *site) throughProxy(account string) (*harness.Proxy, harness.Login) {
	proxy := harness.StartProxy(s.t, s.kube.Addr)
	login := s.ns.Account(account, nil, slices.Concat(namespaceRights, harness.WatcherClusterRights))
	login.Addr = proxy.Addr
	s.Env = append(s.Env, s.kubeconfig(login))
	return proxy, login
}

func TestCrashesAreReportedWhileRightsAreMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	proxy, _ := s.throughProxy("revocable")
	watcher := s.startSeparate()[0]
	db, web := s.ns.Deploy(harness.Spec{Name: "db", Stateful: true}), s.ns.Deploy(harness.Spec{Name: "web"})
	for _, w := range []*harness.Workload{db, web} {
		w.Pods[0].Crash(harness.OOM)
		s.await(w.Name, event.TypeOpened, 1)
	}
	crashNew := func(name string, stateful bool, kind string) {
		t.Helper()
		s.ns.Deploy(harness.Spec{Name: name, Stateful: stateful}).Pods[0].Crash(harness.OOM)
		if got := s.await(name, event.TypeOpened, 1).Incident.Workload.Kind; got != kind {
			t.Errorf("%s is reported as a %s", name, got)
		}
	}

	restore := s.ns.Revoke("revocable", "statefulsets", "replicasets", "deployments", "nodes", "events")
	proxy.Cut()
	proxy.Mend()
	watcher.AwaitOutput("going on without statefulsets")
	crashNew("queue", true, "StatefulSet")
	watcher.Stop()
	harness.StartReady(watcher)
	crashNew("cache", true, "StatefulSet")
	crashNew("cart", false, "Deployment")

	restore()
	watcher.AwaitOutput("now watching statefulsets")
	watcher.AwaitOutput("now watching deployments")
	db.Pods[0].Restart()
	s.await("db", event.TypeResolved, 1)
	s.wantStory("db", "crash OOMKilled", "opened OOMKilled", "resolved recovered")
	for _, name := range []string{"web", "queue", "cache", "cart"} {
		s.wantStory(name, "crash OOMKilled", "opened OOMKilled")
	}
}

func TestAnEndpointThatAcceptsAndClosesRaisesMonitorBlind(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*site) *harness.Program{
		"separate": func(s *site) *harness.Program {
			s.StartServers()
			programs := s.pipeline()
			harness.StartReady(programs[1])
			programs[0].Start()
			programs[2].Start()
			return programs[0]
		},
		"run": func(s *site) *harness.Program {
			run := s.allInOne()
			run.Start()
			return run
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "blindAfter: 10s")
			proxy, _ := s.throughProxy("cut-off")
			proxy.Cut()
			watcher := start(s)
			blind := s.await(s.ns.Name, event.TypeOpened, 1).Incident
			const reason = "closes them with no answer"
			watcher.AwaitOutput(reason)
			if _, err := watcher.Get("/readyz"); blind.Cause != event.MonitorBlind || err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("the incident is %s, and /readyz says %v", blind.Cause, err)
			}
			proxy.Mend()
			s.await(s.ns.Name, event.TypeResolved, 1)
			s.flush()
		})
	}
}

// userKubeconfig is one whose user is given in YAML.
func userKubeconfig(server, namespace, user string) string {
	return fmt.Sprintf(`
current-context: c
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]
contexts: [{name: c, context: {cluster: c, user: u, namespace: %s}}]
users: [{name: u, user: %s}]`, server, namespace, user)
}

func TestATokenIsRenewedInTheKubeconfig(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	proxy, first := s.throughProxy("first")
	_, second := s.throughProxy("second")
	// A service account's token is a JWT with an expiry, as an id token is.
	config := func(login harness.Login) string {
		return userKubeconfig("https://"+proxy.Addr, s.ns.Name,
			"{auth-provider: {name: oidc, config: {idp-issuer-url: 'https://"+proxy.Addr+"', client-id: c, id-token: "+login.Token+"}}}")
	}
	path := harness.WriteFile(t, "kubeconfig", config(first))
	s.Env = append(s.Env, "KUBECONFIG="+path)
	watcher := s.startSeparate()[0]
	s.ns.Revoke("first", "pods", "events")
	proxy.Cut()
	proxy.Mend()
	watcher.Await("to be unready", func() error {
		_, err := watcher.Get("/readyz")
		return harness.Want(strings.Contains(fmt.Sprint(err), "missing RBAC right"), true)
	})
	harness.Must(t, os.WriteFile(path, []byte(config(second)), 0o600))
	watcher.AwaitOK("/readyz")
	s.ns.Deploy(harness.Spec{Name: "web"}).Pods[0].Crash(harness.OOM)
	opened := s.await("web", event.TypeOpened, 1)
	harness.Await(t, "the emitter's Event", func() error {
		for _, e := range s.ns.Events() {
			if e.Annotations[harness.IncidentAnnotation] == opened.Incident.ID {
				return nil
			}
		}
		return os.ErrNotExist
	})
}

// carelessProxy speaks JSON, drops the BOOKMARK lines of watches and gives a Date that is 8 hours ahead.
func carelessProxy(t *testing.T, kube *harness.Kube) string {
	t.Helper()
	transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: kube.Config.TLSClientConfig})
	harness.Must(t, err)
	server := httptest.NewTLSServer(&httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: kube.Addr})
			r.Out.Header.Set("Accept", "application/json")
			r.Out.Header.Del("Accept-Encoding")
		},
		ModifyResponse: func(response *http.Response) error {
			response.Header.Set("Date", time.Now().Add(8*time.Hour).UTC().Format(http.TimeFormat))
			if response.StatusCode == http.StatusOK && response.Request.URL.Query().Has("watch") {
				response.Body = withoutBookmarks(response.Body)
			}
			return nil
		},
	})
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

func withoutBookmarks(body io.ReadCloser) io.ReadCloser {
	kept, out := io.Pipe()
	go func() {
		defer func() { _, _ = body.Close(), out.Close() }()
		for lines := bufio.NewReader(body); ; {
			line, err := lines.ReadBytes('\n')
			if err == nil && !bytes.HasPrefix(line, []byte(`{"type":"BOOKMARK"`)) {
				_, err = out.Write(line)
			}
			if err != nil {
				return
			}
		}
	}()
	return kept
}

func TestBehindAProxyThatDropsBookmarksAndMisdates(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	login := s.ns.Account("proxied", namespaceRights, harness.WatcherClusterRights)
	config := userKubeconfig(carelessProxy(t, s.kube), s.ns.Name, "{token: "+login.Token+"}")
	s.Env = append(s.Env, "KUBECONFIG="+harness.WriteFile(t, "kubeconfig", config))
	pod := s.ns.Deploy(harness.Spec{Name: "web"}).Pods[0]
	s.StartServers()
	programs := s.pipeline()
	programs[0].Start()
	harness.StartReady(programs[1:]...)
	events, last := 0, time.Time{}
	programs[0].Await("to lead, while Events keep coming", func() error {
		if time.Since(last) > 2*time.Second {
			events, last = events+1, time.Now()
			pod.Event("Normal", "Noted", fmt.Sprint("number ", events))
		}
		leads, _ := programs[0].Metric(harness.Leading)
		return harness.Want(leads, 1)
	})
	programs[0].AwaitOK("/readyz")
	pod.Crash(harness.OOM)
	if at := s.await("web", event.TypeOpened, 1).Incident.OpenedAt; time.Until(at) > time.Hour {
		t.Errorf("the incident is dated %s", at)
	}
	// A recovery needs proof of life.
	pod.Restart()
	s.await("web", event.TypeResolved, 1)
}
