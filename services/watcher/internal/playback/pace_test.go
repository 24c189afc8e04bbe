package playback

import (
	"testing"
	"time"
)

func TestTheDemoDwellsOnItsOutageAndEndsAtThePresent(t *testing.T) {
	p, err := Open(Demo, 0)
	if err != nil {
		t.Fatal(err)
	}
	length := p.end.Sub(p.start)
	for played, recorded := range map[time.Duration]time.Duration{
		0: 0, 3 * time.Second: 52 * time.Second, 9500 * time.Millisecond: 73500 * time.Millisecond,
		20 * time.Second: length, 25 * time.Second: length + 5*time.Second,
	} {
		if p.pace.recorded(played) != recorded || p.pace.played(recorded) != played {
			t.Errorf("after %s it is at %s, and it reaches %s after %s", played, p.pace.recorded(played), recorded, p.pace.played(recorded))
		}
	}
}

func TestARecordingOfOneMomentPlaysAtOnce(t *testing.T) {
	if got := evenPace(0, 0).recorded(time.Second); got != time.Second {
		t.Errorf("got %s", got)
	}
}
