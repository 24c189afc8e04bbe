package incident

import (
	"regexp"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/redact"
)

// Records and snapshots that the first release stored hold the values of arguments and the commands of probes and hooks.
// Evidence passes through here on its way into an incident, so that they are not published again.

var (
	probeCommand = regexp.MustCompile(`(?s) probe \(exec .*\) failed`)
	probeQuery   = regexp.MustCompile(`( probe \(GET [^?)]*)\?.*\) failed`)
	quotesSpec   = regexp.MustCompile(`(?i)probe|hook`)
	builtInMasks = redact.New()
)

func withoutCommands(s string) string {
	if !quotesSpec.MatchString(s) {
		return s
	}
	return builtInMasks.Message(probeQuery.ReplaceAllString(probeCommand.ReplaceAllString(s, " probe (exec) failed"), "$1) failed"))
}

func scrubbedEvidence(evidence event.Evidence) event.Evidence {
	evidence.Hint, evidence.Events = withoutCommands(evidence.Hint), slices.Clone(evidence.Events)
	for i := range evidence.Events {
		evidence.Events[i].Message = withoutCommands(evidence.Events[i].Message)
	}
	if evidence.Change != nil {
		evidence.Change = new(*evidence.Change)
		evidence.Change.Fields = withoutValues(evidence.Change.Fields)
	}
	return evidence
}

func withoutValues(fields []event.FieldChange) []event.FieldChange {
	hasValue := func(probe string) bool {
		return strings.HasPrefix(probe, "exec ") && !strings.HasPrefix(probe, "exec (delay ") || strings.Contains(probe, "?")
	}
	fields = slices.Clone(fields)
	for i := range fields {
		f := &fields[i]
		arguments := f.Field == "command" || f.Field == "args"
		switch {
		case f.From == "" && slices.Contains([]string{"added", "removed", "changed"}, f.To):
		case !arguments && (!strings.HasSuffix(f.Field, " probe") || !hasValue(f.From) && !hasValue(f.To)):
		case f.From == "":
			f.To = "added"
		case f.To == "":
			f.From, f.To = "", "removed"
		default:
			f.From, f.To = "", "changed"
		}
	}
	return fields
}
