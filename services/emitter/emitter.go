// Package emitter reads the event stream and tells people: through sinks, and through Kubernetes Events.
package emitter

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/cursor"
	"github.com/crashfeed/crashfeed/services/emitter/internal/deliver"
	"github.com/crashfeed/crashfeed/services/emitter/internal/heartbeat"
	"github.com/crashfeed/crashfeed/services/emitter/internal/kubeevents"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/share"
)

const (
	checkStreamEvery = 5 * time.Second
	retryAfter       = time.Second
)

type emitter struct {
	config Config
	env    service.Env
	ready  *service.Condition
	// starting has work from a failure of the whole emitter until it runs again.
	starting *service.Task
	readers  *cursor.Readers
	metrics  *deliver.Metrics
	// writer is nil when Kubernetes Events are off.
	writer    *kubeevents.Writer
	heartbeat *heartbeat.Heartbeat
	// outputs is the last policy whose secrets could be resolved.
	outputs outputs
}

// Run works until ctx ends, and then finishes the sends in flight.
func Run(ctx context.Context, config Config, env service.Env) error {
	if err := config.Validate(); err != nil {
		return err
	}
	e := &emitter{config: config, env: env, ready: env.Health.Condition("emitter"), readers: new(cursor.Readers)}
	if config.DryRun {
		env.Log.Info("dry run: no Kubernetes Event is written and no sink is told")
		e.ready.Set(nil)
		<-ctx.Done()
		return nil
	}
	if err := e.prepare(); err != nil {
		return err
	}
	e.starting = env.Health.Task(client.Emitter, "start")
	defer e.starting.End()
	for ctx.Err() == nil {
		err := e.runOnStream(ctx)
		if ctx.Err() != nil {
			break
		}
		if _, refused := errors.AsType[setupError](err); refused {
			return err
		}
		e.ready.Set(err)
		e.starting.Fail(env.Bus.Diagnose(err))
		env.Log.Warn("the emitter is starting over", "reason", err)
		await.Sleep(ctx, retryAfter)
	}
	return nil
}

// setupError comes from a step that waits for NATS itself, and so fails only for what waiting cannot mend.
type setupError struct{ error }

func (e *emitter) prepare() (err error) {
	if e.outputs, err = e.config.resolve(e.env.Policy.Current()); err != nil {
		return err
	}
	if e.config.KubernetesEvents {
		if err := e.config.LoadKube(); err != nil {
			return err
		}
		e.writer, err = kubeevents.New(kubeevents.Config{
			Kube: e.config.Kube, Cluster: e.config.Cluster, Namespaces: e.config.namespaces(), PerSecond: e.config.KubernetesEventsPerSecond,
		}, e.env.Log, e.env.Metrics)
		if err != nil {
			return err
		}
	}
	e.metrics = deliver.NewMetrics(e.env.Metrics)
	e.heartbeat = heartbeat.New(e.env.Bus.Partitions, e.readers.Problem, e.env.Log, e.env.Metrics)
	e.env.Health.Check("emitter readers", e.readers.Problem)
	return e.env.Metrics.Register(e.readers)
}

