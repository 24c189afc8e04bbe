package watcher

import (
	"testing"
	"time"
)

func TestClockGoesOnAfterItIsSetBack(t *testing.T) {
	var clock steadyClock
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for _, step := range []struct{ wall, want time.Duration }{
		{0, 0}, {time.Minute, time.Minute}, {-time.Hour, time.Minute}, {-time.Hour + 5*time.Second, 65 * time.Second},
	} {
		if got := clock.read(noon.Add(step.wall)).Sub(noon); got != step.want {
			t.Errorf("with the wall clock at %s it reads %s, want %s", step.wall, got, step.want)
		}
	}
}
