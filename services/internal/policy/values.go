package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// Globs is a list of names in which * stands for any text and ? for one character.
type Globs []string

// Match reports whether any of the globs matches the whole name.
func (g Globs) Match(name string) bool {
	return slices.ContainsFunc(g, func(glob string) bool { return matchGlob(glob, name) })
}

func (g *Globs) check() error {
	for i, glob := range *g {
		if glob == "" || strings.ContainsAny(glob, `[]{}()^$|+\!, `) {
			return errAt(indexed("", i), "%q is not a name or a glob: only * and ? are special, and several go in a list", glob)
		}
	}
	return nil
}

// matchGlob differs from path.Match in that * spans the slash of a label key.
func matchGlob(glob, name string) bool {
	g, n, star, resume := 0, 0, -1, 0
	for n < len(name) {
		switch {
		case g < len(glob) && glob[g] == '*':
			star, resume = g, n
			g++
		case g < len(glob) && (glob[g] == '?' || glob[g] == name[n]):
			g, n = g+1, n+1
		case star >= 0:
			resume++
			g, n = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(glob[g:], "*") == ""
}

// Selector is a label selector as kubectl -l takes it. The zero value selects everything.
type Selector struct {
	parsed labels.Selector
}

// UnmarshalText parses the selector.
func (s *Selector) UnmarshalText(b []byte) error {
	parsed, err := labels.Parse(string(b))
	if err != nil {
		return fmt.Errorf("%q is not a label selector such as \"team=shop,tier!=dev\": %w", b, err)
	}
	s.parsed = parsed
	return nil
}

// MarshalText writes the selector as UnmarshalText reads it.
func (s Selector) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s Selector) String() string {
	if s.IsZero() {
		return ""
	}
	return s.parsed.String()
}

// IsZero reports whether the selector asks for nothing.
func (s Selector) IsZero() bool { return s.parsed == nil || s.parsed.Empty() }

// Matches reports whether the labels are selected.
func (s Selector) Matches(set map[string]string) bool {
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
