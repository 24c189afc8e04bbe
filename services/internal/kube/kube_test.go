package kube

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

const twoContexts = `
current-context: a
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
contexts: [{name: a, context: {cluster: c}}, {name: b, context: {cluster: c, namespace: shop}}]
`

func useKubeconfig(t *testing.T, content string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config")
	t.Setenv("KUBECONFIG", path)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	if content == "" {
		return
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestLoadChoosesTheContext(t *testing.T) {
	useKubeconfig(t, twoContexts)
	for context, want := range map[string]string{"": "a/default", "b": "b/shop"} {
		target, err := Load("", context)
		if err != nil {
			t.Fatal(err)
		}
		if got := target.Context + "/" + target.Namespace; got != want {
			t.Errorf("context %q: got %s, want %s", context, got, want)
		}
	}
}

func TestLoadTellsMissingFromBroken(t *testing.T) {
	for name, c := range map[string]struct {
		content, context, want string
		missing                bool
	}{
		"no file":         {want: "does not exist", missing: true},
		"not YAML":        {content: "a: [\nb", want: "kubeconfig: "},
		"unknown context": {content: twoContexts, context: "prod", want: "prod"},
		"none current":    {content: strings.Replace(twoContexts, "current-context: a", "", 1), want: "no current context"},
	} {
		t.Run(name, func(t *testing.T) {
			useKubeconfig(t, c.content)
			_, err := Load("", c.context)
			if err == nil || errors.Is(err, ErrNoConfig) != c.missing ||
				!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v, want one line with %q", err, c.want)
			}
		})
	}
}

func TestForbiddenNamesVerbAndResource(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/v1/namespaces/shop/pods" {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	clients, err := NewClients(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	err = Explain(clients.Core.Get().Namespace("shop").Resource("pods").Do(t.Context()).Error(), "list", "pods", "shop")
	if !apierrors.IsForbidden(err) || err.Error() != "missing RBAC right: list pods in namespace shop" {
		t.Errorf("got %v", err)
	}
}
