package redact

import (
	"slices"
	"strings"
	"testing"
)

func TestAWordFinderFindsWhatASearchForEachWouldFind(t *testing.T) {
	all := slices.Concat(knownShapes.hints.words, programNames.words, []string{"a", "aa"})
	finder := newWordFinder(all)
	for _, text := range append([]string{"", "aaa", "\xff@\x00", strings.Join(all, "")}, all...) {
		var got, want [][2]int
		for at, word := range finder.in(text) {
			got = append(got, [2]int{at, word})
		}
		for at := range len(text) {
			for i, word := range all {
				if strings.HasPrefix(text[at:], word) {
					want = append(want, [2]int{at, i})
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("in %q: got %v, want %v", text, got, want)
		}
	}
}

func TestOrdinaryLinesAreNotSplitIntoWords(t *testing.T) {
	log := strings.Repeat("2026-03-01 INFO [http-nio-8080] processed a local document, lazily\n", 50)
	if allocations := testing.AllocsPerRun(5, func() { New().Text(log) }); allocations > 5 {
		t.Errorf("a clean log took %v allocations", allocations)
	}
}
