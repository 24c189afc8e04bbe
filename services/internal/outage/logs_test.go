package outage

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestAMemberThatBlamesSomethingElseDoesNotVouchForARootFromALog(t *testing.T) {
	unreachable := diagnosed(event.Diagnosis{
		Reason: event.DependencyUnreachable, Culprit: event.Culprit{Kind: event.KindEndpoint, Name: "secret.example.com:1"}, FromLog: true,
	})
	page := Group([]*event.Incident{incident("a/x", 0, unreachable), incident("a/y", 1, unreachable)})[0]
	page.Members[1].Incident = incident("a/y", 1, blames("Registry", "", "images.example"))
	if got := fmt.Sprint(page.WithoutLogs().Public()); strings.Contains(got, "secret") {
		t.Error(got)
	}
}
