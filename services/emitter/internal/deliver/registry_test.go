package deliver

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/emitter/internal/cursor"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

func TestOnlySinksThatNobodyRunsAreCleanedUp(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	b := bustest.New(t, 1)
	books, err := ledger.Open(ctx, b)
	must(err)
	s, err := Start(ctx, Options{Stream: cursor.Stream{Bus: b, Home: "hub", Log: slog.New(slog.DiscardHandler)}, Ledger: books})
	must(err)
	defer s.Wait()
	defer stop()

	now := time.Now()
	s.sinks["configured"] = &runningSink{}
	for name, cursor := range map[string]ledger.Cursor{
		"configured": {Home: "hub", At: now.Add(-2 * keepForeign)},
		"rolling":    {Home: "hub", At: now.Add(-time.Hour)},
		"removed":    {Home: "hub", At: now.Add(-2 * keepRemoved)},
		"foreign":    {Home: "spoke", At: now.Add(-2 * keepRemoved)},
		"abandoned":  {Home: "spoke", At: now.Add(-2 * keepForeign)},
	} {
		cursor.Sink = name
		must(books.Cursors.Put(ctx, name+".1.0", &cursor))
		must(s.pages.Put(ctx, name+".0.incident", &route.Page{Key: name}))
	}
	for _, home := range []string{"hub", "spoke", "retired"} {
		must(books.Cursors.Put(ctx, ledger.SinkLists+"."+home, &ledger.Cursor{Home: home, At: now.Add(-2 * keepForeign)}))
	}
	must(s.clean(ctx, now, false))

	left, err := books.Cursors.Values(ctx, ledger.SinkLists+".>")
	must(err)
	if len(left) != 2 || slices.ContainsFunc(left, func(c ledger.Cursor) bool { return c.Home == "retired" }) {
		t.Errorf("kept the ledger.SinkLists %+v, want those of hub and spoke", left)
	}

	records, err := s.pages.Values(ctx, ">")
	must(err)
	var kept []string
	for _, page := range records {
		kept = append(kept, page.Key)
	}
	slices.Sort(kept)
	if cursors, _ := books.Cursors.Count(ctx); cursors != 3+len(left) || !slices.Equal(kept, []string{"configured", "foreign", "rolling"}) {
		t.Errorf("kept %d cursors and the records of %v", cursors, kept)
	}
}
