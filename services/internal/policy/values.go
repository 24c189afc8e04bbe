package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/services/internal/selector"
)

// Globs is a list of names in which * stands for any text and ? for one character.
type Globs []string

// Match reports whether any of the globs matches the whole name.
func (g Globs) Match(name string) bool {
	return slices.ContainsFunc(g, func(glob string) bool { return selector.Glob(glob, name) })
}

func (g *Globs) check() error {
	for i, glob := range *g {
		if err := selector.CheckGlob(glob); err != nil {
			return errAt(indexed("", i), "%w", err)
		}
	}
	return nil
}

// Workloads is a list of workload selectors.
type Workloads []string

func (w *Workloads) check() error {
	for i, text := range *w {
		if _, err := selector.ParsePolicy(text); err != nil {
			return errAt(indexed("", i), "%w", err)
		}
	}
	return nil
}

// compile joins the selectors. One that does not parse selects nothing.
func (w Workloads) compile() (all selector.Selector) {
	for _, text := range w {
		readings, err := selector.ParsePolicy(text)
		if err != nil {
			readings = selector.Selector{{Name: text, Exact: true}}
		}
		all = append(all, readings...)
	}
	return all
}

// LabelSelector is a label selector as kubectl -l takes it. The zero value selects everything.
type LabelSelector struct {
	parsed labels.Selector
}

// UnmarshalText parses the selector.
func (s *LabelSelector) UnmarshalText(b []byte) error {
	parsed, err := labels.Parse(string(b))
	if err != nil {
		return fmt.Errorf("%q is not a label selector such as \"team=shop,tier!=dev\": %w", b, err)
	}
	s.parsed = parsed
	return nil
}

// MarshalText writes the selector as UnmarshalText reads it.
func (s LabelSelector) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s LabelSelector) String() string {
	if s.IsZero() {
		return ""
	}
	return s.parsed.String()
}

// IsZero reports whether the selector asks for nothing.
func (s LabelSelector) IsZero() bool { return s.parsed == nil || s.parsed.Empty() }

// Matches reports whether the labels are selected.
func (s LabelSelector) Matches(set map[string]string) bool {
	return s.IsZero() || s.parsed.Matches(labels.Set(set))
}

// Pattern is a regular expression in RE2 syntax. Regexp is nil if none was given.
type Pattern struct {
	Regexp *regexp.Regexp
}

// UnmarshalText compiles the pattern.
func (p *Pattern) UnmarshalText(b []byte) (err error) {
	p.Regexp, err = regexp.Compile(string(b))
	return err
}

// MarshalText writes the pattern, which is empty if none was given.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

func (p Pattern) String() string {
	if p.Regexp == nil {
		return ""
	}
	return p.Regexp.String()
}

// Switch is on or off.
type Switch bool

// UnmarshalText reads on and off, and the other ways in which YAML says them.
func (s *Switch) UnmarshalText(b []byte) error {
	switch strings.ToLower(string(b)) {
	case "on", "true", "yes":
		*s = true
	case "off", "false", "no":
		*s = false
	default:
		return errors.New("must be on or off")
	}
	return nil
}
