package selector

import (
	"fmt"
	"slices"
	"strings"
)

// IsGlob reports whether the text has a * or a ? in it.
func IsGlob(text string) bool { return strings.ContainsAny(text, "*?") }

// CheckGlob refuses text that was probably meant as a regular expression or a list.
func CheckGlob(glob string) error {
	if glob == "" || strings.ContainsAny(glob, "[]{}()^$|+\\!, \x00") {
		return fmt.Errorf("%.100q is not a name or a glob: only * and ? are special, and several go in a list", glob)
	}
	return nil
}

// Granted reports whether any of a grant's globs reaches the name. There, a lone "*" also reaches an absent one.
func Granted(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return glob == "*" || Glob(glob, name) })
}

// Glob reports whether the glob matches the whole name. An absent name, such as a node's namespace, matches not even "*".
// Unlike in path.Match, a * also spans the slash of a label key.
func Glob(glob, name string) bool {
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
	return name != "" && strings.Trim(glob[g:], "*") == ""
}
