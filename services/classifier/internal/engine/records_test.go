package engine

import (
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/pack/packtest"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

func keepsEveryField[T any](t *testing.T) {
	t.Helper()
	packtest.RoundTrip(t, packtest.Full[T](), record.Pack, record.Decode)
}

func TestRecordsKeepEveryField(t *testing.T) {
	keepsEveryField[source](t)
	keepsEveryField[workload](t)
	keepsEveryField[pod](t)
	keepsEveryField[node](t)
	keepsEveryField[tally](t)
	keepsEveryField[record.Source](t)
	keepsEveryField[record.Verdicts](t)
	keepsEveryField[event.Event](t)
}
