package deliver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/feed"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/failpoint"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/share"
)

const (
	// drainTimeout is how long a stop waits for sends in flight: past a sink's default timeout, within a pod's grace.
	drainTimeout   = 20 * time.Second
	requestTimeout = 5 * time.Second
	reconnectPoll  = 250 * time.Millisecond
)

// lane runs a router for one sink's share of the partitions: it gives it the time, and does its jobs.
type lane struct {
	*Service
	Sink
	id     feed.Lane
	reader *feed.Reader
	// work outlasts the lane's context by drainTimeout.
	work context.Context //nolint:containedctx // Jobs start from callbacks that have none.
	stop context.CancelFunc
	jobs sync.WaitGroup
	// caughtUp is closed when the stream has first been read to its end.
	caughtUp chan struct{}

	mu       sync.Mutex
	room     *sync.Cond
	router   *route.Router
	timer    *time.Timer
	current  bool
	stopping bool
}

func (s *Service) runLane(ctx context.Context, to Sink, id feed.Lane, reading func(*feed.Reader)) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	l := &lane{Service: s, Sink: to, id: id, work: work, stop: stop, caughtUp: make(chan struct{})}
	l.room = sync.NewCond(&l.mu)
	// The cursor is read first: records that are newer than it do no harm, and older ones would.
	if l.reader, err = s.source.Open(ctx, id, l); err != nil {
		return err
	}
	if err := l.load(ctx); err != nil {
		return err
	}
	l.timer = time.AfterFunc(time.Hour, func() { l.update(func(time.Time) {}) })
	defer l.timer.Stop()
	defer context.AfterFunc(ctx, l.halt)()
	defer s.notices.subscribe(l)()

	var tending sync.WaitGroup
	tending.Go(func() { l.tend(ctx) })
	err = l.reader.Follow(ctx, func() { reading(l.reader) })

	stop()
	l.halt()
	defer time.AfterFunc(drainTimeout, abandon).Stop()
	tending.Wait()
	l.jobs.Wait()
	if share.Lapsed(ctx) {
		return share.ErrLapsed
	}
	if err := l.reader.Save(context.WithoutCancel(ctx)); err != nil {
		l.log.Debug("could not save a cursor", "sink", l.Config.Name, "error", err)
	}
	return err
}

func toldKey(sink string, told route.Told) string {
	return fmt.Sprintf("%s.%d.%s", sink, told.Partition, ledger.Token(told.Key))
}

