package share

import (
	"maps"
	"slices"
	"strings"
)

const entryVersion = 1

// entry is what a replica tells the others. Every later version keeps the meaning of Claims.
type entry struct {
	Version int      `json:"v"`
	Offers  []string `json:"offers"`
	Claims  []string `json:"claims"`
}

// understood respects the claims of a newer release, but leaves no unit to it on the strength of an offer.
func (e entry) understood() entry {
	if e.Version > entryVersion {
		e.Offers = nil
	}
	return e
}

// divide names each unit's owner. Units that the same replicas offer are spread evenly over those,
// and as few as possible move.
func divide(entries map[string]entry) map[string]string {
	offering, claimant := map[string][]string{}, map[string]string{}
	for _, id := range slices.Sorted(maps.Keys(entries)) {
		for _, unit := range entries[id].Offers {
			offering[unit] = append(offering[unit], id)
		}
		for _, unit := range entries[id].Claims {
			if claimant[unit] == "" {
				claimant[unit] = id
			}
		}
	}
	pools := map[string][]string{}
	for _, unit := range slices.Sorted(maps.Keys(offering)) {
		pool := strings.Join(offering[unit], " ")
		pools[pool] = append(pools[pool], unit)
	}
	owners := make(map[string]string, len(offering))
	for _, units := range pools {
		ids := offering[units[0]]
		room := map[string]int{}
		for i := range units {
			room[ids[i%len(ids)]]++
		}
		var loose []string
		for _, unit := range units {
			if id := claimant[unit]; room[id] > 0 {
				owners[unit] = id
				room[id]--
			} else {
				loose = append(loose, unit)
			}
		}
		for _, id := range ids {
			for _, unit := range loose[:room[id]] {
				owners[unit] = id
			}
			loose = loose[room[id]:]
		}
	}
	return owners
}
