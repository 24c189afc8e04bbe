package embedded

import (
	"context"
	"errors"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
)

const fileLimit = 512 << 10

// fillDisk keeps every file of this process from growing past fileLimit, until free is called.
func fillDisk(t *testing.T) (free func()) {
	t.Helper()
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: fileLimit, Max: before.Max}))
	free = sync.OnceFunc(func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) })
	t.Cleanup(free)
	return free
}

func TestGoesOnAfterAFullDisk(t *testing.T) {
	server, err := Start(Options{Dir: t.TempDir(), Listen: ":0", Token: "hunter2"})
	must(t, err)
	defer server.Close()
	inside, err := bus.Connect(t.Context(), bus.Config{}, bus.Options{Server: server})
	must(t, err)
	defer inside.Close()
	outside, err := bus.Connect(t.Context(), bus.Config{URL: server.URL(), Token: "hunter2"}, bus.Options{})
	must(t, err)
	defer outside.Close()
	must(t, inside.Ensure(t.Context()))
	publish := func(b *bus.Bus, id string, size int) error {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		_, err := b.JS.Publish(ctx, bus.SnapshotSubject(0), make([]byte, size), jetstream.WithMsgID(id))
		return err
	}
	servertest.Eventually(t, func() error { return publish(inside, "before", 1) })

	free := fillDisk(t)
	for b, want := range map[*bus.Bus]string{inside: "goes on once there is room", outside: "make room and restart it"} {
		servertest.Eventually(t, func() error {
			err := publish(b, "during", fileLimit)
			if err == nil {
				t.Fatal("a write that failed was acknowledged")
			}
			if reason, err := b.Diagnose(err); reason != client.StorageFull || !strings.Contains(err.Error(), want) {
				return errors.Join(errors.New(string(reason)), err)
			}
			return nil
		})
	}
	if _, err := Start(Options{Dir: t.TempDir()}); !errors.Is(err, syscall.EFBIG) {
		t.Errorf("a start on a full disk: got %v", err)
	}

	free()
	servertest.Eventually(t, func() error { return publish(inside, "during", fileLimit) })
	servertest.Eventually(t, func() error { return errors.Join(publish(outside, "after", 1), server.Fault()) })
	stream, err := inside.JS.Stream(t.Context(), bus.SnapshotsStream)
	must(t, err)
	if got := stream.CachedInfo().State.Msgs; got != 3 {
		t.Errorf("the stream has %d messages, want each of the three once", got)
	}
}