// runOnStream works for as long as the stream is the same one, since every cursor refers to it.
func (e *emitter) runOnStream(ctx context.Context) error {
	if err := e.env.Bus.Ensure(ctx); err != nil {
		return setupError{err}
	}
	books, err := ledger.Open(ctx, e.env.Bus)
	if err != nil {
		return setupError{err}
	}
	stream := cursor.Stream{Bus: e.env.Bus, Cursors: books.Cursors, Log: e.env.Log, Health: e.env.Health, Unsaved: new(sync.Map), Home: e.config.Cluster}
	if stream.Created, err = cursor.StreamCreated(ctx, e.env.Bus); err != nil {
		return err
	}
	// This only finds out early whether the leases can be kept at all.
	if _, err := e.leases(ctx, "emitter"); err != nil {
		return setupError{err}
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var sinks *deliver.Service
	if e.config.Sinks {
		sinks, err = deliver.Start(ctx, deliver.Options{
			Stream: stream, Ledger: books, Readers: e.readers, Metrics: e.metrics, Share: e.share, Solo: e.env.Solo, Demo: e.config.Demo,
		})
		if err != nil {
			return setupError{err}
		}
		defer sinks.Wait()
		defer stop()
	}
	var events, beat task
	defer events.stop()
	defer beat.stop()
	defer stop()
	for {
		changed := e.env.Policy.Changed()
		e.reload()
		if sinks != nil {
			if err := sinks.Apply(ctx, e.outputs.sinks); err != nil {
				return err
			}
		}
		e.applyOthers(ctx, stream, &events, &beat)
		e.ready.Set(nil)
		e.starting.Idle()
		if err := awaitChange(ctx, changed, stream); err != nil {
			return err
		}
	}
}

func (e *emitter) leases(ctx context.Context, group string) (share.Leases, error) {
	if e.env.Solo {
		return share.Solo(e.env.Log), nil
	}
	return share.OnJetStream(ctx, e.env.Bus, group, e.env.Log)
}

// share meets only the replicas that have the same reader, so an emitter with another policy takes nothing from it.
func (e *emitter) share(ctx context.Context, reader string, units []string, work func(context.Context, string)) {
	task := e.env.Health.Task(client.Emitter, "leases of "+reader)
	defer task.End()
	for ctx.Err() == nil {
		leases, err := e.leases(ctx, "emitter-"+reader)
		if err == nil {
			task.Idle()
			share.Run(ctx, leases.Reporting(task), units, work)
			return
		}
		task.Fail(e.env.Bus.Diagnose(err))
		if await.Sleep(ctx, checkStreamEvery) {
			e.env.Log.Warn("cannot meet the other replicas; trying again", "reader", reader, "error", err)
		}
	}
}

func (e *emitter) reload() {
	p := e.env.Policy.Current()
	if p == e.outputs.policy {
		return
	}
	next, err := e.config.resolve(p)
	if err != nil {
		e.env.Log.Error("keeping the previous sinks", "error", err)
		return
	}
	e.outputs = next
}

// applyOthers starts or stops the Kubernetes Events and the heartbeat.
func (e *emitter) applyOthers(ctx context.Context, stream cursor.Stream, events, beat *task) {
	out := e.outputs
	var names []string
	for _, s := range out.sinks {
		names = append(names, s.Config.Name)
	}
	if e.writer == nil || !bool(out.policy.KubernetesEvents) {
		events.stop()
	} else {
		names = append(names, cursor.KubernetesEvents)
		events.ensure(ctx, func(ctx context.Context) {
			var checking sync.WaitGroup
			defer checking.Wait()
			checking.Go(func() { e.writer.CheckRights(ctx) })
			id := e.writer.CursorID()
			e.share(ctx, id.Reader, []string{"0"}, func(ctx context.Context, _ string) {
				e.readers.Keep(ctx, stream, id, func(ctx context.Context, reading func(*cursor.Reader)) error {
					return e.writer.Run(ctx, stream, reading)
				})
			})
		})
	}
	e.readers.Expect(names)

	if beat.stop(); out.heartbeat {
		beat.ensure(ctx, func(ctx context.Context) {
			unsubscribe, err := e.env.Bus.SubscribePulses(e.heartbeat.Pulse)
			if err != nil {
				e.env.Log.Error("cannot run the heartbeat", "error", err)
				return
			}
			defer unsubscribe()
			e.heartbeat.Run(ctx, func() (string, error) { return HeartbeatURL(out.policy) }, out.policy.Heartbeat.Every)
		})
	}
}

// awaitChange returns nil when the policy changes, and an error when the stream does or ctx ends.
func awaitChange(ctx context.Context, changed <-chan struct{}, stream cursor.Stream) error {
	check := time.NewTicker(checkStreamEvery)
	defer check.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
			return nil
		case <-check.C:
		}
		if err := stream.Verify(ctx); errors.Is(err, cursor.ErrStreamReplaced) {
			return err
		}
	}
}

// task is a goroutine that a policy can turn on and off.
type task struct {
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (t *task) ensure(ctx context.Context, run func(context.Context)) {
	if t.cancel == nil {
		ctx, t.cancel = context.WithCancel(ctx)
		t.running.Go(func() { run(ctx) })
	}
}

func (t *task) stop() {
	if t.cancel != nil {
		t.cancel()
		t.running.Wait()
		t.cancel = nil
	}
}
