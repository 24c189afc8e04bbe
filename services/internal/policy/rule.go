package policy

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Rule turns Kubernetes Events into a cause of the user's own.
type Rule struct {
	Cause event.Cause `yaml:"cause"`
	Match EventMatch  `yaml:"match"`
	// For is how long matching Events must keep coming first. Zero raises the cause on the first one.
	For time.Duration `yaml:"for"`
	// Until matches the Event on the same object that ends the cause.
	Until *EventMatch `yaml:"until"`
	// QuietFor ends the cause when no Event has matched for so long and the object is well. It defaults to
	// ten minutes, or with Until to a day.
	QuietFor time.Duration `yaml:"quietFor"`
	// Severity is the least that the incident has. Empty leaves it to the built-in rule.
	Severity event.Severity `yaml:"severity"`
}

// EventMatch selects Kubernetes Events. Every field that is set must match.
type EventMatch struct {
	Kind   string `yaml:"kind"`
	Reason string `yaml:"reason"`
}

// Matches reports whether an Event on an object of that kind is selected.
func (m *EventMatch) Matches(kind, reason, message string) bool {
	return (m.Kind == "" || m.Kind == kind) && (m.Reason == "" || m.Reason == reason)
}
