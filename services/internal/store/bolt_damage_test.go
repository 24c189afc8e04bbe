package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

// filled returns a closed file with branch, leaf, overflow and free pages, and what it holds.
func filled(t *testing.T) (data []byte, records map[string]string) {
	t.Helper()
	path := newPath(t)
	b := openBolt(t, path)
	writes := []Write{put("large", strings.Repeat("x", 20<<10))}
	for i := range 200 {
		writes = append(writes, put(fmt.Sprint("pod", i), strings.Repeat(fmt.Sprint(i), 50)))
	}
	commit(t, b, 0, writes...)
	records = contents(t, b, 0, Pods)
	must(t, b.Close())
	must(t, openBolt(t, path).Close()) // Both copies of the header now lead to the same records.
	data, err := os.ReadFile(path)
	must(t, err)
	return data, records
}

func TestADamagedFileIsMovedAsideAndNeverHalfRead(t *testing.T) {
	sound, records := filled(t)
	used := len(bytes.TrimRight(sound, "\x00"))
	random, path, moved := rand.New(rand.NewPCG(1, 0)), newPath(t), 0
	const rounds = 200
	for round := range rounds {
		data, at := bytes.Clone(sound), 1+random.IntN(used-1)
		page := at / os.Getpagesize() * os.Getpagesize()
		switch round % 5 {
		case 0:
			data = data[:at]
		case 1:
			data[at] ^= 1 << random.IntN(8)
		case 2:
			data[page+random.IntN(32)] ^= 1 << random.IntN(8)
		case 3:
			clear(data[page:][:os.Getpagesize()])
		case 4:
			for i := at; i < min(at+600, len(data)); i++ {
				data[i] = byte(random.Uint32())
			}
		}
		// The lock on a file that bbolt panicked in lasts as long as the process.
		must(t, errors.Join(os.RemoveAll(path), os.RemoveAll(path+damagedSuffix), os.WriteFile(path, data, 0o600)))
		b := openBolt(t, path)
		want := records
		if aside, err := os.ReadFile(path + damagedSuffix); err == nil {
			want, moved = map[string]string{}, moved+1
			if !bytes.Equal(aside, data) || headOf(t, b, 0).Checkpoint != (Checkpoint{}) {
				t.Fatalf("round %d: the file was changed before it was moved aside, or its checkpoint was kept", round)
			}
		}
		if got := contents(t, b, 0, Pods); !maps.Equal(got, want) {
			t.Fatalf("round %d, damage at %d: got %d records, which are not the %d wanted", round, at, len(got), len(want))
		}
		commit(t, b, 0, put("after", "1"))
		must(t, b.Close())
	}
	if moved < rounds/2 {
		t.Errorf("only %d files were found damaged", moved)
	}
}

func TestAFileThatIsDamagedWhileOpenIsReplaced(t *testing.T) {
	sound, _ := filled(t)
	for name, size := range map[string]int64{"cut short": 3 * int64(os.Getpagesize()), "emptied": 0} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			must(t, os.WriteFile(path, sound, 0o600))
			b := openBolt(t, path)
			before := headOf(t, b, 0).Checkpoint
			must(t, os.Truncate(path, size))
			if _, err := b.Count(t.Context(), Pods, []Range{{}}); !errors.Is(err, errDamaged) {
				t.Fatalf("a read: got %v", err)
			}
			if err := b.Commit(t.Context(), 0, next(before)); !errors.Is(err, ErrConflict) {
				t.Errorf("a commit on the lost checkpoint: got %v", err)
			}
			commit(t, b, 0, put("after", "1"))
			must(t, b.Close())
			same(t, "records", map[string]string{"after": "1"}, contents(t, openBolt(t, path), 0, Pods))
		})
	}
}

func TestAFileWithoutAChecksumIsKept(t *testing.T) {
	path := newPath(t)
	b := openBolt(t, path)
	commit(t, b, 0, put("a", "1"))
	must(t, b.Close())
	db, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error {
		return errors.Join(tx.Bucket(metaBucket).Delete(checksumKey), tx.Bucket(outboxBucket).Put([]byte("0"), nil))
	}))
	must(t, db.Close())
	for _, key := range []string{"b", "c"} {
		b = openBolt(t, path)
		commit(t, b, 0, put(key, "1"))
		must(t, b.Close())
	}
	same(t, "records", 3, len(contents(t, openBolt(t, path), 0, Pods)))
}
