package service

import (
	"slices"
	"testing"
)

func TestMemoryIsReturnedAfterEachBurstAndOnceMoreWhenAllIsCalm(t *testing.T) {
	var heap bursts
	var total uint64
	var returned []int
	busy := []uint64{100, 40, 5, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 8, 0, 20, 0, 50, 0, 0}
	for second, mebibytes := range append(busy, make([]uint64, 60)...) {
		if total += mebibytes << 20; heap.over(total, 128<<20) {
			returned = append(returned, second)
		}
	}
	if want := []int{3, 18, 30}; !slices.Equal(returned, want) {
		t.Errorf("returned in seconds %v, want %v", returned, want)
	}
}

func TestALargeHeapGetsLessHeadroom(t *testing.T) {
	for mebibytes, want := range map[uint64]int{0: 40, 50: 40, 288: 25, 4000: 20} {
		if got := Lean.percent(mebibytes << 20); got != want {
			t.Errorf("%d MiB: got %d%%, want %d%%", mebibytes, got, want)
		}
	}
}
