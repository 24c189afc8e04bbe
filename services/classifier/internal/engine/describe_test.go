package engine

import (
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func TestEveryCauseHasWords(t *testing.T) {
	c := &snapshot.Container{Name: "app"}
	for _, cause := range append(event.Causes(), "FromALaterRelease") {
		crash := describeCrash(&pod{}, &snapshot.Pod{}, c, &end{}, cause)
		state := describeSuspicion(&pod{}, &snapshot.Pod{}, &suspicion{cause: cause, container: c})
		for _, f := range []*failure{crash, state} {
			if f.Cause != cause || !strings.HasSuffix(f.Summary, ".") {
				t.Errorf("%s is described as %+v", cause, f)
			}
		}
	}
}
