package engine

import (
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/record/recordtest"
)

func TestStoredNames(t *testing.T) {
	recordtest.Pin(t, sourceKind)
	recordtest.Pin(t, workloadKind)
	recordtest.Pin(t, podKind)
	recordtest.Pin(t, nodeKind)
	recordtest.Pin(t, counterKind)
}
