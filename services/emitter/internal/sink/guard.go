package sink

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	defaultTimeout = 15 * time.Second
	// maxWait is twice the longest timeout that a sink may have.
	maxWait = 2 * time.Minute
	// maxFileBytes is the most that a Kubernetes Secret or ConfigMap holds.
	maxFileBytes = 1 << 20
)

// New resolves the secrets of a checked sink and returns its sender. It contacts nobody.
// A sender needs no closing: idle connections time out.
func New(config policy.Sink) (Sender, error) {
	g := &guard{config: config, traits: TraitsOf(config), files: config.Files()}
	if _, err := g.latest(); err != nil {
		return nil, fmt.Errorf("sink %s: %w", config.Name, err)
	}
	return g, nil
}

// guard applies the rules that hold for every type of sink.
type guard struct {
	config policy.Sink
	traits Traits
	files  []string
	// slowWait is the wait that the last success needed, if that was more than the timeout. Without it, a slow service
	// would get every notice twice.
	slowWait atomic.Int64

	mu      sync.Mutex
	current built
}

// built is the sender of a type, for one content of the sink's files.
type built struct {
	Sender
	secrets  *secrets
	filesSum [sha256.Size]byte
}

func (g *guard) Send(ctx context.Context, n Notice) (Handle, error) {
	if err := g.refusal(n); err != nil {
		return n.Handle, err
	}
	n.ExternalURL = g.config.ExternalURL
	if g.config.HidesLogs() {
		n = n.WithoutLogs()
	}
	if n.Demo && g.traits.Class == Raw {
		n = n.withEvents(withDemoSummary)
	}
	timeout, began := cmp.Or(g.config.Timeout, defaultTimeout), time.Now()
	n.wait = max(waitAfter(timeout, n.Timeouts), time.Duration(g.slowWait.Load()))
	sender, unreadable := g.latest()
	if warn := n.Warn; warn != nil {
		n.Warn = func(reason string) { warn(sender.secrets.hide(reason)) }
	}
	handle, err := sender.Send(ctx, n)
	if err == nil {
		if time.Since(began) > timeout {
			g.slowWait.Store(int64(n.wait))
		} else {
			g.slowWait.Store(0)
		}
		if unreadable != nil {
			n.warn("still using the secrets as they were last read: %v", unreadable)
		}
		return handle, nil
	}
	if unreadable != nil {
		err = fmt.Errorf("%w (sent with the secrets as they were last read: %s)", err, unreadable.Error())
	}
	failure := sender.secrets.publicError(err)
	// The service may learn of a new secret before its file has it, or after.
	if failure.badCredentials && g.config.HasSecretFile() {
		failure.Permanent, failure.BadChannel = false, false
	}
	return cmp.Or(handle, n.Handle), failure
}

// refusal says why this type of sink cannot take the notice, if it cannot.
func (g *guard) refusal(n Notice) error {
	switch {
	case len(n.Digest) > 0 && !g.traits.Digests:
		return permanent("this type of sink takes no digests")
	case n.Shared != nil && !g.traits.SharedPages:
		return permanent("this type of sink takes no shared pages")
	case n.Outage != nil && !g.traits.Folds:
		return permanent("this type of sink takes no outages")
	case n.Action == Acknowledge && !g.traits.Acks && !g.traits.Edits, n.Action == Unacknowledge && !g.traits.Unacks && !g.traits.Edits:
		return permanent("this type of sink cannot be told of that change in an ack")
	case n.Shared != nil && len(n.Shared.Open) == 0 && n.Action != Resolve:
		return permanent("the shared page has no member")
	case len(n.Digest) > 0, n.Shared != nil:
	case n.Event.Incident == nil && n.Event.Crash == nil:
		return permanent("the notice holds no event")
	case g.traits.Class == Pager && n.Event.Incident == nil:
		return permanent("this type of sink takes only incidents")
	case n.Action != Post && n.Event.Incident == nil:
		return permanent("only an incident can have a page")
	}
	return nil
}

// waitAfter doubles the timeout for each attempt that got no answer.
func waitAfter(timeout time.Duration, timeouts int) time.Duration {
	for ; timeouts > 0 && timeout < maxWait; timeouts-- {
		timeout *= 2
	}
	return min(timeout, maxWait)
}

// latest builds the sender again if the sink's files have changed. If that fails, as it may while a file is being
// replaced, it returns the last good sender beside the error.
func (g *guard) latest() (built, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	sum := sumOfFiles(g.files)
	if g.current.Sender != nil && g.current.filesSum == sum {
		return g.current, nil
	}
	next, err := build(g.config)
	if err != nil {
		return g.current, err
	}
	next.filesSum = sum
	g.current = next
	return next, nil
}

// sumOfFiles takes a file that cannot be read for an empty one. Building the sender says what is wrong with it.
// A pipe is left alone, as it can be read only once.
func sumOfFiles(paths []string) (sum [sha256.Size]byte) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			continue
		}
		var content []byte
		if file, err := os.Open(path); err == nil {
			content, _ = io.ReadAll(io.LimitReader(file, maxFileBytes))
			_ = file.Close()
		}
		sum = sha256.Sum256(append(content, sum[:]...))
	}
	return sum
}

func build(config policy.Sink) (built, error) {
	kind, known := kinds[config.Type]
	if !known {
		return built{}, fmt.Errorf("unknown type %q", config.Type)
	}
	composer, err := message.NewComposer(config)
	if err != nil {
		return built{}, err
	}
	s := &setup{Sink: config, writer: writer{composer}, secrets: &secrets{}}
	sender := kind.build(s)
	return built{Sender: sender, secrets: s.secrets}, s.err
}
