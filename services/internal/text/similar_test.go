package text

import (
	"strings"
	"testing"
)

func TestMisspelt(t *testing.T) {
	for pair, want := range map[string]bool{
		"front_end frontend": true, "Cart cart": true, "stcok stock": true, "paymnt payment": true, "checkaut checkout": true, "orders order": true,
		"web-v1 web-v2": false, "shard-a shard-b": false, "cache cache2": false, "api app": false, "blue green": false, " db": false,
	} {
		if a, b, _ := strings.Cut(pair, " "); Misspelt(a, b) != want || Misspelt(b, a) != want {
			t.Errorf("%s: want %t", pair, want)
		}
	}
}

func TestSimilar(t *testing.T) {
	valid := []string{"stock", "stock-canary", "cartservice", "db"}
	for name, want := range map[string]string{"stcok": "stock", "cart": "cartservice", "stock-svc": "stock", "payments": "", "mq": ""} {
		if got := Similar(name, valid); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
