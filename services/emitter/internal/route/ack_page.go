package route

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
)

// MembersOf finds, among a sink's stored pages, the one that has a handle. It returns that page's name and its incidents,
// with those that have ended as far as they are still stored. The name is empty if there is no such page.
func MembersOf(pages []Page, handle sink.Handle) (name string, members []*event.Incident) {
	i := slices.IndexFunc(pages, func(p Page) bool { return handle != "" && p.Handle == handle })
	if i < 0 {
		return "", nil
	}
	name = pages[i].Name()
	for j, page := range pages {
		if m := page.owner(); m.Latest != nil && m.Latest.Incident != nil && (j == i && !page.Left || m.FoldedInto == name) {
			members = append(members, m.Latest.Incident)
		}
	}
	return name, members
}
