// Package harness starts real servers and crashfeed's programs on loopback, and plays the cluster around them.
// Whatever it starts ends with the test. A failed test keeps its logs and says where.
package harness

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"k8s.io/klog/v2"
)

// The clients would report every broken connection while their server is down on purpose.
func init() {
	logging.Disable()
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
}

// Patience bounds every wait. It is long because only a failing test uses it up.
const Patience = 2 * time.Minute

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Await waits until check returns nil, and otherwise fails with its last error.
func Await(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if _, final := errors.AsType[finalError](err); final || time.Now().After(deadline) || t.Context().Err() != nil {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// finalError ends a wait that can no longer succeed.
type finalError struct{ error }

// Want returns an error unless got is want.
func Want[V comparable](got, want V) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// Ports come from below the ephemeral range, so that no outgoing connection takes one while its server restarts.
const firstPort, ports = 20000, 12000

var (
	portOffset = rand.IntN(ports)
	portsTried atomic.Int64
)

// FreeAddr returns a loopback address that nothing listens on, and never the same one twice.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for n := portsTried.Add(1); n < ports; n = portsTried.Add(1) {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+(portOffset+int(n))%ports))
		if listener, err := net.Listen("tcp", addr); err == nil {
			Must(t, listener.Close())
			return addr
		}
	}
	t.Fatalf("no free port from %d to %d", firstPort, firstPort+ports)
	return ""
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// suite stands for all the tests of a package, and owns what they share.
type suite struct {
	testing.TB
}

var shared struct {
	sync.Mutex
	cleanups []func()
	failed   bool
}

func (suite) Name() string { return "shared" }
func (suite) Failed() bool { return shared.failed }

func (suite) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (suite) Cleanup(f func()) {
	shared.Lock()
	defer shared.Unlock()
	shared.cleanups = append(shared.cleanups, f)
}

// Main is the TestMain of a package that uses SharedKube.
func Main(m *testing.M) {
	shared.failed = m.Run() != 0
	for _, cleanup := range slices.Backward(shared.cleanups) {
		cleanup()
	}
}
