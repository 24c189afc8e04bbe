package soak

import "testing"

func TestOnlyALeakCountsAsGrowth(t *testing.T) {
	heap, told := gauge{name: "heap", slack: 10}, gauge{name: "told", slack: 10, perIncident: 1}
	for _, c := range []struct {
		name  string
		gauge gauge
		at    func(i int) int
		grows bool
	}{
		{"garbage between collections", heap, func(i int) int { return 1000 + i%7*300 }, false},
		{"a slow leak under that garbage", heap, func(i int) int { return 1000 + i%7*300 + 2*i }, true},
		{"a late burst", heap, func(i int) int { return 1000 + i/85*5000 }, false},
		{"a record for each incident", told, func(i int) int { return 2 * i }, false},
		{"two for each", told, func(i int) int { return 4 * i }, true},
	} {
		var samples []sample
		for i := range 90 {
			samples = append(samples, sample{incidents: 2 * i, values: map[gauge]float64{c.gauge: float64(c.at(i))}})
		}
		if got := trends(samples); len(got) != 1 || got[0].grows() != c.grows {
			t.Errorf("%s: got %+v, want growth to be %t", c.name, got, c.grows)
		}
	}
}
