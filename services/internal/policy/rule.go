package policy

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Rule turns Kubernetes Events into a cause: one of the user's own, or a built-in one.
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

// causeName is what Kubernetes asks of an Event's reason, which a cause becomes.
var causeName = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,62}$`)

func (r *Rule) check() error {
	switch {
	case r.Cause == "":
		return errAt("cause", "is required")
	case !causeName.MatchString(string(r.Cause)):
		return errAt("cause", "%q is not a valid Event reason: use up to 63 letters and digits in UpperCamelCase, such as RoleCheckFailed", r.Cause)
	case r.Cause == "Recovered" || r.Cause == event.MonitorBlind:
		return errAt("cause", "%q is reserved for crashfeed itself; choose another name", r.Cause)
	case r.Match.check() != nil:
		return errAt("match", "is required")
	}
	switch {
	case r.QuietFor > 0:
	case r.Until != nil:
		r.QuietFor = 24 * time.Hour
	default:
		r.QuietFor = 10 * time.Minute
	}
	return nil
}

// EventMatch selects Kubernetes Events. Every field that is set must match.
type EventMatch struct {
	Kind    string  `yaml:"kind"`
	Reason  string  `yaml:"reason"`
	Message Pattern `yaml:"message"`
	// JSON holds the wanted values of a JSON object in the message, by dotted path.
	JSON map[string]string `yaml:"json"`
}

func (m *EventMatch) check() error {
	if m.Reason == "" && m.Message.Regexp == nil && len(m.JSON) == 0 {
		return errors.New("needs a reason, a message or json, or it would match every Event")
	}
	return nil
}

// Matches reports whether an Event on an object of that kind is selected.
func (m *EventMatch) Matches(kind, reason, message string) bool {
	return (m.Kind == "" || strings.EqualFold(m.Kind, kind)) && (m.Reason == "" || m.Reason == reason) &&
		(m.Message.Regexp == nil || m.Message.Regexp.MatchString(message)) && (len(m.JSON) == 0 || m.matchesJSON(message))
}

// maxObjects bounds the braces in one message at which an object is looked for.
const maxObjects = 16

func (m *EventMatch) matchesJSON(message string) bool {
	for range maxObjects {
		start := strings.IndexByte(message, '{')
		if start < 0 {
			break
		}
		var object json.RawMessage
		if json.NewDecoder(strings.NewReader(message[start:])).Decode(&object) == nil && m.matchesObject(object) {
			return true
		}
		message = message[start+max(1, len(object)):]
	}
	return false
}

func (m *EventMatch) matchesObject(object json.RawMessage) bool {
	for path, want := range m.JSON {
		if !holds(object, path, want) {
			return false
		}
	}
	return true
}

// holds reports whether the value at a dotted path reads as want. Keys may have dots of their own.
func holds(value json.RawMessage, path, want string) bool {
	if path == "" {
		var s string
		return string(value) == want || value[0] == '"' && json.Unmarshal(value, &s) == nil && s == want
	}
	children := map[string]json.RawMessage{}
	var items []json.RawMessage
	if json.Unmarshal(value, &children) != nil && json.Unmarshal(value, &items) != nil {
		return false
	}
	for i, item := range items {
		children[strconv.Itoa(i)] = item
	}
	for key, child := range children {
		if rest, ok := strings.CutPrefix(path+".", key+"."); ok && holds(child, strings.TrimSuffix(rest, "."), want) {
			return true
		}
	}
	return false
}
