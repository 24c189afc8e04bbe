package summary

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

// catchUpWait is how long a report waits for the events before it to be summarized.
const catchUpWait = 2 * time.Second

var errLoading = errors.New("still reading the stream " + bus.HistoryStream)

// seconds is a Unix time, or 0 for none.
type seconds uint32

func secondsOf(t time.Time) seconds { return seconds(min(max(t.Unix(), 0), math.MaxUint32)) }

func (s seconds) time() time.Time {
	if s == 0 {
		return time.Time{}
	}
	return time.Unix(int64(s), 0).UTC()
}

// since is never negative, though the two times come from different clocks.
func (s seconds) since(earlier seconds) int { return int(max(s, earlier) - earlier) }

// row is a summary as it is held in memory. What many share is interned.
type row struct {
	workload unique.Handle[client.WorkloadName]
	traits   unique.Handle[traits]
	bugs     unique.Handle[bugList]
	sequence uint64

	stored, began, opened, acked, resolved seconds
	crashes                                uint32
	pagesSaved                             uint8
	critical                               bool
	// known is false while only an ack or a delivery has been read.
	known bool
}

type traits struct {
	team       string
	cause      event.Cause
	reason     event.Reason
	resolution event.Resolution
}

// bugList has a line for each bug, since a slice cannot be interned. A line is + or, for a local one, -, and then the fingerprint.
type bugList string

func listBugs(bugs []bug) bugList {
	lines := make([]string, len(bugs))
	for i, b := range bugs {
		if lines[i] = "+" + b.Fingerprint; b.Local {
			lines[i] = "-" + b.Fingerprint
		}
	}
	return bugList(strings.Join(lines, "\n"))
}

func (l bugList) all(yield func(bug) bool) {
	for line := range strings.SplitSeq(string(l), "\n") {
		if line != "" && !yield(bug{Fingerprint: line[1:], Local: line[0] == '-'}) {
			return
		}
	}
}

func rowOf(s *summary, at position) *row {
	return &row{
		workload: unique.Make(client.WorkloadName{Cluster: s.Cluster, Namespace: s.Namespace, Kind: s.Kind, Name: s.Name}),
		traits:   unique.Make(traits{s.Team, s.Cause, s.Reason, s.Resolution}), bugs: unique.Make(listBugs(s.Bugs)),
		sequence: at.Sequence, stored: secondsOf(at.Stored), began: secondsOf(instant.Earliest(s.Began, s.OpenedAt)), opened: secondsOf(s.OpenedAt),
		acked: secondsOf(s.AckedAt), resolved: secondsOf(s.ResolvedAt),
		crashes: uint32(min(max(int64(s.Crashes), 0), math.MaxUint32)), pagesSaved: uint8(min(s.pagesSaved(), maxSinks)),
		critical: s.Critical, known: s.Version > 0,
	}
}

func (r *row) past(id string) client.PastIncident {
	t := r.traits.Value()
	return client.PastIncident{
		ID: id, Workload: r.workload.Value(), Cause: t.cause, Reason: t.reason,
		OpenedAt: r.opened.time(), ResolvedAt: r.resolved.time(), Resolution: t.resolution, LastedSeconds: r.resolved.since(r.began),
	}
}

// OpenIncidents returns the ids of those that are open now. A summary cannot say that, for its incident's end may have been lost.
type OpenIncidents func(context.Context) (map[string]bool, error)

// Index holds every summary in memory. It is safe for concurrent use.
type Index struct {
	bus    *bus.Bus
	policy *policy.Live
	open   OpenIncidents
	log    *slog.Logger
	now    func() time.Time

	mu     sync.Mutex
	rows   map[string]*row
	cursor cursor
	// read is the last message applied, and first the sequence before which no row is left.
	read  position
	first uint64
	// loaded says that the index has caught up since it was begun.
	loaded  bool
	changes await.Changes
}

// NewIndex returns one that is empty until Run is called.
func NewIndex(b *bus.Bus, live *policy.Live, open OpenIncidents, log *slog.Logger) *Index {
	return &Index{bus: b, policy: live, open: open, log: log, now: time.Now, rows: map[string]*row{}}
}

// cutoff is the time before which an incident must have ended to be past history.keep.
func (x *Index) cutoff() time.Time { return x.now().Add(-x.policy.Current().History.Keep).UTC() }

// Run keeps the index current until ctx ends, and writes the summaries whenever this replica has the lease.
// Solo says that no other replica can exist.
func (x *Index) Run(ctx context.Context, health *service.Health, solo bool) {
	reading, writing := health.Task(client.API, "reading summaries"), health.Task(client.API, "writing summaries")
	defer reading.End()
	defer writing.End()
	var both sync.WaitGroup
	both.Go(func() { x.follow(ctx, reading) })
	both.Go(func() { writer{x}.run(ctx, writing, solo) })
	both.Wait()
}