// load refuses a record that it cannot read: going on without it would announce its incident again.
func (l *lane) load(ctx context.Context) error {
	patterns := []string{l.Config.Name + ".>"}
	if l.id.Count > 1 {
		patterns = nil
		for _, p := range l.id.Partitions(l.source.Bus.Partitions) {
			patterns = append(patterns, fmt.Sprintf("%s.%d.*", l.Config.Name, p))
		}
	}
	entries, err := l.told.Entries(ctx, patterns...)
	if err != nil {
		return err
	}
	records := make([]route.Told, 0, len(entries))
	for _, entry := range entries {
		switch {
		case entry.Err == nil:
			records = append(records, *entry.Value)
		case errors.Is(entry.Err, record.ErrNewerFormat):
			return fmt.Errorf("%s in bucket %s: %w", entry.Key, toldBucket, entry.Err)
		default:
			l.log.Warn("ignored a damaged record", "bucket", toldBucket, "key", entry.Key, "error", entry.Err)
		}
	}
	l.router = route.New(l.Config, l.source.Created, records)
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
	if l.source.Bus.Connected() != nil {
		l.timer.Reset(reconnectPoll)
		return
	}
	jobs, again := l.router.Poll(now)
	for _, job := range jobs {
		l.jobs.Go(func() { l.do(job) })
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

// Wants implements feed.Handler.
func (l *lane) Wants(subject string) bool {
	kind := subject[:max(0, strings.LastIndexByte(subject, '.'))]
	if strings.HasSuffix(kind, ".crash") {
		return l.Config.Wants(policy.CrashEvents)
	}
	return l.Config.Wants(policy.IncidentEvents)
}

// Handle implements feed.Handler.
func (l *lane) Handle(_ context.Context, m feed.Message) (taken bool) {
	l.mu.Lock()
	for l.router.Full() && !l.stopping {
		l.room.Wait()
	}
	taken = !l.stopping
	l.mu.Unlock()
	if taken {
		l.update(func(now time.Time) {
			l.router.Offer(route.Item{Event: m.Event, Raw: m.Raw, Seq: m.Seq, Partition: m.Partition, At: m.At}, now)
		})
	}
	return taken
}

// SetCurrent implements feed.Handler.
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

// Progress implements feed.Handler.
func (l *lane) Progress() feed.Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return feed.Progress(l.router.Progress())
}

func (l *lane) do(job *route.Job) {
	// After a pause, another replica may have sent this and more. Only a new lane can tell.
	if share.Lapsed(l.work) {
		l.stop()
		return
	}
	if job.Notice != nil {
		began := time.Now()
		handle, err := l.Sender.Send(l.work, *job.Notice)
		if err == nil {
			failpoint.Hit("emitter.sent")
		} else if l.work.Err() != nil {
			return
		}
		l.metrics.sent(l.Config.Name, time.Since(began), err)
		l.update(func(now time.Time) { l.router.Sent(job, handle, err, now) })
	}
	if !l.save(job) {
		return
	}
	if job.Notice != nil && len(job.Records) > 0 {
		failpoint.Hit("emitter.recorded")
	}
	l.report(job.Notes)
	l.update(func(now time.Time) { l.router.Saved(job, now) })
	l.reader.Moved()
}

// save stores a job's results, for as long as that takes: until then its incidents must not move on.
func (l *lane) save(job *route.Job) bool {
	for _, letter := range job.DeadLetters {
		if !l.insist(func(ctx context.Context) error { return l.ledger.AddDeadLetter(ctx, letter) }) {
			return false
		}
	}
	for _, told := range job.Records {
		if !l.insist(func(ctx context.Context) error { return l.record(ctx, &told) }) {
			return false
		}
	}
	for _, eventID := range job.Resent {
		if !l.insist(func(ctx context.Context) error {
			return l.ledger.FinishResend(ctx, ledger.DeadLetterID(l.Config.Name, eventID), client.ResendResult{Outcome: client.Delivered})
		}) {
			return false
		}
	}
	return true
}

// record leaves alone what the lane's next owner has since added. With no such owner, the send must still be recorded.
func (l *lane) record(ctx context.Context, told *route.Told) error {
	key := toldKey(l.Config.Name, *told)
	if !share.Lapsed(ctx) {
		return l.told.Put(ctx, key, told)
	}
	return l.told.PutUnless(ctx, key, told, func(stored *route.Told) bool { return stored.Overtakes(told) })
}

// insist tries often, so that after an outage of NATS the record is there before another replica can take over.
func (l *lane) insist(write func(context.Context) error) bool {
	try := func() error {
		ctx, cancel := context.WithTimeout(l.work, requestTimeout)
		defer cancel()
		return write(ctx)
	}
	err := try()
	if err == nil {
		return true
	}
	defer l.readers.CannotRecord()()
	for ; err != nil; err = try() {
		l.storeWarnings.Do(func() { l.log.Warn("cannot record a delivery; trying again", "sink", l.Config.Name, "error", err) })
		select {
		case <-l.work.Done():
			return false
		case <-time.After(reconnectPoll):
		}
	}
	return true
}

func (l *lane) report(notes []client.Delivery) {
	for _, note := range notes {
		l.metrics.outcomes.WithLabelValues(note.Sink, string(note.Outcome)).Inc()
		if err := l.ledger.NoteDelivery(note); err != nil {
			l.log.Debug("could not note a delivery", "error", err)
		}
		attrs := []any{"sink", note.Sink, "event", note.EventID, "reason", note.Reason}
		switch note.Outcome {
		case client.Dead:
			l.deadWarnings.Do(func() { l.log.Error("an event became a dead letter", attrs...) })
		case client.Retrying:
			l.retryWarnings.Do(func() { l.log.Warn("a sink failed; trying again", attrs...) })
		default:
			l.log.Debug(string(note.Outcome), attrs...)
		}
	}
}
