package diagnose

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestDocsGiveEachReasonItsEvidenceRightAndFix(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/diagnoses.md")
	if err != nil {
		t.Fatal(err)
	}
	// A row has the reason, and then its evidence, its culprit and detail, the right and the fix.
	var documented []event.Reason
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]\\w+)` (?:\\| [^|]+ ){4}\\|$").FindAllSubmatch(page, -1) {
		documented = append(documented, event.Reason(row[1]))
	}
	if !slices.Equal(slices.Sorted(slices.Values(documented)), slices.Sorted(slices.Values(event.Reasons()))) {
		t.Errorf("the page has full rows for\n%v, and the reasons are\n%v", documented, event.Reasons())
	}
}
