package kubecache

import (
	"maps"
	"strings"
	"testing"
)

func TestALabelSetHoldsWhateverAFileMay(t *testing.T) {
	labels := map[string]string{"": "no key", "a=b": "c\nd=e", "empty": "", "long": strings.Repeat("x", 300)}
	set := labelSetOf(labels)
	if !maps.Equal(set.asMap(), labels) || set != labelSetOf(maps.Clone(labels)) {
		t.Errorf("got %q", set.asMap())
	}
	for key, want := range map[string]bool{"empty": true, "a=b": true, "a": false, "d": false} {
		if _, has := set.get(key); has != want {
			t.Errorf("has %q: got %t", key, has)
		}
	}
}

func TestTheNearerLabelWins(t *testing.T) {
	near, far := labelSetOf(map[string]string{"team": "pay", "app": ""}), labelSetOf(map[string]string{"team": "shop", "app": "web", "tier": "1"})
	if got := near.over(far).asMap(); !maps.Equal(got, map[string]string{"team": "pay", "app": "", "tier": "1"}) {
		t.Errorf("got %q", got)
	}
	if far.over(near) != far || far.over("") != far || labelSet("").over(far) != far {
		t.Error("a set that adds nothing has changed the result")
	}
}
