package worker

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	// longKeyPrefix starts the hash that stands for a key that no store takes. An owner's name can have any length.
	longKeyPrefix = "long/"
	// A full list may fill Redis again, so each wait before asking for one is twice the last.
	firstRefillWait, maxRefillWait = 2 * time.Second, 10 * time.Minute
)

// longKeyed is the value under a hashed key.
type longKeyed struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

func (w *worker) commit(ctx context.Context) error {
	writes, err := w.writes()
	if err != nil {
		return err
	}
	batch := store.Batch{Expect: w.saved, Head: store.Head{Checkpoint: w.next}, Writes: writes}
	batch.Head.Checkpoint.Commit = randomCommit()
	if len(w.outbox) > 0 {
		if batch.Head.Outbox, err = outboxKind.Encode(&w.outbox); err != nil {
			return err
		}
	}
	w.blamed = span{}
	if err = w.save(ctx, batch); errors.Is(err, store.ErrOverLimit) {
		w.shedInventory(&batch, err)
		err = w.save(ctx, batch)
	}
	if err != nil {
		return storeFailed("commit", err)
	}
	w.saved = batch.Head.Checkpoint
	w.panics.passed(w.saved.Sequence)
	return nil
}

func (w *worker) save(ctx context.Context, batch store.Batch) error {
	if w.progress != w.savedProgress || !w.committed {
		value, err := progressKind.Encode(&w.progress)
		if err != nil {
			return err
		}
		batch.Writes = append(batch.Writes, store.Write{Table: store.Engine, Key: progressKey, Value: value})
	}
	if err := w.Store.Commit(ctx, w.partition, batch); err != nil {
		return err
	}
	w.savedProgress = w.progress
	return nil
}

func (w *worker) writes() ([]store.Write, error) {
	changes, err := w.engine.Changes()
	if err != nil {
		return nil, err
	}
	writes := make([]store.Write, 0, len(w.stale)+len(changes.State)+len(changes.Pods)+len(changes.Sources)+1)
	for _, r := range changes.State {
		write, err := engineWrite(r)
		if err != nil {
			return nil, err
		}
		writes = append(writes, write)
	}
	writes = appendRecords(writes, store.Incidents, changes.Incidents)
	writes = appendRecords(writes, store.Verdicts, changes.Verdicts)
	writes = appendRecords(writes, store.Sources, changes.Sources)
	for _, change := range changes.Pods {
		if change.Pod == nil {
			writes = append(writes, inventory.Remove(change.Cluster, change.UID))
		} else {
			writes = append(writes, inventory.Put(change.Cluster, change.Pod))
		}
	}
	if writes, err = w.appendNewest(writes); err != nil {
		return nil, err
	}
	writes, w.stale = withDeletions(writes, w.stale), nil
	return writes, nil
}

func engineWrite(r engine.Record) (write store.Write, err error) {
	if write = (store.Write{Table: store.Engine, Key: r.Key, Value: r.Value}); write.Check() == nil {
		return write, nil
	}
	if write.Key = fmt.Sprintf("%s%x", longKeyPrefix, sha256.Sum256([]byte(r.Key))); r.Value != nil {
		write.Value, err = longKeyedKind.Encode(&longKeyed{r.Key, r.Value})
	}
	return write, err
}

// restoreRecord undoes engineWrite.
func (w *worker) restoreRecord(key string, value []byte) error {
	if !strings.HasPrefix(key, longKeyPrefix) {
		return w.engine.Restore(key, value)
	}
	long, err := longKeyedKind.Decode(value)
	if err != nil {
		return err
	}
	return w.engine.Restore(long.Key, long.Value)
}

// appendRecords adds views. It leaves out one whose name no store takes, which would fail the whole commit.
func appendRecords(writes []store.Write, table store.Table, records []engine.Record) []store.Write {
	for _, r := range records {
		if write := (store.Write{Table: table, Key: r.Key, Value: r.Value, Index: r.Index}); write.Check() == nil {
			writes = append(writes, write)
		}
	}
	return writes
}

// shedInventory makes a batch that a full Redis must take. The inventory is most of what Redis holds and no event needs it,
// so each pod that changed leaves it.
func (w *worker) shedInventory(batch *store.Batch, full error) {
	for i, write := range batch.Writes {
		if write.Table == store.Pods {
			batch.Writes[i] = store.Write{Table: store.Pods, Key: write.Key}
		}
	}
	if !w.progress.PodsMissing {
		w.log.Warn("Redis is full, so pods that change are left out of the inventory", "error", full)
	}
	batch.OverLimit, w.progress.PodsMissing, w.lastShed = true, true, time.Now()
	w.inventoryTask.Block(client.StorageFull, fmt.Errorf("pods are left out, though events go on: %w", store.ErrOverLimit))
}

// refillInventory asks for full lists once commits have fitted again for a while.
func (w *worker) refillInventory(now time.Time) {
	if !w.progress.PodsMissing || w.lastCommit.Sub(w.lastShed) < max(w.refillWait, firstRefillWait) {
		return
	}
	for _, src := range w.engine.Sources() {
		if w.askForList(src, now) != nil {
			return
		}
	}
	w.progress.PodsMissing, w.refillWait = false, min(2*max(w.refillWait, firstRefillWait), maxRefillWait)
	w.inventoryTask.Idle()
}

// withDeletions adds the deletions of those records that are not written anew.
func withDeletions(writes, deletions []store.Write) []store.Write {
	if len(deletions) == 0 {
		return writes
	}
	type address struct {
		table store.Table
		key   string
	}
	taken := map[address]bool{{store.Engine, progressKey}: true}
	for _, write := range writes {
		taken[address{write.Table, write.Key}] = true
	}
	for _, deletion := range deletions {
		if at := (address{deletion.Table, deletion.Key}); !taken[at] {
			taken[at], writes = true, append(writes, deletion)
		}
	}
	return writes
}

func randomCommit() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:])
	return binary.LittleEndian.Uint64(b[:])
}
