package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestAccessAndProxyNameTheirMistakes(t *testing.T) {
	const shop = `{name: shop, token: "${TEST_UNSET_TOKEN}", namespaces: [shop]}`
	for source, want := range map[string]string{
		`access: [` + shop + `]`:                                         "<nil>",
		`access: [` + shop + `, ` + shop + `]`:                           `access[1].name: another grant is named "shop"`,
		`access: [{name: a, token: t}]`:                                  "access[0].namespaces: is required",
		`access: [{name: a, namespaces: [a]}]`:                           "access[0]: needs a token or groups",
		`access: [{token: t, namespaces: [a]}]`:                          "access[0].name: needs 1 to 63",
		`access: [{name: write-token, token: t, namespaces: [a]}]`:       "is taken",
		`access: [{name: a, token: t, namespaces: [Shop]}]`:              "access[0].namespaces[0]: \"Shop\" can match no namespace",
		`access: [{name: a, token: t, clusters: [], namespaces: [a]}]`:   "access[0].clusters: is empty",
		`access: [{name: a, groups: ["cn=a,dc=b"], namespaces: [shop]}]`: "can match no group",
		`proxy: {userHeader: X-User}`:                                    "proxy.from: is required",
		`proxy: {from: [0.0.0.0/0]}`:                                     "would let anyone claim any group",
		`proxy: {from: [localhost]}`:                                     "is not an address",
		`proxy: {from: ["::1"], userHeader: "X User"}`:                   "proxy.userHeader",
	} {
		if _, err := Parse("policy.yaml", []byte(source)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestAccessWarnings(t *testing.T) {
	const grants = "\naccess: [{name: a, groups: [devs], namespaces: [a]}]"
	for source, want := range map[string]string{
		"proxy: {from: [127.0.0.1/32]}" + grants: "[]",
		"proxy: {from: [10.0.0.0/8]}" + grants:   "can claim any group",
		"proxy: {from: [127.0.0.1/32]}":          "no grant under access has groups",
		grants:                                   "because proxy is not set",
	} {
		p, err := Parse("policy.yaml", []byte(source))
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(p.AccessWarnings()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", source, got, want)
		}
	}
}
