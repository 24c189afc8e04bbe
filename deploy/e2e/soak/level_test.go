package soak

import "testing"

func TestOnlyALeakCountsAsGrowth(t *testing.T) {
	heap := gauge{name: "heap", slack: 10}
	for _, c := range []struct {
		name  string
		at    func(i int) int
		grows bool
	}{
		{"garbage between collections", func(i int) int { return 1000 + i%7*300 }, false},
		{"a slow leak under that garbage", func(i int) int { return 1000 + i%7*300 + 2*i }, true},
		{"a late burst", func(i int) int { return 1000 + i/85*5000 }, false},
	} {
		var samples []sample
		for i := range 90 {
			samples = append(samples, sample{heap: float64(c.at(i))})
		}
		if got := trends(samples); len(got) != 1 || got[0].grows() != c.grows {
			t.Errorf("%s: got %+v, want growth to be %t", c.name, got, c.grows)
		}
	}
}
