package chaos

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"
)

// failFast lets any goroutine fail the test. The first failure is reported, and ends the others at their next wait.
type failFast struct {
	testing.TB
	ctx    context.Context
	cancel context.CancelFunc
	once   sync.Once
}

// runFailFast returns when the body and all that it started through together have ended.
func runFailFast(t testing.TB, body func(*failFast)) {
	f := &failFast{TB: t}
	f.ctx, f.cancel = context.WithCancel(t.Context())
	defer f.cancel()
	var wg sync.WaitGroup
	wg.Go(func() { body(f) })
	wg.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

func (f *failFast) Context() context.Context { return f.ctx }

func (f *failFast) Fatalf(format string, args ...any) {
	f.once.Do(func() { f.Errorf(format, args...) })
	f.cancel()
	runtime.Goexit()
}

// together runs the jobs at the same time and waits for all.
func (f *failFast) together(jobs ...func()) {
	var wg sync.WaitGroup
	for _, job := range jobs {
		wg.Go(job)
	}
	wg.Wait()
	if f.ctx.Err() != nil {
		runtime.Goexit()
	}
}

func (f *failFast) wait(done <-chan struct{}) {
	select {
	case <-done:
	case <-f.ctx.Done():
		runtime.Goexit()
	}
}

func (f *failFast) sleep(d time.Duration) {
	done := make(chan struct{})
	defer time.AfterFunc(d, func() { close(done) }).Stop()
	f.wait(done)
}
