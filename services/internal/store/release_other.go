//go:build !linux

package store

import "go.etcd.io/bbolt"

// releasePages leaves it to the system to drop the mapped file's pages.
func releasePages(*bbolt.DB) {}
