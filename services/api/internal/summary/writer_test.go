package summary

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func TestHistoryIsFilledFromWhatNATSHoldsAndOutlastsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	old, lost, over := incident("old", "shop", "db", 20*day), incident("lost", "shop", "web", 2*day), incident("over", "shop", "cart", day)
	r.publish(old, lost, over, ended(over, event.Recovered, time.Minute))
	events := r.stream(bus.EventsStream)
	check(t, events.Purge(t.Context(), jetstream.WithPurgeSequence(2)))
	old.AsOf, old.CrashCount = start, 40
	r.list(old)
	first := r.start(true)
	eventually(t, "the open incident is counted", func() bool { return first.total().Crashes == 42 })
	begins := r.stream(bus.EventsStream).CachedInfo().State.FirstTime.Truncate(time.Second)
	equal(t, "where the data begins", first.report(everything(client.ByCause)).Begins, begins)
	first.stop()

	// The end of one incident goes with the stream.
	check(t, r.bus.JS.DeleteStream(t.Context(), bus.EventsStream))
	check(t, r.bus.Ensure(t.Context()))
	r.open.Delete("lost")
	r.publish(incident("new", "shop", "cart", 0))
	total := r.start(true).total()
	equal(t, "incidents, open, recovered", []int{total.Incidents, total.Open, total.Recovered}, []int{4, 2, 1})
}

// A backup takes one stream after another, so HISTORY may know of more events than EVENTS has, or of fewer.
func TestAReportIsWholeAfterARestore(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// kept is the first of the three events that has not expired.
		kept          uint64
		first, second string
		// between says that an incident ends while the backup runs.
		between bool
	}{
		"at rest":                {2, bus.EventsStream, bus.HistoryStream, false},
		"after a quiet week":     {4, bus.EventsStream, bus.HistoryStream, false},
		"with HISTORY ahead":     {2, bus.EventsStream, bus.HistoryStream, true},
		"with HISTORY behind":    {2, bus.HistoryStream, bus.EventsStream, true},
		"ahead of a quiet week":  {4, bus.EventsStream, bus.HistoryStream, true},
		"behind in a quiet week": {4, bus.HistoryStream, bus.EventsStream, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			old, recent := incident("old", "shop", "db", 20*day), incident("recent", "bank", "web", 8*day)
			r.publish(old, ended(old, event.Recovered, time.Hour), recent)
			on := r.start(true)
			on.total()
			check(t, r.stream(bus.EventsStream).Purge(t.Context(), jetstream.WithPurgeSequence(c.kept)))
			restoreFirst := bustest.BackUp(t, r.bus, c.first)
			if c.between {
				r.publish(ended(recent, event.Recovered, 8*day))
			}
			before := on.report(everything(client.ByWorkload))
			equal(t, "where the data begins", before.Begins, old.OpenedAt)
			restoreSecond := bustest.BackUp(t, r.bus, c.second)
			on.stop()

			restoreFirst()
			restoreSecond()
			on = r.start(true)
			equal(t, "the report", on.report(everything(client.ByWorkload)), before)
			r.publish(incident("new", "shop", "cart", 0))
			equal(t, "incidents, with a new one", on.total().Incidents, 3)
		})
	}
}

func TestEventsThatLeftANewStreamUnreadAreAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	old := incident("old", "shop", "db", 20*day)
	r.publish(old, ended(old, event.Recovered, time.Hour))
	on := r.start(true)
	on.total()
	on.stop()
	check(t, r.bus.JS.DeleteStream(t.Context(), bus.EventsStream))
	check(t, r.bus.Ensure(t.Context()))
	r.publish(incident("unread", "shop", "web", 9*day), incident("new", "shop", "cart", 0))
	check(t, r.stream(bus.EventsStream).Purge(t.Context(), jetstream.WithPurgeSequence(2)))
	begins := r.stream(bus.EventsStream).CachedInfo().State.FirstTime.Truncate(time.Second)
	equal(t, "where the data begins", r.start(true).report(everything(client.ByCause)).Begins, begins)
}

func TestEachIncidentHasOneSummaryThroughRestartsAndHandOvers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	published := 0
	publish := func() {
		for range 20 {
			inc := incident(fmt.Sprint("i", published), "shop", "cart", time.Hour)
			r.publish(inc, ended(inc, event.Recovered, time.Minute), inc)
			published++
		}
	}
	expect := func(on *replica) {
		t.Helper()
		total := on.total()
		equal(t, "incidents, recovered, crashes, stored", []int{total.Incidents, total.Recovered, total.Crashes, r.stored()},
			[]int{published, published, published, published})
	}
	a := r.start(false)
	publish()
	expect(a)
	b := r.start(false)
	publish()
	a.stop()
	publish()
	expect(b)

	overlapping := r.start(true)
	publish()
	expect(overlapping)
	overlapping.stop()

	cutPower := r.nats.Checkpoint(bus.HistoryStream)
	eventually(t, "NATS is back", func() bool { return r.bus.Connected() == nil })
	publish()
	expect(b)
	cutPower()
	eventually(t, "NATS is back", func() bool { return r.bus.Connected() == nil })
	publish()
	expect(b)
}

func TestADeletedStreamIsMadeAndFilledAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.publish(incident("a", "shop", "cart", time.Hour))
	on := r.start(true)
	equal(t, "before", on.total().Incidents, 1)
	check(t, r.bus.JS.DeleteStream(t.Context(), bus.HistoryStream))
	r.publish(incident("b", "shop", "web", time.Hour))
	equal(t, "after", []int{on.total().Incidents, r.stored()}, []int{2, 2})
}

func TestAcksAndFoldsAreKeptEvenIfTheyComeFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	books, err := ledger.Open(t.Context(), r.bus)
	check(t, err)
	host, member := incident("host", "data", "db", time.Hour), incident("member", "shop", "cart", time.Hour)
	for _, d := range []client.Delivery{
		{IncidentID: "host", Sink: "pager", EventType: event.TypeUpdated, Outcome: client.Folded, FoldedInto: "host"},
		{IncidentID: "member", Sink: "chat", EventType: event.TypeOpened, Outcome: client.Folded, FoldedInto: "host"},
		{IncidentID: "member", Sink: "chat", EventType: event.TypeUpdated, Outcome: client.Delivered},
		{IncidentID: "member", Sink: "quiet", EventType: event.TypeOpened, Outcome: client.Silenced},
		{IncidentID: "member", Sink: "pager", EventType: event.TypeOpened, Outcome: client.Folded, FoldedInto: "host"},
		{IncidentID: "member", Sink: "pager", EventType: event.TypeUpdated, Outcome: client.Folded, FoldedInto: "host"},
		{IncidentID: "member", Sink: "pager", EventType: event.TypeResolved, Outcome: client.Delivered},
	} {
		check(t, books.NoteDelivery(d))
	}
	ack, err := books.Acknowledge(t.Context(), []*event.Incident{host}, ledger.AckRequest{As: "ops"})
	check(t, err)
	check(t, books.Unacknowledge(t.Context(), []*event.Incident{host}, ledger.AckRequest{As: "ops"}))
	on := r.start(true)
	eventually(t, "both are stored", func() bool { return r.stored() == 2 })
	equal(t, "before any event", on.total(), client.ReportFigures{})

	r.publish(host, member)
	eventually(t, "the ack and the fold count", func() bool { total := on.total(); return total.Acknowledged == 1 && total.PagesSaved == 1 })
	equal(t, "time to acknowledge", on.total().TimeToAcknowledge.MedianSeconds, int(ack.At.Unix()-host.OpenedAt.Unix()))
}

func TestAChangedKeepTakesEffect(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	file := filepath.Join(t.TempDir(), "policy.yaml")
	keep := func(d time.Duration) {
		check(t, os.WriteFile(file, fmt.Appendf(nil, "history: {keep: %s}", d), 0o600))
		if r.policy.Current().History.Keep != policy.Default().History.Keep {
			eventually(t, "the policy is reloaded", func() bool { return r.policy.Current().History.Keep == d })
		}
	}
	keep(60 * day)
	var err error
	r.policy, err = policy.Open(file, slog.New(slog.DiscardHandler))
	check(t, err)
	go r.policy.Watch(t.Context())

	tooOld, over := incident("too-old", "shop", "a", 70*day), incident("over", "shop", "b", day)
	r.publish(ended(tooOld, event.Recovered, time.Minute), ended(over, event.Recovered, time.Minute), incident("open", "shop", "c", 80*day))
	on := r.start(true)
	equal(t, "within 60 days", counts(on.report(everything(client.ByWorkload)).Groups), []string{"shop/b 1", "shop/c 1"})
	equal(t, "stored", r.stored(), 2)

	r.ahead.Store(int64(40 * day))
	keep(30 * day)
	equal(t, "within 30 days", counts(on.report(everything(client.ByWorkload)).Groups), []string{"shop/c 1"})
	eventually(t, "the summary is removed", func() bool { return r.stored() == 1 })

	on.stop()
	r.policy = policy.Fixed(policy.Default())
	found := r.start(true).report(everything(client.ByWorkload))
	equal(t, "with a longer keep", counts(found.Groups), []string{"shop/c 1"})
	if found.Begins.Before(start.Add(10 * day)) {
		t.Errorf("the data is said to begin at %s, though what was older than %s is gone", found.Begins, start.Add(10*day))
	}
}

func TestTheOldestMakeRoomInAFullStream(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stream, err := r.bus.History(t.Context())
	check(t, err)
	config := stream.CachedInfo().Config
	config.MaxBytes = 16 << 10
	_, err = r.bus.JS.UpdateStream(t.Context(), config)
	check(t, err)
	r.publish(incident("first", "first", "cart", 10*day))
	on := r.start(true)
	equal(t, "where the data begins", on.report(everything(client.ByNamespace)).Begins, start.Add(-10*day))
	for n := range 150 {
		r.publish(incident(fmt.Sprint("i", n), "shop", "cart", day))
	}
	on.total()
	r.publish(incident("last", "last", "cart", 0))
	on.total()
	found := on.report(everything(client.ByNamespace))
	equal(t, "what is left", counts(found.Groups), []string{fmt.Sprint("shop ", r.stored()-1), "last 1"})
	if found.Begins.Before(start) || found.Total.Incidents > 100 {
		t.Errorf("%d incidents are said to be all since %s", found.Total.Incidents, found.Begins)
	}
}
