package bus_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/bus"
)

func TestGiveWayPausesOnceForABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var way bus.GiveWay
		for range 2 {
			began := time.Now()
			for range 1000 {
				way.Pause(bus.ReaderWait)
				time.Sleep(time.Millisecond)
			}
			if paused := time.Since(began) - time.Second; paused != 10*time.Millisecond {
				t.Errorf("paused for %s", paused)
			}
			time.Sleep(time.Second)
		}
	})
}
