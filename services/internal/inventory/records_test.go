package inventory

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/record/recordtest"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func TestStoredNames(t *testing.T) {
	recordtest.Pin(t, podKind)
}

func TestTheDictionaryIsThatOfStoredRecords(t *testing.T) {
	const pinned = "410ba526da584666409e84a62ad37dfe73dd0a2d239693773c8582c1f1250596"
	if got := fmt.Sprintf("%x", sha256.Sum256([]byte(commonText))); got != pinned {
		t.Errorf("its hash is %s, and another dictionary would garble every stored pod", got)
	}
}

func TestADamagedRecordIsAnError(t *testing.T) {
	whole := Put("prod", &snapshot.Listing{Name: "web-0", UID: "u"}).Value
	for _, value := range [][]byte{nil, {compressed}, {compressed, 0xff, 0xff, 0xff, 0xff, 0x0f}, whole[:len(whole)-1], {compressed + 1}} {
		if _, err := decode(value); err == nil {
			t.Errorf("%q was read", value)
		}
	}
}
