package objects

import (
	"slices"
	"testing"
	"time"
)

func TestARecordingsTimeGoesOnWhenItsClockIsSetBack(t *testing.T) {
	start := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct{ seconds, want []int }{
		"an hour back":   {[]int{0, 60, -3540, -3480, -3000, 600}, []int{0, 60, 60, 120, 600, 4200}},
		"merged watches": {[]int{0, 60, 58, 61}, []int{0, 60, 60, 61}},
		"one stray line": {[]int{0, 60, -3540, 70}, []int{0, 60, 60, 70}},
	} {
		var clock clock
		var got []int
		for _, s := range c.seconds {
			clock.follow(start.Add(time.Duration(s) * time.Second))
			got = append(got, int(clock.now.Sub(start).Seconds()))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
