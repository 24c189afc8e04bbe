package text

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest suggests the valid word that is most like a wrong one, as a clause to end a message with.
func Nearest(word string, valid []string) string {
	// A long word is no typo, and the distance costs the product of the lengths.
	word = strings.ToLower(word[:min(len(word), 64)])
	best, least := "", 0
	for _, candidate := range valid {
		lower := strings.ToLower(candidate)
		distance := 2 * levenshtein.ComputeDistance(word, lower)
		if len(word) > 2 && (strings.Contains(lower, word) || strings.Contains(word, lower)) {
			distance = min(distance, 3)
		}
		if best == "" || distance < least {
			best, least = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", best)
}
