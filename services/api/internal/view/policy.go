package view

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// DefinedCauses returns the built-in causes, and those of the policy's rules, which hold for every team.
func (v *View) DefinedCauses() []event.Cause {
	causes := event.Causes()
	for _, rule := range v.from.Pipeline.Policy.Current().Rules {
		if !slices.Contains(causes, rule.Cause) {
			causes = append(causes, rule.Cause)
		}
	}
	return causes
}

// PastCause returns a wanted cause that an incident of the caller's has had.
func (v *View) PastCause(wanted func(event.Cause) bool) (event.Cause, bool) {
	return v.from.History.FindCause(v.caller.Sees(), wanted)
}

// CarriesLabel reports whether the policy lets events carry that label.
func (v *View) CarriesLabel(key string) bool { return v.from.Pipeline.Policy.Current().Carries(key) }
