package watcher

import (
	"log/slog"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func TestAListThatBeganAtAnotherClusterIsDropped(t *testing.T) {
	t.Parallel()
	api := apitest.New(t)
	api.Put(kubeSystem("one"))
	clients, err := kube.NewClients(api.Config)
	if err != nil {
		t.Fatal(err)
	}
	check := newIdentityCheck(clients, "default", slog.New(slog.DiscardHandler))
	want := func(what string, began time.Time, trusted bool) {
		t.Helper()
		if err := check.verify(t.Context(), began); (err == nil) != trusted {
			t.Fatalf("%s: %v", what, err)
		}
	}
	want("the first list", time.Now(), true)
	api.Put(kubeSystem("two"))
	want("a list of another cluster", time.Now(), false)
	began := time.Now()
	api.Put(kubeSystem("one"))
	want("a list that began there", began, false)
	want("the next list", time.Now(), true)
}
