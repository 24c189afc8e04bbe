package kube

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"
)

func TestIdentitiesAreCompared(t *testing.T) {
	known := Identity{"kube-system": "a", "shop": "b"}
	for name, c := range map[string]struct {
		other                 Identity
		confirms, contradicts bool
	}{
		"a namespace made anew": {Identity{"kube-system": "a", "shop": "c"}, true, false},
		"fewer rights":          {Identity{"shop": "b"}, true, false},
		"another cluster":       {Identity{"kube-system": "x"}, false, true},
		"nothing in common":     {Identity{"billing": "y"}, false, false},
		"no rights":             {Identity{}, false, false},
	} {
		if known.Confirms(c.other) != c.confirms || known.Contradicts(c.other) != c.contradicts {
			t.Errorf("%s: confirms %t, contradicts %t", name, known.Confirms(c.other), known.Contradicts(c.other))
		}
	}
}

func TestAClusterIsIdentifiedWithNoRight(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Kubernetes-PF-PriorityLevel-UID", "level of "+r.URL.Path)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer server.Close()
	clients, err := NewClients(&rest.Config{Host: server.URL + "/clusters/a"})
	if err != nil {
		t.Fatal(err)
	}
	if identity, err := clients.Identify(t.Context(), "shop"); err != nil || identity.UID() != "level of /clusters/a/livez" {
		t.Errorf("got %v, %v", identity, err)
	}
}
