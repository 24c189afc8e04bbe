package deliver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/cursor"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/share"
)

const (
	// drainTimeout is how long a stop waits for sends in flight: past a sink's default timeout, within a pod's grace.
	drainTimeout   = 20 * time.Second
	requestTimeout = 5 * time.Second
	reconnectPoll  = 250 * time.Millisecond
	// maxJobs is how many jobs may be under way before no more are asked for. At most maxSavers run those that send nothing.
	maxJobs   = 512
	maxSavers = 8
)

// lane runs a router for one sink's share of the partitions: it gives it the time, and does its jobs.
type lane struct {
	*Service
	Sink
	id     cursor.ID
	reader *cursor.Reader
	// work outlasts the lane's context by drainTimeout.
	work context.Context //nolint:containedctx // Jobs start from callbacks that have none.
	stop context.CancelFunc
	jobs sync.WaitGroup
	// caughtUp is closed when the stream has first been read to its end.
	caughtUp chan struct{}
	// asked is signalled when requests has grown.
	asked     chan struct{}
	startedAt time.Time
	recording *service.Task

	mu       sync.Mutex
	room     *sync.Cond
	router   *route.Router
	timer    *time.Timer
	current  bool
	stopping bool
	health   ledger.SinkHealth
	// sending counts the jobs with a notice that are under way. The others wait in saves for one of the savers.
	sending, savers int
	saves           []*route.Job
	// writing counts the writes to NATS that are under way, and failing those of them that have had to be tried again.
	writing, failing int
	// requests holds the ids of the dead letters that are to be resent.
	requests []string
	// resolved is set while the stream is searched for resolves, and names the incidents whose resolve has come meanwhile.
	resolved map[string]bool
}

func (s *Service) runLane(ctx context.Context, to Sink, id cursor.ID, reading func(*cursor.Reader)) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	l := &lane{Service: s, Sink: to, id: id, work: work, stop: stop, caughtUp: make(chan struct{}), asked: make(chan struct{}, 1), startedAt: time.Now()}
	l.recording = s.stream.Task(id.String() + ": recording deliveries")
	defer l.recording.End()
	l.room = sync.NewCond(&l.mu)
	// The cursor is read first: records that are newer than it do no harm, and older ones would.
	if l.reader, err = s.stream.Open(ctx, id, l); err != nil {
		return err
	}
	if err := l.load(ctx); err != nil {
		return err
	}
	l.timer = time.AfterFunc(time.Hour, func() { l.update(func(time.Time) {}) })
	defer l.timer.Stop()
	defer context.AfterFunc(ctx, l.halt)()
	defer s.subscriptions.subscribe(l)()

	var background sync.WaitGroup
	background.Go(func() { l.keepReconciling(ctx) })
	background.Go(func() { l.keepForgetting(ctx) })
	if l.router.WantsStandings() {
		background.Go(func() { l.followStandings(ctx) })
	}
	if l.Config.Groups() {
		background.Go(func() { l.spreadAcks(ctx) })
	}
	background.Go(func() { l.serveResends(ctx) })
	background.Go(func() { l.watchRoomAndRecovery(ctx) })
	err = l.reader.Follow(ctx, func() { reading(l.reader) })

	stop()
	l.halt()
	defer time.AfterFunc(drainTimeout, abandon).Stop()
	background.Wait()
	l.jobs.Wait()
	if share.Lapsed(ctx) {
		return share.ErrLapsed
	}
	if err := l.reader.Save(context.WithoutCancel(ctx)); err != nil {
		l.log.Debug("could not save a cursor", "sink", l.Config.Name, "error", err)
	}
	return err
}

func pageKey(sink string, page route.Page) string {
	return fmt.Sprintf("%s.%d.%s", sink, page.Partition, ledger.Token(page.Name()))
}

