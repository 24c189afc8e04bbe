package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/crashfeed/crashfeed/services/internal/await"
)

const (
	// minRoom is what must be free before the server starts. Without room it cannot read its streams back.
	minRoom = 1 << 20
	// settleTime lets the server finish what it has complained of, such as turning JetStream off.
	settleTime = 200 * time.Millisecond
)

// Fault says why the server stores nothing just now, or is nil.
func (s *Server) Fault() error {
	if fault := s.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

// supervise restarts the server after a failed write, since nats-server refuses that stream's writes from then on.
// The failed server runs until there is room again, so that reads and the news of what is stuck still get through.
func (s *Server) supervise(ctx context.Context, known []string) {
	// A restart does not mend what was wrong from the start, such as a stream that cannot be read.
	failure := func() error {
		for _, problem := range problems(s.nats.Load()) {
			if !slices.Contains(known, problem) {
				return errors.New(problem)
			}
		}
		return nil
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.complained:
		}
		if !await.Sleep(ctx, settleTime) {
			return
		}
		cause := failure()
		if cause == nil {
			continue
		}
		fault := fmt.Errorf("the embedded NATS cannot write to %s, and goes on once there is room on that disk: %w", s.options.Dir, cause)
		s.fault.Store(&fault)
		s.options.Log.Error(fault.Error())
		err := await.Retry(ctx, 2*time.Second, func() error {
			if err := s.restart(); err != nil {
				return err
			}
			return failure()
		})
		if err != nil {
			return
		}
		s.fault.Store(nil)
		s.options.Log.Warn("the embedded NATS can write again")
	}
}

func (s *Server) restart() error {
	if err := checkRoom(s.options.Dir); err != nil {
		return err
	}
	stop(s.nats.Load())
	return s.start()
}

func problems(running *server.Server) (all []string) {
	for _, problem := range running.Healthz(&server.HealthzOptions{Details: true}).Errors {
		all = append(all, problem.Error)
	}
	return all
}

// checkRoom writes a file, since free blocks say nothing of quotas and limits.
func checkRoom(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(dir, "room.tmp")
	defer func() { _ = os.Remove(path) }() // The next check takes the same name.
	return os.WriteFile(path, make([]byte, minRoom), 0o600)
}
