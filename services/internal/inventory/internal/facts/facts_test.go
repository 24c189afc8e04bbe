package facts

import (
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/record/recordtest"
)

// Details lies inside snapshots and inventory records, and has their version.
func TestStoredNames(t *testing.T) {
	recordtest.Pin(t, record.Kind[Details]{Name: "pod details", Version: 1})
}
