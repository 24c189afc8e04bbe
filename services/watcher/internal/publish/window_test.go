package publish

import (
	"context"
	"testing"
	"time"
)

// The server stores what all partitions send in one queue, whether or not they still wait for it.
func TestASlowServerIsNotSwampedWithRepeats(t *testing.T) {
	const partitions, backlog = 16, 2000
	for _, each := range []time.Duration{10 * time.Microsecond, 2 * time.Millisecond, 40 * time.Millisecond, 200 * time.Millisecond} {
		size, sent, acked := window(maxBatch), 0, 0
		var queued time.Duration
		for acked < backlog && sent < 10*backlog {
			sent += int(size)
			queued += partitions * time.Duration(size) * each
			took, err := queued, error(nil)
			if took > ackTimeout {
				took, err = ackTimeout, context.DeadlineExceeded
			} else {
				acked += int(size)
			}
			queued -= took
			size = size.after(int(size), took, err)
		}
		if sent-acked > backlog/2 {
			t.Errorf("at %s a snapshot, %d were sent for %d to be acknowledged", each, sent, acked)
		}
	}
}

func TestAWindowGrowsOnlyWhileItIsFilled(t *testing.T) {
	size := firstWindow.after(1, time.Millisecond, nil)
	if size != firstWindow {
		t.Errorf("one snapshot made it %d", size)
	}
	for range 6 {
		size = size.after(int(size), time.Millisecond, nil)
	}
	if size != maxBatch {
		t.Errorf("a quick server got to %d, want %d", size, maxBatch)
	}
}
