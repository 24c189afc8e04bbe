package recordtest

import (
	"reflect"
	"strings"
	"testing"
)

type inner struct {
	Count int `json:"count"`
}

func TestEveryChangeToAStoredNameIsNamed(t *testing.T) {
	const pinned = ".name string\n.Inner.count int\nretired .old bool\n"
	for want, value := range map[string]reflect.Type{
		"": reflect.TypeFor[struct {
			RenamedInGo string `json:"name"`
			inner       `pack:"Inner"`
		}](),
		`".name string" is no longer read`: reflect.TypeFor[struct {
			Name  string `json:"title"`
			inner `pack:"Inner"`
		}](),
		".name int": reflect.TypeFor[struct {
			Name  int `json:"name"`
			inner `pack:"Inner"`
		}](),
		".inner(unnamed) goes by its name in Go": reflect.TypeFor[struct {
			Name string `json:"name"`
			inner
		}](),
		".old is retired": reflect.TypeFor[struct {
			Name  string `json:"name"`
			Old   int    `json:"old"`
			inner `pack:"Inner"`
		}](),
	} {
		problems, unpinned := compare(names(value, "", true), pinned)
		got := strings.Join(append(problems, unpinned...), "\n")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
}
