package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// damagedSuffix names the one damaged file that is kept.
const damagedSuffix = ".damaged"

var errDamaged = errors.New("the file is damaged")

// guard turns what bbolt does on a damaged file, which is to panic or to read past the file's end, into errDamaged.
func guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %.200s", errDamaged, fmt.Sprint(cause))
		}
	}()
	if err = work(); errors.Is(err, bolterrors.ErrIncompatibleValue) {
		err = fmt.Errorf("%w: %w", errDamaged, err)
	}
	return err
}

// use is the only way to the file, and needs fileMu. If the file proves damaged, the store starts again empty.
// Its writers then meet ErrConflict, as they do when Redis has been emptied.
func (b *Bolt) use(work func(*bbolt.DB) error) error {
	if b.db == nil {
		if b.ask(func() bool { return b.closed }) {
			return errClosed
		}
		if _, err := b.open(); err != nil {
			return err
		}
	}
	err := guard(func() error { return work(b.db) })
	if !errors.Is(err, errDamaged) {
		return err
	}
	b.mu.Lock()
	b.heads, b.pending, b.flushing = map[int]Head{}, newLayer(), newLayer()
	b.mu.Unlock()
	b.abandon()
	_, openErr := b.replace(err)
	return errors.Join(err, openErr)
}

// replace moves a damaged file aside and opens an empty one.
func (b *Bolt) replace(damage error) (map[int]Head, error) {
	if err := os.Rename(b.path, b.path+damagedSuffix); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, errors.Join(damage, err)
	}
	b.log.Error("moved the store aside; its state is rebuilt from NATS", "file", b.path+damagedSuffix, "reason", damage)
	return b.open()
}

// abandon closes the file if it can: a panic may have left bbolt holding its own locks.
func (b *Bolt) abandon() {
	db, closed := b.db, make(chan error, 1)
	b.db = nil
	go func() { closed <- guard(db.Close) }()
	select {
	case <-closed:
	case <-time.After(lockTimeout):
	}
}

// open sets db, once it has read the whole file and found it sound, and returns its heads.
func (b *Bolt) open() (heads map[int]Head, err error) {
	var file *os.File
	options := &bbolt.Options{Timeout: lockTimeout, FreelistType: bbolt.FreelistMapType, NoStatistics: true}
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}
	err = guard(func() (err error) {
		b.db, err = bbolt.Open(b.path, 0o600, options)
		_, fromSystem := errors.AsType[syscall.Errno](err)
		switch {
		case errors.Is(err, bolterrors.ErrTimeout):
			return ErrLocked
		case err != nil && !fromSystem:
			return fmt.Errorf("%w: %w", errDamaged, err)
		case err != nil:
			return err
		}
		var sum checksum
		err = b.db.View(func(tx *bbolt.Tx) (err error) {
			if sum, err = verify(tx); err == nil {
				heads, err = readHeads(tx)
			}
			if err != nil && !errors.Is(err, ErrNewerFormat) {
				return fmt.Errorf("%w: %w", errDamaged, err)
			}
			return err
		})
		if err != nil {
			return err
		}
		releasePages(b.db)
		return b.db.Update(func(tx *bbolt.Tx) error { return prepare(tx, sum) })
	})
	switch {
	case err == nil:
	case b.db != nil:
		b.abandon()
	case file != nil:
		_ = file.Close() // Unless Open panicked, it has done this itself.
	}
	return heads, err
}

// checksum covers every key outside the meta bucket, since bbolt checks only its own header. It is the XOR of their
// hashes, so a write updates it without reading the others.
type checksum uint64

// toggle adds a key, or takes it out again.
func (c *checksum) toggle(bucket, key, value []byte) {
	var digest xxhash.Digest
	digest.Reset()
	for _, part := range [][]byte{bucket, key, value} {
		_, _ = digest.Write(part) // It never fails.
	}
	*c ^= checksum(digest.Sum64())
}

func (c checksum) encode() []byte { return binary.BigEndian.AppendUint64(nil, uint64(c)) }

// verify reads the whole file, and returns its checksum.
func verify(tx *bbolt.Tx) (sum checksum, err error) {
	var stored []byte
	if meta := tx.Bucket(metaBucket); meta != nil {
		if version, err := strconv.Atoi(string(meta.Get(versionKey))); err == nil && version > formatVersion {
			return 0, newerFormat(version)
		}
		stored = meta.Get(checksumKey)
	}
	if err := verifyPages(tx); err != nil {
		return 0, err
	}
	err = tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		return bucket.ForEach(func(key, value []byte) error {
			if string(name) != string(metaBucket) {
				sum.toggle(name, key, value)
			}
			return nil
		})
	})
	// The first release wrote no checksum.
	if err != nil || stored != nil && string(stored) != string(sum.encode()) {
		return 0, errors.Join(errors.New("its checksum is wrong"), err)
	}
	// This comes last because it runs in a goroutine of its own, where guard cannot catch a read past the file's end.
	for problem := range tx.Check() {
		if err == nil {
			err = problem
		}
	}
	return sum, err
}

// verifyPages checks the lengths that bbolt would trust.
func verifyPages(tx *bbolt.Tx) error {
	if info, err := os.Stat(tx.DB().Path()); err == nil && info.Size() < tx.Size() {
		return fmt.Errorf("it is cut short, at %d of %d bytes", info.Size(), tx.Size())
	}
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 2; id < pages; id++ { // The first two are the header, of which bbolt needs only one.
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type == "free" {
			continue
		}
		if id += page.OverflowCount; id >= pages || strings.HasPrefix(page.Type, "unknown") {
			return fmt.Errorf("page %d is garbled", page.ID)
		}
	}
	return nil
}
