package embedded

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/crashfeed/crashfeed/services/internal/bus"
)

func TestServesInProcessWithoutAPort(t *testing.T) {
	server, err := Start(Options{Dir: t.TempDir(), SyncAlways: true})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	b, err := bus.Connect(t.Context(), bus.Config{}, bus.Options{Server: server})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if err := b.Ensure(t.Context()); err != nil || server.URL() != "" {
		t.Errorf("got %v, and the URL %q", err, server.URL())
	}
}

func TestRefusedAddresses(t *testing.T) {
	first, err := Start(Options{Dir: t.TempDir(), Listen: ":0"})
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	taken := strings.TrimPrefix(first.URL(), "nats://")
	if _, err := Start(Options{Dir: t.TempDir(), Listen: taken}); err == nil || !strings.Contains(err.Error(), taken) {
		t.Errorf("a port in use: got %v", err)
	}
	for _, address := range []string{"0.0.0.0:4222", "4222", "127.0.0.1:70000"} {
		if _, _, err := loopback(address); err == nil {
			t.Errorf("%s was accepted", address)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSyncsEachSecondAndAsksForItsToken(t *testing.T) {
	server, err := Start(Options{Dir: t.TempDir(), Listen: ":0", Token: "hunter2"})
	must(t, err)
	defer server.Close()
	if got := server.nats.Load().JetStreamConfig().SyncInterval; got != time.Second {
		t.Errorf("the disk is synced every %s", got)
	}
	for _, token := range []string{"", "guess"} {
		if _, err := bus.Connect(t.Context(), bus.Config{URL: server.URL(), Token: token}, bus.Options{}); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("with the token %q: got %v", token, err)
		}
	}
	if strings.Contains(server.URL(), "hunter2") {
		t.Error("the URL holds the token")
	}
}
