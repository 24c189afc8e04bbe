package store

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var quiet = slog.New(slog.DiscardHandler)

// conform checks an empty store. Each part has partitions of its own.
func conform(t *testing.T, s Store) {
	t.Helper()
	t.Run("checkpoint", func(t *testing.T) { checkpointGuardsCommits(t, s, 1) })
	t.Run("race", func(t *testing.T) { oneRivalWins(t, s, 2) })
	t.Run("large batch", func(t *testing.T) { largeBatch(t, s, 3) })
	t.Run("bad batch", func(t *testing.T) { badBatchWritesNothing(t, s, 4) })
	t.Run("model", func(t *testing.T) { agreesWithModel(t, s, 5) })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func headOf(t testing.TB, s Store, partition int) Head {
	t.Helper()
	head, err := s.Head(t.Context(), partition)
	must(t, err)
	return head
}

func next(at Checkpoint, writes ...Write) Batch {
	return Batch{Expect: at, Head: Head{Checkpoint: Checkpoint{Stream: 1 << 62, Sequence: at.Sequence + 1, Commit: rand.Uint64() | 1}}, Writes: writes}
}

func commit(t testing.TB, s Store, partition int, writes ...Write) {
	t.Helper()
	must(t, s.Commit(t.Context(), partition, next(headOf(t, s, partition).Checkpoint, writes...)))
}

func put(key, value string, index ...string) Write {
	return Write{Table: Pods, Key: key, Value: []byte(value), Index: index}
}

func contents(t testing.TB, s Store, partition int, table Table) map[string]string {
	t.Helper()
	all := map[string]string{}
	must(t, s.Scan(t.Context(), partition, table, func(key string, value []byte) error {
		all[key] = string(value)
		return nil
	}))
	return all
}

func checkpointGuardsCommits(t *testing.T, s Store, p int) {
	ctx := t.Context()
	same(t, "empty head", Head{}, headOf(t, s, p))
	first := next(Checkpoint{}, put("a", "1"))
	first.Head.Outbox = []byte("events\x00\xff")
	must(t, s.Commit(ctx, p, first))
	must(t, s.Commit(ctx, p, first))
	same(t, "head", first.Head, headOf(t, s, p))

	sibling := first.Head.Checkpoint
	sibling.Commit--
	for _, stale := range []Checkpoint{{}, sibling} {
		if err := s.Commit(ctx, p, next(stale, put("a", "2"))); !errors.Is(err, ErrConflict) {
			t.Fatalf("commit on %v: got %v, want a conflict", stale, err)
		}
		must(t, s.ClearOutbox(ctx, p, stale))
	}
	same(t, "head after stale calls", first.Head, headOf(t, s, p))
	same(t, "records", map[string]string{"a": "1"}, contents(t, s, p, Pods))

	must(t, s.ClearOutbox(ctx, p, first.Head.Checkpoint))
	same(t, "cleared head", Head{Checkpoint: first.Head.Checkpoint}, headOf(t, s, p))

	enough := errors.New("enough")
	if err := s.Scan(ctx, p, Pods, func(string, []byte) error { return enough }); !errors.Is(err, enough) {
		t.Fatalf("scan: got %v, want the visitor's error", err)
	}
}

func oneRivalWins(t *testing.T, s Store, p int) {
	var wins atomic.Int32
	var rivals sync.WaitGroup
	for i := range 8 {
		rivals.Go(func() {
			switch err := s.Commit(t.Context(), p, next(Checkpoint{}, put(fmt.Sprint(i), "v"))); {
			case err == nil:
				wins.Add(1)
			case !errors.Is(err, ErrConflict):
				t.Error(err)
			}
		})
	}
	rivals.Wait()
	same(t, "wins and records", []int{1, 1}, []int{int(wins.Load()), len(contents(t, s, p, Pods))})
}

func largeBatch(t *testing.T, s Store, p int) {
	const n = 30_000
	var puts, deletes []Write
	for i := range n {
		key := fmt.Sprint(i)
		puts, deletes = append(puts, put(key, "v", "a"+key, "b")), append(deletes, Write{Table: Pods, Key: key})
	}
	for _, step := range []struct {
		writes []Write
		left   int
	}{{puts, n}, {append(deletes[:n/2:n/2], puts[n-1500:]...), n / 2}, {deletes, 0}} {
		commit(t, s, p, step.writes...)
		counts, err := s.Count(t.Context(), Pods, []Range{{Partition: p}})
		must(t, err)
		visited := 0
		must(t, s.Visit(t.Context(), Pods, []Range{{Partition: p, Prefix: "a"}, {Partition: p, Prefix: "b"}}, func(int, Entry) { visited++ }))
		same(t, "records and entries", []int{step.left, 2 * step.left, 2 * step.left}, []int{len(contents(t, s, p, Pods)), counts[0], visited})
	}
}

func badBatchWritesNothing(t *testing.T, s Store, p int) {
	long := strings.Repeat("x", maxKeyBytes+1)
	for _, bad := range []Write{put("", "v"), put(long, "v"), put("k", "v", long), put("k\x00", "v", "i"), {Key: "k"}} {
		if s.Commit(t.Context(), p, next(Checkpoint{}, put("good", "v"), bad)) == nil {
			t.Errorf("%.40v was accepted", bad)
		}
	}
	same(t, "head", Head{}, headOf(t, s, p))
	same(t, "records", nil, contents(t, s, p, Pods))
}

func agreesWithModel(t *testing.T, s Store, first int) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(alphabet string, shortest, longest int) string {
		text := make([]byte, shortest+random.IntN(longest-shortest+1))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	}
	const letters = "\x00ab\xff"
	model := map[tableID]map[string]Write{}
	pick := func(partition int) tableID { return tableID{partition, []Table{Pods, Engine}[random.IntN(2)]} }
	for range 60 {
		partition := first + random.IntN(2)
		var writes []Write
		for range random.IntN(12) {
			id := pick(partition)
			w := Write{Table: id.table, Key: word("kl\xff", 1, 2)}
			for range random.IntN(4) {
				w.Index = append(w.Index, word(letters, 0, 3))
			}
			if model[id] == nil {
				model[id] = map[string]Write{}
			}
			if delete(model[id], w.Key); random.IntN(4) > 0 {
				w.Value = append([]byte{}, word(letters, 0, 3)...)
				model[id][w.Key] = w
			}
			writes = append(writes, w)
		}
		commit(t, s, partition, writes...)

		table := pick(partition).table
		var keys []Key
		var ranges []Range
		for range 10 {
			keys = append(keys, Key{first + random.IntN(3), word("kl\xff", 1, 2)})
			r := Range{Partition: first + random.IntN(3), Prefix: word(letters, 0, 2), Reverse: random.IntN(2) == 0, Limit: random.IntN(4)}
			if random.IntN(2) == 0 {
				r.After = Entry{word(letters, 0, 2), word("kl\xff", 1, 1)}
			}
			ranges = append(ranges, r)
		}
		values, err := s.Get(t.Context(), table, keys)
		must(t, err)
		for i, key := range keys {
			want, exists := model[tableID{key.Partition, table}][key.Name]
			same(t, "value", want.Value, values[i])
			same(t, "existence", exists, values[i] != nil)
		}
		entries, err := s.Range(t.Context(), table, ranges)
		must(t, err)
		counts, err := s.Count(t.Context(), table, ranges)
		must(t, err)
		for i, r := range ranges {
			want := modelRange(model[tableID{r.Partition, table}], r)
			same(t, fmt.Sprintf("count of %#v", r), len(want), counts[i])
			var visited []Entry
			must(t, s.Visit(t.Context(), table, ranges[i:i+1], func(_ int, e Entry) { visited = append(visited, e) }))
			same(t, fmt.Sprintf("visit of %#v", r), slices.SortedFunc(slices.Values(want), compareEntries), slices.SortedFunc(slices.Values(visited), compareEntries))
			if r.Limit > 0 {
				want = want[:min(len(want), r.Limit)]
			}
			same(t, fmt.Sprintf("entries of %#v", r), want, entries[i])
		}
		same(t, "keys", slices.Sorted(maps.Keys(model[tableID{partition, table}])), slices.Sorted(maps.Keys(contents(t, s, partition, table))))
	}
}

func modelRange(records map[string]Write, r Range) []Entry {
	direction := 1
	if r.Reverse {
		direction = -1
	}
	var entries []Entry
	for key, w := range records {
		for _, index := range w.Index {
			e := Entry{index, key}
			if strings.HasPrefix(e.member(), r.Prefix) && (r.After == Entry{} || direction*compareEntries(e, r.After) > 0) {
				entries = append(entries, e)
			}
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return direction * compareEntries(a, b) })
	return slices.Compact(entries)
}

func compareEntries(a, b Entry) int { return strings.Compare(a.member(), b.member()) }
