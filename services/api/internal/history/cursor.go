package history

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// cursor is a place in a list of incidents or outages. The zero value is before the first.
type cursor struct {
	openedAt int64
	id       string
}

func (i *incident) cursor() cursor { return cursor{i.openedAt, i.id} }

func newestFirst(a, b cursor) int {
	return cmp.Or(cmp.Compare(b.openedAt, a.openedAt), strings.Compare(a.id, b.id))
}

func parseCursor(value string) (cursor, error) {
	if value == "" {
		return cursor{}, nil
	}
	opened, id, _ := strings.Cut(value, ".")
	at, err := strconv.ParseInt(opened, 10, 64)
	if err != nil || id == "" {
		return cursor{}, ErrBadCursor
	}
	return cursor{at, id}, nil
}

// cut returns one page of the items, which it reorders, and the continue value for the next if there is one.
func cut[T any](items []T, place func(T) cursor, after cursor, limit int) (_ []T, next string) {
	items = slices.DeleteFunc(items, func(item T) bool { return after.id != "" && newestFirst(place(item), after) <= 0 })
	slices.SortFunc(items, func(a, b T) int { return newestFirst(place(a), place(b)) })
	if len(items) <= limit {
		return items, ""
	}
	last := place(items[limit-1])
	return items[:limit], fmt.Sprintf("%d.%s", last.openedAt, last.id)
}
