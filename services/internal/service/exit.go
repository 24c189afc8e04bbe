package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/await"
)

const (
	// stopWithin is below the 30 s that Kubernetes waits before it kills.
	stopWithin = 25 * time.Second
	// exitAfter gives a liveness probe its turn first. Compose and systemd restart only what exits.
	exitAfter  = 2 * time.Minute
	aliveEvery = 5 * time.Second
)

// ExitSoonAfter ends the process with status 1 if it is still there 25 s after ctx has ended. A stop can hang for ever,
// for example in a write to a log that nothing reads.
func ExitSoonAfter(ctx context.Context) {
	context.AfterFunc(ctx, func() {
		time.Sleep(stopWithin)
		fail(fmt.Sprintf("did not stop within %s", stopWithin))
	})
}

// fail exits with status 1, whether or not standard error takes the message.
func fail(message string) {
	time.AfterFunc(time.Second, func() { os.Exit(1) })
	fmt.Fprintln(os.Stderr, message)
	os.Exit(1)
}

var errStuck = errors.New("exiting so as to be restarted")

// awaitStuck returns an error once /healthz has failed for exitAfter, or nil when ctx ends.
func (h *Health) awaitStuck(ctx context.Context) error {
	for failing := time.Duration(0); ; {
		if !await.Sleep(ctx, aliveEvery) {
			return nil
		}
		// Counting ticks leaves out the time for which the whole process was paused.
		if err := h.Alive(); err == nil {
			failing = 0
		} else if failing += aliveEvery; failing > exitAfter {
			return fmt.Errorf("%w: %s", errStuck, strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	}
}
