package share

import (
	"slices"
	"testing"
)

func TestANewerReplicaKeepsItsClaimsAndIsLeftNoOtherUnit(t *testing.T) {
	units := []string{"0", "1"}
	newer := entry{Version: entryVersion + 1, Offers: units, Claims: units[:1]}.understood()
	if !slices.Equal(newer.Claims, units[:1]) {
		t.Errorf("claims %v, want them kept", newer.Claims)
	}
	if owners := divide(map[string]entry{"newer": newer, "ours": {Version: entryVersion, Offers: units}}); owners["1"] != "ours" {
		t.Errorf("owners %v, want the unclaimed unit to be ours", owners)
	}
}
