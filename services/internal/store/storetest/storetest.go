// Package storetest gives tests a real store that needs no server.
package storetest

import (
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/store"
)

// New returns an empty store that ends with the test.
func New(t testing.TB) *store.Bolt {
	t.Helper()
	s, err := store.OpenBolt(filepath.Join(t.TempDir(), "state.db"), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}
