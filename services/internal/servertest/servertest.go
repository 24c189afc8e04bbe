// Package servertest starts real servers from PATH, on loopback, for the tests behind the tag e2e.
package servertest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Server is a process that ends with the test.
type Server struct {
	Port    int
	Address string
	// Kill ends it at once.
	Kill func()
}

var usedPorts sync.Map

// FreePort returns a port that nothing listens on, and that it has not returned before.
func FreePort(t testing.TB) int {
	t.Helper()
	for {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		address, _ := listener.Addr().(*net.TCPAddr)
		if err := listener.Close(); err != nil {
			t.Fatal(err)
		}
		if _, used := usedPorts.LoadOrStore(address.Port, true); !used {
			return address.Port
		}
	}
}

// Redis starts redis-server. In the lines of configuration, $PORT stands for its port.
func Redis(t testing.TB, config ...string) *Server {
	t.Helper()
	return start(t, append([]string{"bind 127.0.0.1", "port $PORT", `save ""`}, config...), "redis-server")
}

// Sentinel starts redis-sentinel.
func Sentinel(t testing.TB, config ...string) *Server {
	t.Helper()
	return start(t, append([]string{"bind 127.0.0.1", "port $PORT"}, config...), "redis-sentinel")
}

// NATS starts nats-server, with JetStream if the configuration says so.
func NATS(t testing.TB, config ...string) *Server {
	t.Helper()
	return start(t, append([]string{"listen: 127.0.0.1:$PORT"}, config...), "nats-server", "-c")
}

func start(t testing.TB, config []string, program string, flags ...string) *Server {
	t.Helper()
	dir, port := t.TempDir(), FreePort(t)
	text := strings.NewReplacer("$PORT", strconv.Itoa(port), "$DIR", dir).Replace(strings.Join(config, "\n"))
	var output strings.Builder
	ctx, cancel := context.WithCancel(context.Background())
	command := exec.CommandContext(ctx, program, append(flags, WriteFile(t, "server.conf", []byte(text+"\n")))...)
	command.Dir, command.Stdout, command.Stderr, command.WaitDelay = dir, &output, &output, time.Second
	s := &Server{Port: port, Address: fmt.Sprintf("127.0.0.1:%d", port), Kill: sync.OnceFunc(func() {
		cancel()
		_ = command.Wait() // It reports the kill.
	})}
	t.Cleanup(func() {
		if s.Kill(); t.Failed() {
			t.Logf("%s at %s said:\n%s", program, s.Address, output.String())
		}
	})
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	Eventually(t, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return s
}

// WriteFile returns the path of a new file that ends with the test.
func WriteFile(t testing.TB, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Eventually fails the test unless check returns nil within a minute.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
