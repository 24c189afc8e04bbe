package policy

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/await"
)

// pollEvery paces Watch. Reading the file by its path sees what notifications miss: a ConfigMap's
// swapped symlink, an editor's rename, a network or bind mount.
const pollEvery = time.Second

// Live is a policy that follows its file.
type Live struct {
	path string
	log  *slog.Logger
	// opened is the content that Open read.
	opened  []byte
	version atomic.Pointer[version]
}

type version struct {
	policy   *Policy
	replaced chan struct{}
}

// Open loads a policy file. An empty path gives the default policy.
func Open(path string, log *slog.Logger) (*Live, error) {
	if path == "" {
		return Fixed(Default()), nil
	}
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	p, err := Parse(path, content)
	if err != nil {
		return nil, err
	}
	live := Fixed(p)
	live.path, live.log, live.opened = path, log, content
	return live, nil
}

// Fixed is a policy that never changes.
func Fixed(p *Policy) *Live {
	live := &Live{}
	live.version.Store(&version{p, make(chan struct{})})
	return live
}

// Current returns the last good policy. The pointer changes only when the policy does.
func (l *Live) Current() *Policy { return l.version.Load().policy }

// Changed returns a channel that is closed at the next change. Call it before Current, to miss none.
func (l *Live) Changed() <-chan struct{} { return l.version.Load().replaced }

// Watch reloads the file until ctx ends. A change counts once two reads in a row agree, since the
// first half of a policy is often a valid one.
func (l *Live) Watch(ctx context.Context) {
	if l.path == "" {
		<-ctx.Done()
		return
	}
	previous, judged, failures := l.opened, l.opened, 0
	for await.Sleep(ctx, pollEvery) {
		content, err := readFile(l.path)
		if err != nil {
			if failures++; failures == 2 {
				l.keep(err)
			}
			continue
		}
		if bytes.Equal(content, previous) && !bytes.Equal(content, judged) {
			judged = content
			l.reload(content)
		}
		previous, failures = content, 0
	}
}

func (l *Live) reload(content []byte) {
	if len(bytes.TrimSpace(content)) == 0 {
		l.keep(fmt.Errorf("%s is empty; for the default policy write {}", l.path))
		return
	}
	p, err := Parse(l.path, content)
	if err != nil {
		l.keep(err)
		return
	}
	close(l.version.Swap(&version{p, make(chan struct{})}).replaced)
	l.log.Info("policy reloaded", "file", l.path)
}

func (l *Live) keep(err error) { l.log.Error("keeping the previous policy", "error", err) }
