package worker

import (
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/record/recordtest"
)

func TestStoredNames(t *testing.T) {
	recordtest.Pin(t, progressKind)
	recordtest.Pin(t, outboxKind)
	recordtest.Pin(t, newestKind)
	recordtest.Pin(t, longKeyedKind)
}
