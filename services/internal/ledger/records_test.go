package ledger

import (
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/record/recordtest"
)

func TestStoredNames(t *testing.T) {
	recordtest.Pin(t, silenceKind)
	recordtest.Pin(t, ackKind)
	recordtest.Pin(t, letterKind)
	recordtest.Pin(t, letterEndKind)
	recordtest.Pin(t, deliveryKind)
	recordtest.Pin(t, cursorKind)
}
