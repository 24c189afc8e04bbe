package store

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"
)

func openBolt(t *testing.T, path string) *Bolt {
	t.Helper()
	b, err := OpenBolt(path, quiet)
	must(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func newPath(t *testing.T) string {
	t.Helper()
	return filepath.Join(t.TempDir(), "state.db")
}

// afterKill opens a copy of the file as it is now.
func afterKill(t *testing.T, b *Bolt) *Bolt {
	t.Helper()
	synctest.Wait()
	path := newPath(t)
	must(t, b.db.View(func(tx *bbolt.Tx) error { return tx.CopyFile(path, 0o600) }))
	return openBolt(t, path)
}

func TestBoltConforms(t *testing.T) { conform(t, openBolt(t, newPath(t))) }

func TestBoltWritesAllPartitionsOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBolt(t, newPath(t))
		commit(t, b, 0, put("a", "1"))
		time.Sleep(flushDelay / 2)
		commit(t, b, 1, put("b", "2"))
		same(t, "head before the flush", Head{}, headOf(t, afterKill(t, b), 0))

		time.Sleep(flushDelay / 2)
		synctest.Wait()
		if b.ask(func() bool { return b.timer != nil }) {
			t.Error("a timer runs while the store is idle")
		}
		recovered := afterKill(t, b)
		for partition := range 2 {
			same(t, "head", headOf(t, b, partition), headOf(t, recovered, partition))
			same(t, "records", 1, len(contents(t, recovered, partition, Pods)))
		}
	})
}

func TestBoltWritesALargeBacklogAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBolt(t, newPath(t))
		commit(t, b, 0, put("small", "1"))
		commit(t, b, 0, put("large", strings.Repeat("x", flushBytes)))
		same(t, "head", headOf(t, b, 0), headOf(t, afterKill(t, b), 0))
	})
}

func TestBoltKeepsCommitsWhileTheDiskIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBolt(t, newPath(t))
		b.db.MaxSize = 1
		large := strings.Repeat("x", maxPendingBytes)
		for _, key := range []string{"a", "b"} {
			commit(t, b, 0, put(key, large))
			synctest.Wait()
		}
		if b.Ping(t.Context()) == nil || b.Commit(t.Context(), 0, next(headOf(t, b, 0).Checkpoint)) == nil {
			t.Fatal("the store goes on growing in memory, or hides the failure")
		}
		b.fileMu.Lock()
		b.db.MaxSize = 0
		b.fileMu.Unlock()
		time.Sleep(flushDelay)
		same(t, "records", 2, len(contents(t, afterKill(t, b), 0, Pods)))
		must(t, b.Ping(t.Context()))
	})
}

func TestBoltKeepsEverythingOnClose(t *testing.T) {
	path := newPath(t)
	b := openBolt(t, path)
	batch := next(Checkpoint{}, put("a", "1"))
	batch.Head.Outbox = []byte("events")
	must(t, b.Commit(t.Context(), 7, batch))
	must(t, b.Close())
	if b.Commit(t.Context(), 7, next(batch.Head.Checkpoint)) == nil {
		t.Error("a closed store took a commit")
	}
	b = openBolt(t, path)
	same(t, "head", batch.Head, headOf(t, b, 7))
	same(t, "records", map[string]string{"a": "1"}, contents(t, b, 7, Pods))
}

func TestBoltRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		b := openBolt(t, path)
		if _, err := OpenBolt(path, quiet); !errors.Is(err, ErrLocked) {
			t.Errorf("a file in use: got %v", err)
		}
		must(t, b.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(versionKey, []byte("2")) }))
		must(t, b.Close())
		if _, err := OpenBolt(path, quiet); !errors.Is(err, ErrNewerFormat) {
			t.Errorf("a newer file: got %v", err)
		}
	})
}
