package cursor

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// collector reads to the end of the stream and stops.
type collector struct {
	stop      func()
	unsettled uint64
	got       []Message
}

func (*collector) Wants(string) bool    { return true }
func (c *collector) Progress() Progress { return Progress{Unsettled: c.unsettled} }

func (c *collector) Handle(_ context.Context, m Message) bool {
	c.got = append(c.got, m)
	return true
}

func (c *collector) SetCurrent(current bool) {
	if current {
		c.stop()
	}
}

func TestACursorHoldsAcrossDivisionsAndARestore(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	b := bustest.New(t, 2)
	books, err := ledger.Open(t.Context(), b)
	must(err)
	for i := range 6 {
		msg, err := bus.EventMessage(eventtest.Crash("a", i), i%2)
		must(err)
		_, err = b.JS.PublishMsg(t.Context(), msg)
		must(err)
	}
	stream := Stream{Bus: b, Cursors: books.Cursors, Log: slog.New(slog.DiscardHandler)}
	stream.Created, err = StreamCreated(t.Context(), b)
	must(err)
	read := func(id ID, unsettled uint64, want ...uint64) []Message {
		t.Helper()
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		c := &collector{stop: stop, unsettled: unsettled}
		r, err := stream.Open(ctx, id, c)
		must(err)
		must(r.Follow(ctx, func() {}))
		must(r.Save(t.Context()))
		if !slices.EqualFunc(c.got, want, func(m Message, seq uint64) bool { return m.Seq == seq }) {
			t.Fatalf("%s read %+v, want sequences %v", id.key(), c.got, want)
		}
		return c.got
	}
	even := read(ID{Reader: "s", Count: 2}, 5, 1, 3, 5)
	read(ID{Reader: "s", Count: 1}, 0, 2, 4, 5, 6)

	// A restored stream is newer than its messages.
	must(stream.Register(t.Context(), "restored", 3, even[1].At))
	restore := bustest.BackUp(t, b, bus.EventsStream)
	restore()

	// Until the reader knows of the new stream, its sequences would skip events, so nothing is handed over.
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	stale := &collector{stop: stop}
	r, err := stream.Open(ctx, ID{Reader: "restored", Count: 1}, stale)
	must(err)
	if err := r.Follow(ctx, func() {}); !errors.Is(err, ErrStreamReplaced) || len(stale.got) > 0 {
		t.Fatalf("a reader of the old stream got %d events of the new one, and ended with %v", len(stale.got), err)
	}

	stream.Created, err = StreamCreated(t.Context(), b)
	must(err)
	read(ID{Reader: "restored", Count: 1}, 0, 4, 5, 6)
}
