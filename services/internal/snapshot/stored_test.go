package snapshot

import (
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/record/recordtest"
)

func TestStoredNames(t *testing.T) {
	recordtest.Pin(t, record.Kind[Snapshot]{Name: "snapshot", Version: Version, Packed: true})
}
