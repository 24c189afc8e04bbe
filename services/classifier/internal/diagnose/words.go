package diagnose

import (
	"slices"
	"strings"
)

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// prefixed is empty for an empty text, so that a sentence can leave out what is not known.
func prefixed(prefix, s string) string {
	if s == "" {
		return ""
	}
	return prefix + s
}
