package policy

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Match selects crashes and incidents, for a sink's match and exclude and for a silence. Every field that is set
// must hold, and of a list one entry. The zero Match selects everything.
type Match struct {
	Clusters   Globs     `yaml:"clusters" json:"clusters,omitempty"`
	Namespaces Globs     `yaml:"namespaces" json:"namespaces,omitempty"`
	Workloads  Workloads `yaml:"workloads" json:"workloads,omitempty"`
	Containers Globs     `yaml:"containers" json:"containers,omitempty"`
	// Labels is a Kubernetes label selector over the event's allow-listed labels.
	Labels string `yaml:"labels" json:"labels,omitempty"`
	// Causes holds for an incident that has had any of them.
	Causes []event.Cause `yaml:"causes" json:"causes,omitempty"`
	// Reasons holds for an incident whose diagnosis now has one of them. A crash has none. Only sinks have it.
	Reasons     []event.Reason `yaml:"reasons" json:"reasons,omitempty"`
	MinSeverity event.Severity `yaml:"minSeverity" json:"minSeverity,omitempty"`
	// Exact takes the names as they are and not as globs, and no Namespaces to mean that there is none. Only silences have it.
	Exact bool `yaml:"-" json:"exact,omitempty"`
	// Stored is set for a silence, whose workloads the api has already resolved: see selector.Stored.
	Stored bool `yaml:"-" json:"-"`
}

// IsZero reports whether no field is set.
func (m Match) IsZero() bool { return m.String() == "" }

// Validate names the first field that could never be evaluated.
func (m Match) Validate() error {
	for _, field := range m.globFields() {
		if err := field.globs.check(); err != nil && !m.Exact && (m.Stored || field.name != "workloads") {
			// The error is not wrapped, because its key path starts at the list, and the caller would read it as starting at the Match.
			return fmt.Errorf("%s: %s", field.name, err.Error())
		}
	}
	if _, err := labels.Parse(m.Labels); err != nil {
		return fmt.Errorf("labels: %q is not a label selector: %w", m.Labels, err)
	}
	for _, cause := range m.Causes {
		if cause == "" {
			return fmt.Errorf("causes: an entry is empty; name a cause such as %s", event.OOMKilled)
		}
		// A user's rules add causes, so only a built-in one in the wrong case is sure to be a mistake.
		for _, known := range event.Causes() {
			if cause != known && strings.EqualFold(string(cause), string(known)) {
				return fmt.Errorf("causes: %q is spelled %s", cause, known)
			}
		}
	}
	for _, reason := range m.Reasons {
		if !slices.Contains(event.Reasons(), reason) {
			return fmt.Errorf("reasons: %q is not the reason of any diagnosis%s", reason, nearest(string(reason), words(event.Reasons())))
		}
	}
	if m.MinSeverity != "" && m.MinSeverity.Rank() == 0 {
		return fmt.Errorf("minSeverity: %q is not info, warning or critical", m.MinSeverity)
	}
	return nil
}

// Matches reports whether the event is selected, in whole or in part.
func (m Match) Matches(e event.Event) bool { return m.Mismatch(e) == "" }

// Mismatch says why the event is not selected. It is empty when it is.
func (m Match) Mismatch(e event.Event) string {
	_, why := m.Compile().Select(e)
	return why
}

// String lists the fields that are set, such as "namespaces=shop-* causes=OOMKilled".
func (m Match) String() string {
	var parts []string
	for _, field := range m.globFields() {
		if len(field.globs) > 0 {
			parts = append(parts, field.name+"="+strings.Join(field.globs, ","))
		}
	}
	if strings.TrimSpace(m.Labels) != "" {
		parts = append(parts, fmt.Sprintf("labels=%q", m.Labels))
	}
	if len(m.Causes) > 0 {
		parts = append(parts, "causes="+strings.Join(words(m.Causes), ","))
	}
	if len(m.Reasons) > 0 {
		parts = append(parts, "reasons="+strings.Join(words(m.Reasons), ","))
	}
	if m.MinSeverity != "" {
		parts = append(parts, "minSeverity="+string(m.MinSeverity))
	}
	return strings.Join(parts, " ")
}

func words[T ~string](values []T) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = string(value)
	}
	return all
}

type globField struct {
	name  string
	globs Globs
}

func (m Match) globFields() []globField {
	return []globField{{"clusters", m.Clusters}, {"namespaces", m.Namespaces}, {"workloads", Globs(m.Workloads)}, {"containers", m.Containers}}
}
