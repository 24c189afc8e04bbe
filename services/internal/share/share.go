// Package share spreads named units of work evenly over replicas, without consensus.
//
// Each replica keeps one expiring entry that lists the units it offers to work and those it claims. All of
// them compute the same division from those entries. A replica starts a unit once it has written its claim
// and then seen no other. So two work one unit only when the server loses entries or a process is paused,
// and then briefly: work must be safe even so.
package share

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

const (
	// lifetime is how long the entry of a replica that died keeps its units from the others.
	lifetime = 8 * time.Second
	// validity is how long work goes on without a renewal. The rest of the lifetime is for it to stop in.
	validity       = 6 * time.Second
	requestTimeout = 2 * time.Second
	restartDelay   = time.Second
)

// Leases is where a group of replicas meets.
type Leases struct {
	// join is nil when there are no other replicas.
	join     func(id string) board
	interval time.Duration
	log      *slog.Logger
	diagnose func(error) (client.Reason, error)
	task     *service.Task
}

// Reporting returns leases that show in the task while they cannot be renewed, which stops all their work.
func (l Leases) Reporting(task *service.Task) Leases {
	l.task = task
	return l
}

// board is one replica's access to its group's entries.
type board interface {
	// exchange writes the replica's entry, and returns the live entries by id, as of that write or later.
	exchange(ctx context.Context, entry []byte) (map[string][]byte, error)
	// changed signals that an exchange would bring news. It may never do so.
	changed() <-chan struct{}
	leave(ctx context.Context) error
}

// Solo gives every unit to the caller at once.
func Solo(log *slog.Logger) Leases { return Leases{log: log} }

// Run calls work for each unit that falls to this replica, and cancels it when the unit must go or its lease
// could not be renewed. Work that returns earlier is started again. When ctx ends, Run waits for all work and
// hands the units over. Replicas may name different units: each goes to one of those that name it.
func Run(ctx context.Context, leases Leases, units []string, work func(ctx context.Context, unit string)) {
	units = slices.Compact(slices.Sorted(slices.Values(units)))
	if leases.join == nil {
		var all sync.WaitGroup
		for _, unit := range units {
			all.Go(func() { persist(ctx, unit, work) })
		}
		<-ctx.Done()
		all.Wait()
		return
	}
	id := rand.Text()
	r := &replica{
		Leases: leases, id: id, board: leases.join(id), offers: units, work: work,
		jobs: map[string]*job{}, ended: make(chan string, len(units)),
	}
	r.run(ctx)
}

// ErrLapsed is for work that gives up because it has Lapsed.
var ErrLapsed = errors.New("the lease has lapsed")

type termKey struct{}

// Lapsed reports whether the lease behind a work's context has run out. A process that wakes from a pause
// learns it here at once, and from the context only when a timer has had its turn.
func Lapsed(ctx context.Context) bool {
	until, leased := ctx.Value(termKey{}).(*atomic.Pointer[time.Time])
	return leased && !time.Now().Before(*until.Load())
}

func persist(ctx context.Context, unit string, work func(context.Context, string)) {
	await.Every(ctx, restartDelay, func() { work(ctx, unit) })
}

type replica struct {
	Leases
	id     string
	board  board
	offers []string
	work   func(context.Context, string)

	// jobs holds the units that are claimed.
	jobs  map[string]*job
	ended chan string
	// term is the parent of all work, and expiry ends it at until.
	term    context.Context
	until   *atomic.Pointer[time.Time]
	expiry  *time.Timer
	failing bool
}

// job is a claimed unit. Its cancel is nil until the work starts.
type job struct {
	cancel context.CancelFunc
}

func (r *replica) run(ctx context.Context) {
	// Claims are renewed for as long as work takes to stop.
	lasting := context.WithoutCancel(ctx)
	stopping := ctx.Done()
	ticker := time.NewTicker(r.interval)
	defer ticker.Stop()
	for stopping != nil || len(r.jobs) > 0 {
		for r.renew(ctx, lasting) {
		}
		select {
		case <-stopping:
			stopping, r.offers = nil, nil
			maps.DeleteFunc(r.jobs, func(_ string, j *job) bool { return j.cancel == nil })
		case unit := <-r.ended:
			delete(r.jobs, unit)
		case <-r.board.changed():
		case <-ticker.C:
		}
		for len(r.ended) > 0 {
			delete(r.jobs, <-r.ended)
		}
	}
	if r.expiry != nil {
		r.expiry.Stop()
	}
	if r.task != nil {
		r.task.Idle()
	}
	lasting, cancel := context.WithTimeout(lasting, requestTimeout)
	defer cancel()
	if err := r.board.leave(lasting); err != nil {
		r.log.Warn("could not hand over; the others take over when the lease expires", "error", err)
	}
}

// renew exchanges entries and acts on them. It reports whether the claims changed, and so should be written.
func (r *replica) renew(ctx, lasting context.Context) bool {
	began := time.Now()
	entries, err := r.exchange(lasting)
	r.report(err)
	if err != nil {
		if !r.failing {
			r.log.Warn("cannot renew the lease", "error", err)
		}
		r.failing = true
		return false
	}
	if r.failing {
		r.log.Info("renewed the lease")
	}
	r.failing = false
	// Time counts from before the request, so a pause of the process anywhere in it counts too.
	left := validity - time.Since(began)
	if left <= 0 {
		return false
	}
	if r.expiry == nil || Lapsed(r.term) || !r.expiry.Stop() {
		r.until = new(atomic.Pointer[time.Time])
		term, end := context.WithCancel(context.WithValue(ctx, termKey{}, r.until))
		r.term, r.expiry = term, time.AfterFunc(left, end)
	}
	r.until.Store(new(began.Add(validity)))
	r.expiry.Reset(left)
	return r.follow(entries)
}

func (r *replica) report(err error) {
	switch {
	case r.task == nil:
	case err != nil:
		r.task.Fail(r.diagnose(fmt.Errorf("renew the lease: %w", err)))
	default:
		r.task.Advance() // The next renewal is always due.
	}
}

func (r *replica) exchange(ctx context.Context) (map[string]entry, error) {
	own := entry{Version: entryVersion, Offers: r.offers, Claims: slices.Sorted(maps.Keys(r.jobs))}
	data, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	written, err := r.board.exchange(ctx, data)
	if err != nil {
		return nil, err
	}
	entries := map[string]entry{r.id: own}
	for id, data := range written {
		var e entry
		if id != r.id && json.Unmarshal(data, &e) == nil {
			entries[id] = e.understood()
		}
	}
	return entries, nil
}

func (r *replica) follow(entries map[string]entry) (changed bool) {
	owners := divide(entries)
	contested := map[string]bool{}
	for id, e := range entries {
		for _, unit := range e.Claims {
			contested[unit] = contested[unit] || id != r.id
		}
	}
	for _, unit := range r.offers {
		switch j, mine := r.jobs[unit], owners[unit] == r.id; {
		case j == nil:
			if mine && !contested[unit] {
				r.jobs[unit], changed = new(job), true
			}
		case j.cancel != nil:
			if !mine {
				j.cancel()
			}
		case !mine:
			delete(r.jobs, unit)
			changed = true
		case !contested[unit]:
			r.start(unit, j)
		}
	}
	return changed
}

func (r *replica) start(unit string, j *job) {
	ctx, cancel := context.WithCancel(r.term)
	j.cancel = cancel
	go func() {
		defer cancel()
		r.log.Debug("took a unit of work", "unit", unit)
		persist(ctx, unit, r.work)
		r.log.Debug("gave up a unit of work", "unit", unit)
		r.ended <- unit
	}()
}