// load removes the records that are of no use. It refuses one of a later release: going on without it would announce
// its incident again.
func (l *lane) load(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case l.loading <- struct{}{}:
		defer func() { <-l.loading }()
	}
	if l.health, err = l.ledger.SinkHealth(ctx, l.Config.Name); err != nil {
		return err
	}
	if l.health.Settings != l.Settings {
		l.health = ledger.SinkHealth{Settings: l.Settings}
	}
	patterns := []string{l.Config.Name + ".>"}
	if l.id.Count > 1 {
		patterns = nil
		for _, p := range l.id.Partitions(l.stream.Bus.Partitions) {
			patterns = append(patterns, fmt.Sprintf("%s.%d.*", l.Config.Name, p))
		}
	}
	l.router = route.New(l.Config, l.stream.Created, l.Settings)
	done, now := l.reader.Done(), time.Now()
	records := map[string]route.Page{}
	var newer error
	keep := func(e ledger.Entry[route.Page]) bool {
		switch {
		case errors.Is(e.Err, record.ErrNewerFormat):
			newer = fmt.Errorf("%s in bucket %s: %w", e.Key, toldBucket, e.Err)
		case e.Err != nil:
			l.log.Warn("ignored a damaged record", "bucket", toldBucket, "key", e.Key, "error", e.Err)
		case l.router.Needs(e.Value, done, now):
			records[e.Key] = *e.Value
		default:
			delete(records, e.Key)
			return false
		}
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, pattern := range patterns {
		if err := l.pages.Sift(ctx, pattern, keep); err != nil || newer != nil {
			return errors.Join(err, newer)
		}
	}
	if l.Config.Groups() {
		// Without the list a chain may end early, which costs a page and hides nothing.
		if list, err := l.openIncidents(ctx, l.startedAt, true); err != nil {
			l.log.Warn("cannot tell which open incidents have one root", "sink", l.Config.Name, "error", err)
		} else {
			l.router.Learn(list)
		}
	}
	l.router.Restore(slices.Collect(maps.Values(records)))
	return nil
}

func (l *lane) halt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopping = true
	l.room.Broadcast()
}

// update changes the router and starts the jobs that follow.
func (l *lane) update(change func(now time.Time)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if change(now); l.stopping {
		return
	}
	// What is sent while it cannot be recorded might be sent again.
	if l.stream.Bus.Connected() != nil || l.failing > 0 || l.sending >= maxJobs {
		l.timer.Reset(reconnectPoll)
		return
	}
	jobs, again := l.router.Poll(now)
	for _, job := range jobs {
		l.start(job)
	}
	if again.IsZero() {
		l.timer.Stop()
	} else {
		l.timer.Reset(again.Sub(now))
	}
	if !l.router.Full() {
		l.room.Broadcast()
	}
}

// Wants implements cursor.Handler. It spares a sink for one namespace the decoding of all others' events.
func (l *lane) Wants(subject string) bool {
	tokens := strings.Split(strings.TrimPrefix(subject, strings.TrimSuffix(bus.AllEvents, ">")), ".")
	if len(tokens) != 4 {
		return true
	}
	cluster, namespace, class := tokens[0], tokens[1], policy.IncidentEvents
	if tokens[2] == event.TypeCrash.Kind() {
		class = policy.CrashEvents
	}
	if !l.Config.Wants(class) {
		return false
	}
	// In a subject, _ may stand for another character, or for no name.
	if strings.Contains(cluster+namespace, "_") || l.router.Concerns(class, cluster, namespace) {
		return true
	}
	l.countUnrouted()
	return false
}

func (l *lane) countUnrouted() {
	l.metrics.outcomes.WithLabelValues(l.Config.Name, string(client.Unrouted)).Inc()
}

// Handle implements cursor.Handler.
func (l *lane) Handle(ctx context.Context, m cursor.Message) (taken bool) {
	l.catchUp(ctx, m)
	l.mu.Lock()
	for l.router.Full() && !l.stopping {
		l.room.Wait()
	}
	taken = !l.stopping
	l.mu.Unlock()
	if !taken {
		return false
	}
	l.update(func(now time.Time) {
		if l.resolved != nil && m.Event.Type == event.TypeResolved {
			l.resolved[m.Event.IncidentID()] = true
		}
		if l.router.Offer(route.Item{Event: m.Event, Raw: m.Raw, Seq: m.Seq, Partition: m.Partition, At: m.At}, now) != "" {
			l.countUnrouted()
		}
	})
	return true
}

// SetCurrent implements cursor.Handler.
func (l *lane) SetCurrent(current bool) {
	l.update(func(now time.Time) {
		l.current = current
		l.router.SetCurrent(current, now)
		select {
		case <-l.caughtUp:
		default:
			if current {
				close(l.caughtUp)
			}
		}
	})
}

// Progress implements cursor.Handler.
func (l *lane) Progress() cursor.Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.router.Progress()
	return cursor.Progress{Unsettled: p.Unsettled, Waiting: p.Waiting, Oldest: p.Oldest, Full: l.router.Full(), Health: l.health}
}
