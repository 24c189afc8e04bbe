package text

import (
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// maxName is longer than any label's value or Service's name. The distance between two words costs the product of their lengths.
const maxName = 64

// Misspelt reports whether two names differ only in case and punctuation, in one letter, or in two that changed places.
// A different digit makes another name, such as another version's.
func Misspelt(a, b string) bool {
	if len(a) > maxName || len(b) > maxName {
		return false
	}
	a, b = only(a, isAlphanumeric), only(b, isAlphanumeric)
	// Among short names, and names that end in a letter of their own as shards do, one letter is no slip.
	const shortest = 4
	if a == b || min(len(a), len(b)) < shortest {
		return a == b
	}
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	a, b = a[same:], b[same:]
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:]
	replaced := len(a) > 1 && len(b) > 1 && a[1:] == b[1:]
	dropped := a != "" && a[1:] == b || b != "" && b[1:] == a
	return (swapped || replaced || dropped) && only(a, unicode.IsDigit) == only(b, unicode.IsDigit)
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func only(s string, keep func(rune) bool) string {
	return strings.Map(func(r rune) rune {
		if keep(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, s)
}

// Similar returns the valid name that is most like a wrong one. Unlike Nearest, it is empty if none is much like it.
func Similar(name string, valid []string) string {
	if len(name) > maxName {
		return ""
	}
	best, least := "", 0
	for _, candidate := range valid {
		if len(candidate) > maxName {
			continue
		}
		distance := levenshtein.ComputeDistance(name, candidate)
		shorter := min(len(name), len(candidate))
		switch {
		case Misspelt(name, candidate):
			distance = 0
		case 4*distance > shorter && (shorter < 4 || !strings.HasPrefix(name, candidate) && !strings.HasPrefix(candidate, name)):
			continue
		}
		if best == "" || distance < least || distance == least && candidate < best {
			best, least = candidate, distance
		}
	}
	return best
}
