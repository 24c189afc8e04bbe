package embedded

import (
	"strings"
	"testing"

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
