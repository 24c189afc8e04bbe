package engine_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
)

func TestEveryCauseHasARuleThatAScenarioMeets(t *testing.T) {
	t.Parallel()
	var raised []event.Cause
	for _, sc := range scenarios() {
		p, snapshots := sc.build(t)
		if len(p.Rules) > 0 {
			continue // A user's rule can raise any cause.
		}
		for _, ev := range run(engine.New(p, engine.Options{}), snapshots) {
			if ev.Incident != nil {
				raised = append(raised, ev.Incident.Causes...)
			}
		}
	}
	for _, cause := range event.Causes() {
		if !slices.Contains(raised, cause) {
			t.Errorf("no scenario raises %s", cause)
		}
	}
}

func TestEveryCauseHasItsRowInTheDocs(t *testing.T) {
	t.Parallel()
	_, table, _ := strings.Cut(string(must(os.ReadFile("../../../../docs/causes.md"))(t)), "\n## The causes\n")
	table, _, _ = strings.Cut(table, "\n## ")
	var documented []event.Cause
	for _, firstCell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(table, -1) {
		for _, name := range regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(firstCell, -1) {
			documented = append(documented, event.Cause(name[1]))
		}
	}
	if !slices.Equal(documented, event.Causes()) {
		t.Errorf("docs/causes.md lists\n%v, want\n%v", documented, event.Causes())
	}
}
