// Package bustest gives tests a real NATS server in their own process.
package bustest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/embedded"
)

// Server listens on loopback, and keeps its address and its streams across Stop and Restart.
type Server struct {
	URL string

	t       testing.TB
	dir     string
	running *embedded.Server
}

// New returns a bus with the shared streams, on a server of its own. Both end with the test.
func New(t testing.TB, partitions int) *bus.Bus {
	t.Helper()
	return Start(t).Connect(partitions)
}

// Start starts an empty server that ends with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{URL: "nats://127.0.0.1:0", t: t, dir: t.TempDir()}
	s.Restart()
	t.Cleanup(s.Stop)
	return s
}

// Connect returns one more connection, and ensures the shared streams.
func (s *Server) Connect(partitions int) *bus.Bus {
	s.t.Helper()
	return s.connect(partitions, bus.Options{})
}

// ConnectInProcess is Connect as crashfeed run does it. The connection does not outlast a restart.
func (s *Server) ConnectInProcess(partitions int) *bus.Bus {
	s.t.Helper()
	return s.connect(partitions, bus.Options{Server: s.running})
}

func (s *Server) connect(partitions int, options bus.Options) *bus.Bus {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	b, err := bus.Connect(ctx, bus.Config{URL: s.URL, Partitions: partitions}, options)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(b.Close)
	if err := b.Ensure(ctx); err != nil {
		s.t.Fatal(err)
	}
	return b
}

// Stop stops the server if it runs.
func (s *Server) Stop() {
	if s.running != nil {
		s.running.Close()
		s.running = nil
	}
}

// Restart stops the server if it runs, and starts it again. Clients reconnect by themselves.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	running, err := embedded.Start(embedded.Options{Dir: s.dir, Listen: strings.TrimPrefix(s.URL, "nats://")})
	if err != nil {
		s.t.Fatal(err)
	}
	if s.running = running; s.URL != running.URL() {
		s.URL = running.URL()
	}
}

// Checkpoint restarts the server, and returns what restarts it with those streams as they were at the first restart.
// That is what a power cut does to the writes that had not reached the disk.
func (s *Server) Checkpoint(streams ...string) (cutPower func()) {
	s.t.Helper()
	live, saved := filepath.Join(s.dir, "jetstream", "$G", "streams"), s.t.TempDir()
	copyStreams := func(from, to string) {
		s.Stop()
		for _, name := range streams {
			target := filepath.Join(to, name)
			if err := errors.Join(os.RemoveAll(target), os.CopyFS(target, os.DirFS(filepath.Join(from, name)))); err != nil {
				s.t.Fatal(err)
			}
		}
		s.Restart()
	}
	copyStreams(live, saved)
	return func() { copyStreams(saved, live) }
}
