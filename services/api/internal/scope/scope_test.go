package scope

import (
	"slices"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/selector"
)

func words(letters string, most int) []string {
	all := []string{""}
	for i := 0; len(all[i]) < most; i++ {
		for _, letter := range letters {
			all = append(all, all[i]+string(letter))
		}
	}
	return all[1:]
}

func TestGlobsAreComparedByTheNamesThatTheyMatch(t *testing.T) {
	globs, names := words("ab*?", 3), words("ab", 6)
	for _, granted := range globs {
		s := Scope{{Clusters: []string{all}, Namespaces: []string{granted}}}
		for _, asked := range globs {
			some := func(owned bool) bool {
				return slices.ContainsFunc(names, func(name string) bool { return selector.Glob(asked, name) && s.Owns("c", name) == owned })
			}
			if s.Contains("c", asked) && some(false) {
				t.Errorf("%s is said to contain %s", granted, asked)
			}
			if got := s.Overlaps(nil, []string{asked}); got != some(true) {
				t.Errorf("%s overlaps %s: %v", granted, asked, got)
			}
		}
		if s.Owns("c", "") != (granted == all) || s.Contains("c", "") != (granted == all) || !s.Sees("c", "") {
			t.Errorf("%s is wrong about nodes", granted)
		}
	}
}
