package deliver

import (
	"context"
	"errors"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/failpoint"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/share"
)

// start needs the lane's lock.
func (l *lane) start(job *route.Job) {
	if job.Notice != nil {
		l.sending++
		l.jobs.Go(func() {
			l.do(job)
			l.locked(func() { l.sending-- })
		})
		return
	}
	if l.saves = append(l.saves, job); l.savers < maxSavers {
		l.savers++
		l.jobs.Go(func() {
			for job := l.nextSave(); job != nil; job = l.nextSave() {
				l.do(job)
			}
		})
	}
}

func (l *lane) nextSave() (job *route.Job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.saves) == 0 {
		l.savers--
		return nil
	}
	job, l.saves[0], l.saves = l.saves[0], nil, l.saves[1:]
	return job
}

func (l *lane) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *lane) do(job *route.Job) {
	// After a pause, another replica may have sent this and more. Only a new lane can tell.
	if share.Lapsed(l.work) {
		l.stop()
		return
	}
	if job.Notice != nil && !l.send(job) || !l.save(job) {
		return
	}
	if job.Notice != nil && len(job.Records) > 0 {
		failpoint.Hit("emitter.recorded")
	}
	l.report(job.Notes)
	l.update(func(now time.Time) { l.router.Saved(job, now) })
	l.reader.Moved()
}

// send returns false if the lane stopped before the outcome was known.
func (l *lane) send(job *route.Job) bool {
	dropped, ok := l.prepare(job)
	if !ok {
		return false
	}
	if len(dropped) > 0 {
		l.update(func(now time.Time) { l.router.Withdraw(job, dropped, now) })
		return true
	}
	notice := *job.Notice
	notice.Demo = l.demo
	notice.Warn = func(reason string) {
		l.retryWarnings.Do(func() { l.log.Warn("a sink took a message only in part", "sink", l.Config.Name, "reason", reason) })
	}
	began := time.Now()
	handle, err := l.Sender.Send(l.work, notice)
	switch {
	case err == nil:
		failpoint.Hit("emitter.sent")
	case l.work.Err() != nil:
		return false
	case job.Repeats():
		l.retryWarnings.Do(func() {
			l.log.Warn("a sink did not take the repeat of a firing alert, which will lapse", "sink", l.Config.Name, "reason", err)
		})
	}
	l.metrics.sent(l.Config.Name, time.Since(began), err)
	l.update(func(now time.Time) {
		l.health.Note(err, now)
		l.router.Sent(job, handle, err, now)
	})
	filed, ok := l.file(job.DeadLetters)
	if ok {
		l.update(func(now time.Time) { l.router.Filed(job, filed, now) })
	}
	return ok
}

// prepare stores what must precede a send, and returns the job's dead letters that somebody has dropped.
func (l *lane) prepare(job *route.Job) (dropped []string, ok bool) {
	if _, ok := l.recordAll(job.Intents); !ok {
		return nil, false
	}
	for _, id := range job.Claims {
		if !l.retryWrite(func(ctx context.Context) error {
			err := l.ledger.ClaimDeadLetter(ctx, id)
			if errors.Is(err, ledger.ErrNotFound) {
				dropped = append(dropped, id)
				return nil
			}
			return err
		}) {
			return nil, false
		}
	}
	return dropped, true
}

// file stores dead letters until there is no more room, and returns how many.
func (l *lane) file(letters []ledger.Letter) (filed int, ok bool) {
	for _, letter := range letters {
		full := false
		if ok := l.retryWrite(func(ctx context.Context) error {
			err := l.ledger.FileDeadLetter(ctx, letter, l.countSinks())
			if full = errors.Is(err, ledger.ErrNoRoom) || noRoom(err); full {
				return nil
			}
			return err
		}); !ok || full {
			return filed, ok
		}
		filed++
	}
	return filed, true
}

// save stores a job's results, for as long as NATS is away: until then its incidents must not move on.
// The records go first, so that a stop in between cannot lose a dead letter.
func (l *lane) save(job *route.Job) (ok bool) {
	if job.Unrecorded, ok = l.recordAll(job.Records); !ok {
		return false
	}
	for _, finished := range job.Finished {
		if !l.retryWrite(func(ctx context.Context) error {
			if err := l.ledger.FinishResend(ctx, finished.Letter, finished.ResendResult); !noRoom(err) {
				return err
			}
			return nil
		}) {
			return false
		}
	}
	return true
}

// recordAll does not wait for room in a full bucket.
func (l *lane) recordAll(records []route.Page) (unrecorded, ok bool) {
	for _, page := range records {
		if !l.retryWrite(func(ctx context.Context) error {
			err := l.record(ctx, &page)
			switch {
			case !noRoom(err):
				return err
			case page.Finished():
				// No record is better than one which says that the incident is open, and it makes room.
				return l.pages.Remove(ctx, pageKey(l.Config.Name, page))
			}
			unrecorded = true
			return nil
		}) {
			return false, false
		}
	}
	return unrecorded, true
}

// record stores a page. Once the lease has lapsed another replica may own the lane, so it then spares a newer record.
func (l *lane) record(ctx context.Context, page *route.Page) error {
	key := pageKey(l.Config.Name, *page)
	if page.IsCut() {
		stored, err := l.pages.Find(ctx, key)
		if err != nil {
			return err
		}
		page.Complete(stored)
	}
	if !share.Lapsed(ctx) {
		return l.pages.Put(ctx, key, page)
	}
	return l.pages.PutUnless(ctx, key, page, func(stored *route.Page) bool { return stored.Overtakes(page) })
}

// retryWrite repeats a write to NATS until it works, and returns false if the lane stops first. It tries often,
// so that after an outage of NATS the record is there before another replica can take over.
// No more jobs start meanwhile.
func (l *lane) retryWrite(write func(context.Context) error) bool {
	try := func() error {
		ctx, cancel := context.WithTimeout(l.work, requestTimeout)
		defer cancel()
		return write(ctx)
	}
	l.locked(func() {
		l.writing++
		l.recording.Begin()
	})
	defer l.locked(func() {
		if l.writing--; l.writing == 0 {
			l.recording.Idle()
		} else if l.failing == 0 {
			l.recording.Advance()
		}
	})
	err := try()
	if err == nil {
		return true
	}
	defer l.readers.CannotRecord()()
	l.locked(func() { l.failing++ })
	defer l.locked(func() { l.failing-- })
	for ; err != nil; err = try() {
		// A restart would forget what was sent, and so send it again.
		l.recording.Block(l.stream.Bus.Diagnose(err))
		l.storeWarnings.Do(func() { l.log.Warn("cannot record a delivery; trying again", "sink", l.Config.Name, "error", err) })
		if !await.Sleep(l.work, reconnectPoll) {
			return false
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
