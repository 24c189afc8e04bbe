package event

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// String says it in words, as in "image 1.0 → 1.1". It leaves out the container.
func (f FieldChange) String() string {
	// A field that may hold a secret comes with a word in place of its values.
	if f.From == "" && slices.Contains([]string{"", "added", "removed", "changed"}, f.To) {
		return f.Field + " " + cmp.Or(f.To, "changed")
	}
	// Where only the tag differs, the repository is noise.
	tag := strings.LastIndexByte(f.From, ':') + 1
	if f.Field == "image" && !strings.Contains(f.From[tag:], "/") && strings.HasPrefix(f.To, f.From[:tag]) {
		f.From, f.To = f.From[tag:], f.To[tag:]
	}
	return fmt.Sprintf("%s %s → %s", f.Field, cmp.Or(f.From, "none"), cmp.Or(f.To, "none"))
}
