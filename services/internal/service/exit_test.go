package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
)

func TestAProgramThatStaysStuckExits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		began := time.Now()
		err := Program{Run: func(ctx context.Context, env Env) error {
			task := env.Health.Task(client.Classifier, "partition 3")
			task.Fail(client.NATSUnavailable, errors.New("passing"))
			time.Sleep(exitAfter)
			task.Block(client.StorageFull, errors.New("a restart would not help"))
			time.Sleep(time.Hour)
			task.Fail(client.StoreUnavailable, errors.New("lasting"))
			<-ctx.Done()
			return nil
		}}.runUnlessStuck(ctx, NewEnv(slog.New(slog.DiscardHandler)))
		if !errors.Is(err, errStuck) || !strings.HasSuffix(err.Error(), "lasting") || time.Since(began) < time.Hour+2*exitAfter {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

func TestALogThatNothingReadsStopsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log := newLogQueue(writer)
		defer close(log.lines)
		for range 3 * logQueueLines {
			_, _ = fmt.Fprintln(log, "unread") // It never fails.
		}
		log.flush()

		var read []byte
		go func() { read, _ = io.ReadAll(reader) }()
		synctest.Wait()
		for range 3 * logQueueLines {
			_, _ = fmt.Fprintln(log, "wanted")
		}
		log.flush()
		_ = writer.Close()
		synctest.Wait()
		if got := strings.Count(string(read), "wanted\n"); got != 3*logQueueLines {
			t.Errorf("a reader that came back got %d of %d lines", got, 3*logQueueLines)
		}
	})
}
