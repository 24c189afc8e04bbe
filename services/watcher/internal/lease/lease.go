// Package lease elects a leader with a Kubernetes Lease. client-go's own election links the whole clientset,
// and cannot tell a leader that was paused that its term is over.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
)

const (
	resource = "leases"
	// A standby looks this many times in a Lease's duration, and a leader renews half as often.
	looksPerTerm = 10
	// An API server that is starting refuses for a moment what it will allow.
	refusalsBelieved = 3
)

var errTaken = errors.New("another watcher holds the Lease")

// Elector competes for one Lease. It compares no clocks: a Lease has expired when it has not changed for its duration.
type Elector struct {
	Client          *apiwatch.Client
	Namespace, Name string
	Duration        time.Duration
	Log             *slog.Logger
	// Barred, if set, keeps the elector away from the Lease while it returns an error.
	Barred func() error

	identity  string
	seen      string
	seenSince time.Time
	// term is when the present holding ends, by the monotonic clock.
	term    atomic.Pointer[time.Time]
	problem atomic.Pointer[error]
}

// Problem says why the elector could not lead, unless that is only because another does.
func (e *Elector) Problem() error {
	if err := e.problem.Load(); err != nil && !errors.Is(*err, errTaken) {
		return *err
	}
	return nil
}

// Held reports whether no other elector can have taken the Lease yet.
func (e *Elector) Held() bool {
	term := e.term.Load()
	return term != nil && time.Now().Before(*term)
}

// Run calls lead for each holding, with a context that ends with it, and releases the Lease once lead has returned.
// It returns when ctx ends, lead fails, or the Lease is refused from the start.
func (e *Elector) Run(ctx context.Context, lead func(context.Context) error) error {
	// The random part is enough where the host has no name.
	host, _ := os.Hostname()
	e.identity = host + "_" + strings.ToLower(rand.Text()[:8])
	worked, refusals, reported := false, 0, ""
	for {
		err := e.claim(ctx)
		e.problem.Store(&err)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			worked, reported = true, ""
			if err := e.hold(ctx, lead); err != nil {
				return err
			}
		case !worked && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)):
			if refusals++; refusals >= refusalsBelieved {
				return err
			}
		default:
			worked = worked || errors.Is(err, errTaken)
			if err.Error() != reported {
				e.Log.Info("standing by", "lease", e.Namespace+"/"+e.Name, "reason", err)
			}
			reported = err.Error()
		}
		if !await.Sleep(ctx, e.Duration/looksPerTerm) {
			return nil
		}
	}
}

func (e *Elector) hold(ctx context.Context, lead func(context.Context) error) error {
	leading, depose := context.WithCancel(ctx)
	defer depose()
	done := make(chan error, 1)
	go func() { done <- lead(leading) }()
	renew := time.NewTicker(2 * e.Duration / looksPerTerm)
	defer renew.Stop()
	for {
		select {
		case err := <-done:
			e.release(context.WithoutCancel(ctx))
			return err
		case <-renew.C:
		}
		// A term that has lapsed is never extended: the next holding starts afresh.
		lapsed := !e.Held()
		if lapsed || errors.Is(e.claim(ctx), errTaken) || !e.Held() {
			e.term.Store(nil)
			e.Log.Warn("lost the Lease", "lease", e.Namespace+"/"+e.Name)
			depose()
			return <-done
		}
	}
}

func (e *Elector) claim(ctx context.Context) error {
	if e.Barred != nil {
		if err := e.Barred(); err != nil {
			return err
		}
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, e.Duration/3)
	defer cancel()
	lease := &coordinationv1.Lease{}
	err := e.do(ctx, "get", e.Client.Coordination.Get().Name(e.Name), lease)
	verb, write := "update", e.Client.Coordination.Put().Name(e.Name)
	switch {
	case apierrors.IsNotFound(err):
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: e.Name, Namespace: e.Namespace}}
		verb, write = "create", e.Client.Coordination.Post()
	case err != nil:
		return err
	case e.heldByAnother(lease):
		return errTaken
	}
	spec, now := &lease.Spec, metav1.NowMicro()
	if ptr.Deref(spec.HolderIdentity, "") != e.identity {
		spec.HolderIdentity, spec.AcquireTime, spec.LeaseTransitions = &e.identity, &now, new(ptr.Deref(spec.LeaseTransitions, -1)+1)
	}
	spec.RenewTime, spec.LeaseDurationSeconds = &now, new(int32((e.Duration+time.Second-1)/time.Second))
	old := e.term.Load()
	if err := e.do(ctx, verb, write.Body(lease), lease); err != nil {
		return err
	}
	if old == nil || e.Held() {
		// The margin covers clocks that run at different speeds.
		e.term.Store(new(began.Add(e.Duration - e.Duration/looksPerTerm)))
	}
	return nil
}

func (e *Elector) heldByAnother(lease *coordinationv1.Lease) bool {
	if lease.ResourceVersion != e.seen || e.seenSince.IsZero() {
		e.seen, e.seenSince = lease.ResourceVersion, time.Now()
	}
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return holder != "" && holder != e.identity && time.Since(e.seenSince) < duration
}

func (e *Elector) release(ctx context.Context) {
	e.term.Store(nil)
	ctx, cancel := context.WithTimeout(ctx, e.Duration/3)
	defer cancel()
	lease := &coordinationv1.Lease{}
	err := e.do(ctx, "get", e.Client.Coordination.Get().Name(e.Name), lease)
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == e.identity {
		lease.Spec.HolderIdentity = nil
		err = e.do(ctx, "update", e.Client.Coordination.Put().Name(e.Name).Body(lease), lease)
	}
	if err != nil {
		e.Log.Warn("cannot release the Lease; it will expire", "error", err)
	}
}

func (e *Elector) do(ctx context.Context, verb string, request *rest.Request, into *coordinationv1.Lease) error {
	err := request.MaxRetries(0).Namespace(e.Namespace).Resource(resource).Do(ctx).Into(into)
	if errors.Is(err, context.DeadlineExceeded) {
		e.Client.Disconnect()
	}
	return kube.Explain(err, verb, resource, e.Namespace)
}
