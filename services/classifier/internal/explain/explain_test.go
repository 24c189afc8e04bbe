package explain

import (
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
)

func TestEveryCauseHasAWording(t *testing.T) {
	for _, cause := range event.Causes() {
		if wordings[cause] == nil {
			t.Errorf("%s has no entry in wordings", cause)
		}
		if summary := Failure(&detect.Finding{Cause: cause}).Summary; !strings.HasSuffix(summary, ".") {
			t.Errorf("with no facts, %s is worded %q", cause, summary)
		}
	}
}

func TestAUsersRuleQuotesItsEventWhateverItsCause(t *testing.T) {
	facts := incident.Facts{Symptom: incident.RuleMatched, Kind: "Pod", Name: "web-a", Reason: "Oops", Message: "it\nbroke."}
	for _, cause := range []event.Cause{event.OOMKilled, "TheirOwn"} {
		if got, want := Failure(&detect.Finding{Cause: cause, Facts: facts}).Summary, "Pod web-a reports Oops: it broke."; got != want {
			t.Errorf("%s: got %q, want %q", cause, got, want)
		}
	}
}