func (x *Index) follow(ctx context.Context, task *service.Task) {
	persist(ctx, x.bus, x.log, task, func(ctx context.Context) error {
		stream, err := x.bus.History(ctx)
		if err != nil {
			return err
		}
		x.mu.Lock()
		read := x.read
		x.mu.Unlock()
		from, _, err := read.resume(ctx, stream)
		if err != nil {
			return failed("read", err)
		}
		state := stream.CachedInfo().State
		x.change(func() {
			if from.Sequence < state.FirstSeq || from.Sequence == 0 {
				x.rows, x.cursor, x.first, x.loaded = map[string]*row{}, cursor{}, 0, state.Msgs == 0
			}
			x.read = from
		})
		task.Idle()
		return follow(ctx, x.bus, bus.HistoryStream, from,
			func(msg jetstream.Msg, at position) { x.apply(msg, at, state.LastSeq) },
			func(info *jetstream.StreamInfo) error {
				x.change(func() { x.trim(info.State.FirstSeq) })
				return nil
			})
	})
}

func (x *Index) apply(msg jetstream.Msg, at position, end uint64) {
	var err error
	x.change(func() {
		x.read, x.loaded = at, x.loaded || at.Sequence >= end
		if id, ok := idOf(msg.Subject()); ok {
			var s *summary
			if s, err = summaryKind.Decode(msg.Data()); err == nil {
				// The id would otherwise keep the whole subject in memory.
				x.rows[strings.Clone(id)] = rowOf(s, at)
			}
		} else if msg.Subject() == cursorSubject {
			var c *cursor
			if c, err = cursorKind.Decode(msg.Data()); err == nil {
				x.cursor = *c
			}
		}
	})
	if err != nil {
		x.log.Warn("skipped an unreadable summary", "sequence", at.Sequence, "error", err)
	}
}

// trim drops what the stream has dropped.
func (x *Index) trim(first uint64) {
	if first > x.first {
		x.first = first
		maps.DeleteFunc(x.rows, func(_ string, r *row) bool { return r.sequence < first })
	}
}

// change edits the index and wakes those who wait.
func (x *Index) change(edit func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	edit()
	x.changes.Announce()
}

// await reports whether ready came to hold of the loaded index before ctx ended.
func (x *Index) await(ctx context.Context, ready func() bool) bool {
	for {
		x.mu.Lock()
		if x.loaded && ready() {
			x.mu.Unlock()
			return true
		}
		changed := x.changes.Next()
		x.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// catchUp waits until the index has all that the stream has, and then briefly until that covers every event so far.
func (x *Index) catchUp(ctx context.Context) (whole bool, err error) {
	events, err := eventstream.Open(ctx, x.bus.JS)
	if err != nil {
		return false, err
	}
	stream, err := x.bus.JS.Stream(ctx, bus.HistoryStream)
	if err != nil {
		return false, failed("read", err)
	}
	own, end := stream.CachedInfo(), events.CachedInfo()
	if !x.await(ctx, func() bool { return x.read.Created.Equal(own.Created) && x.read.Sequence >= own.State.LastSeq }) {
		return false, errLoading
	}
	briefly, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	whole = x.await(briefly, func() bool {
		return x.cursor.Events.Created.Equal(end.Created) && x.cursor.Events.Sequence >= end.State.LastSeq
	})
	x.change(func() { x.trim(own.State.FirstSeq) })
	return whole, nil
}

// each visits the incidents within history.keep whose workloads are selected. The caller holds the lock.
func (x *Index) each(selects func(client.WorkloadName) bool, visit func(id string, r *row)) {
	expired := secondsOf(instant.Latest(x.cursor.Expired, x.cutoff()))
	judged := map[unique.Handle[client.WorkloadName]]bool{}
	for id, r := range x.rows {
		if !r.known || r.resolved != 0 && r.resolved < expired {
			continue
		}
		selected, ok := judged[r.workload]
		if !ok {
			selected = selects(r.workload.Value())
			judged[r.workload] = selected
		}
		if selected {
			visit(id, r)
		}
	}
}

// olderThan returns the sequence before which everything was written before a time, and the incidents there that are still open.
// It knows that only of the stream that was created at the time given.
func (x *Index) olderThan(ctx context.Context, created, cutoff time.Time) (sequence uint64, stillOpen []string, known bool) {
	open, err := x.open(ctx)
	if err != nil || !x.await(ctx, func() bool { return x.read.Created.Equal(created) }) {
		return 0, nil, false
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	sequence = x.read.Sequence + 1
	for id, r := range x.rows {
		if r.stored >= secondsOf(cutoff) {
			sequence = min(sequence, r.sequence)
		} else if open[id] {
			stillOpen = append(stillOpen, id)
		}
	}
	return sequence, stillOpen, true
}
