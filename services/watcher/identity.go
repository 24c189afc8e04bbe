package watcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/kube"
)

const (
	identifyTimeout = 5 * time.Second
	// identifyPatience is how long a failure to read the identity may hold up the watches.
	identifyPatience = 12 * time.Second
	// unidentifiedRetry paces the asking while the watches go on without an answer.
	unidentifiedRetry = time.Minute
)

// identityCheck learns which cluster the address leads to, and notices when a tunnel is switched to another.
// That cluster's lists would resolve every incident of this one.
type identityCheck struct {
	clients *kube.Clients
	home    string
	log     *slog.Logger
	// learned is closed once get is no longer empty.
	learned chan struct{}
	known   atomic.Pointer[kube.Identity]
	// other is set while the address leads elsewhere.
	other atomic.Pointer[kube.Identity]

	mu sync.Mutex
	// asked is when the last request began, and failure how it ended.
	asked, failingSince time.Time
	// returned is when the address was last found to lead back to this cluster.
	returned     time.Time
	failure      error
	doingWithout bool
	warn         sync.Once
}

func newIdentityCheck(clients *kube.Clients, home string, log *slog.Logger) *identityCheck {
	c := &identityCheck{clients: clients, home: home, log: log, learned: make(chan struct{})}
	c.known.Store(&kube.Identity{})
	return c
}

func (c *identityCheck) get() kube.Identity { return *c.known.Load() }

// mismatch says that the address led to another cluster when it was last verified.
func (c *identityCheck) mismatch() error {
	if other := c.other.Load(); other != nil {
		return fmt.Errorf("the API server's address leads to another cluster than before (UID %s, and it was %s)", other.UID(), c.get().UID())
	}
	return nil
}

// verify fails unless what was read since began may be taken for this cluster's. Callers that wait share a request.
func (c *identityCheck) verify(ctx context.Context, began time.Time) error {
	called := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.asked.After(called) && (!c.doingWithout || called.Sub(c.asked) > unidentifiedRetry) {
		c.ask(ctx)
	}
	if began.Before(c.returned) {
		return errors.New("the answer may be from the other cluster that the API server's address led to")
	}
	if err := c.mismatch(); err != nil || c.failure == nil {
		return err
	}
	if time.Since(c.failingSince) < identifyPatience {
		return c.failure
	}
	c.doWithout(c.failure.Error())
	return nil
}

func (c *identityCheck) ask(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	c.asked, c.doingWithout = time.Now(), false
	found, err := c.clients.Reidentify(ctx, c.home, c.get())
	if err != nil && c.failure == nil {
		c.failingSince = c.asked
	}
	switch c.failure = err; {
	case err != nil:
	case len(found) == 0:
		c.doWithout("missing RBAC right: get namespaces")
	case len(c.get()) == 0:
		c.known.Store(&found)
		close(c.learned)
	case found.Contradicts(c.get()):
		c.other.Store(&found)
	case c.other.Swap(nil) != nil:
		c.returned = time.Now()
	}
}

func (c *identityCheck) doWithout(reason string) {
	c.doingWithout = c.mismatch() == nil
	c.warn.Do(func() { c.log.Warn("cannot tell this cluster from another of the same name", "reason", reason) })
}
