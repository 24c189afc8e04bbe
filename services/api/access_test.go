package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const silenceBody = `{"match": {"namespaces": ["shop"]}, "author": "ops", "duration": "1h"}`

func TestConfigRefusesToLeaveTheAPIOpen(t *testing.T) {
	t.Parallel()
	empty := filepath.Join(t.TempDir(), "empty")
	check(t, os.WriteFile(empty, []byte("\n"), 0o600))
	for _, c := range []struct {
		config api.Config
		names  string
	}{
		{api.Config{Demo: true}, ""},
		{api.Config{Demo: true, Listen: "localhost:1"}, ""},
		{api.Config{Demo: true, Listen: "[::1]:1"}, ""},
		{api.Config{Listen: ":1", Auth: "proxy"}, ""},
		{api.Config{Listen: ":1", ReadToken: "r", WriteToken: "w"}, ""},
		{api.Config{Listen: "0.0.0.0:1", WriteToken: "w"}, ""},
		{api.Config{}, "CRASHFEED_WRITE_TOKEN"},
		{api.Config{Listen: ":1"}, "CRASHFEED_READ_TOKEN"},
		{api.Config{Demo: true, Listen: ":1"}, "CRASHFEED_AUTH=proxy"},
		{api.Config{Listen: "8080"}, "CRASHFEED_LISTEN"},
		{api.Config{Auth: "none"}, "CRASHFEED_AUTH"},
		{api.Config{ReadToken: "t", WriteToken: "t"}, "the same"},
		{api.Config{ReadToken: " "}, "CRASHFEED_READ_TOKEN"},
		{api.Config{ReadTokenFile: empty}, "CRASHFEED_READ_TOKEN_FILE"},
		{api.Config{WriteTokenFile: empty + ".missing"}, "CRASHFEED_WRITE_TOKEN_FILE"},
		{api.Config{WriteToken: "w", WriteTokenFile: empty}, "both set"},
		{api.Config{AllowedHosts: []string{"https://crashfeed.test"}}, "CRASHFEED_ALLOWED_HOSTS"},
	} {
		if err := c.config.Check(policy.Default()); (err == nil) != (c.names == "") || !strings.Contains(fmt.Sprint(err), c.names) {
			t.Errorf("%+v: got %v, want %q", c.config, err, c.names)
		}
	}
}

func TestTokensGuardEveryRoute(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(file, []byte("\ufeffwriter\r\n"), 0o600))
	r := newWorld(t).start(api.Config{ReadToken: "reader", WriteTokenFile: file})
	for path, operations := range openAPI(t).Paths {
		if path == "/session" || path == "/instance" || path == "/openapi.yaml" {
			continue
		}
		for method := range operations {
			// Past the guard, the unknown parameter gives a 400 on any route.
			line := strings.ToUpper(method) + " " + strings.ReplaceAll(path[1:], "{id}", "x") + "?colour=red"
			want := []int{http.StatusUnauthorized, http.StatusUnauthorized, http.StatusForbidden, http.StatusBadRequest}
			if method == "get" {
				want[2] = http.StatusBadRequest
			}
			var got []int
			for _, token := range []string{"", "wrong", "reader", "writer"} {
				got = append(got, r.do(line, "", "Authorization: Bearer "+token).status)
			}
			equal(t, line, got, want)
		}
	}
	for _, path := range []string{"/", "/app.js", "/healthz", "/metrics"} {
		equal(t, path, r.do("GET "+path, "").status, http.StatusOK)
	}
}

func TestWriteTokenAloneGuardsReadingUnlessAProxyDoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for auth, read := range map[string]int{"token": http.StatusUnauthorized, "proxy": http.StatusOK} {
		r := w.start(api.Config{WriteToken: "writer", Auth: auth})
		equal(t, auth, []int{r.do("GET silences", "").status, r.do("POST silences", silenceBody).status}, []int{read, http.StatusUnauthorized})
	}
}

func TestRoutesWithoutATokenNameNoWorkload(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.source(false)
	private := incident("private-namespace/private-workload", event.OOMKilled, 0)
	private.Evidence.Log = "private log"
	w.deliver(w.open(private), "chat", client.Dead, "private answer")
	w.crash(private, "private-pod", 0)
	r := w.start(api.Config{WriteToken: "writer"})
	r.do("GET incidents/private-workload", "", "Authorization: Bearer writer")
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "instance", "session"} {
		if a := r.do("GET "+path, ""); a.status != http.StatusOK || strings.Contains(a.body, "private") {
			t.Errorf("%s: %d %s", path, a.status, a.body)
		}
	}
	equal(t, "instance", get[client.Instance](r, "instance"), client.Instance{})
	equal(t, "a demo", get[client.Instance](w.start(api.Config{Demo: true}), "instance"), client.Instance{Demo: true})
}

func TestBrowserGuards(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	plain, listed := w.start(api.Config{}), w.start(api.Config{Auth: "proxy", AllowedHosts: []string{"Crashfeed.test", "*.corp.test"}})
	guarded := w.start(api.Config{ReadToken: "reader", WriteToken: "writer"})
	for _, c := range []struct {
		r                  *replica
		line, body, header string
		want               int
	}{
		{plain, "GET incidents", "", "Host: localhost:9", http.StatusOK},
		{plain, "GET incidents", "", "Host: [::1]", http.StatusOK},
		{plain, "GET incidents", "", "Host: rebound.test:8080", http.StatusForbidden},
		{plain, "GET incidents", "", "Host: localhost.rebound.test", http.StatusForbidden},
		{plain, "GET /readyz", "", "Host: api.crashfeed.test", http.StatusOK},
		{listed, "GET incidents", "", "Host: crashfeed.test.:443", http.StatusOK},
		{listed, "GET incidents", "", "Host: a.corp.test", http.StatusOK},
		{listed, "GET incidents", "", "Host: notcorp.test", http.StatusForbidden},
		{guarded, "GET incidents", "", "Host: rebound.test", http.StatusUnauthorized},
		{plain, "POST silences", silenceBody, "Sec-Fetch-Site: same-origin", http.StatusCreated},
		{plain, "POST silences", silenceBody, "Sec-Fetch-Site: same-site", http.StatusForbidden},
		{plain, "POST dead-letters/x/resend", "", "Origin: http://other.test", http.StatusForbidden},
		{plain, "POST silences", silenceBody, "Content-Type: text/plain", http.StatusUnsupportedMediaType},
		{plain, "POST silences", strings.Repeat(" ", 65<<10) + silenceBody, "Accept: */*", http.StatusRequestEntityTooLarge},
	} {
		a := c.r.do(c.line, c.body, c.header)
		equal(t, c.line+" with "+c.header, a.status, c.want)
	}
	if policy := plain.do("GET /", "").header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("policy %q", policy)
	}
}
