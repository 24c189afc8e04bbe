package access

import (
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func TestTokenThatCannotBeUsedHoldsUpNoOtherChange(t *testing.T) {
	var g Guard
	load := func(grants string) error {
		p, err := policy.Parse("policy.yaml", []byte("access: ["+grants+"]"))
		if err != nil {
			t.Fatal(err)
		}
		return g.Load(p)
	}
	if err := load(`{name: old, token: old, namespaces: [a]}`); err != nil {
		t.Fatal(err)
	}
	if load(`{name: unset, token: "${TEST_UNSET_TOKEN}", namespaces: [a]}, {name: new, token: new, namespaces: [a]}`) == nil {
		t.Error("the unset variable was not reported")
	}
	for token, want := range map[string]string{"old": "", "": "", "${TEST_UNSET_TOKEN}": "", "new": "new"} {
		if got := g.current().byToken(token).Name(); got != want {
			t.Errorf("token %q lets in %q, want %q", token, got, want)
		}
	}
}
