package store

import (
	"syscall"

	"go.etcd.io/bbolt"
)

// releasePages takes the mapped file out of the resident set. Its pages stay in the kernel's cache.
func releasePages(db *bbolt.DB) {
	// The transaction keeps the mapping in place. Advice that fails costs only memory.
	_ = db.View(func(tx *bbolt.Tx) error {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, db.Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
		return nil
	})
}
