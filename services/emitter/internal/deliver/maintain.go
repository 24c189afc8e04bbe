package deliver

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

const (
	// secondLook finds an incident that was published before a new sink's cursor and listed after the first look.
	secondLook     = 30 * time.Second
	reconcileEvery = time.Hour
	forgetEvery    = time.Minute
	roomEvery      = 5 * time.Second
)

var (
	errNoRoomForLetters = errors.New("the sink has used up its share of bucket DEAD_LETTERS, so what it refuses waits; mend it, or drop its dead letters")
	errNoRoomForRecords = errors.New("bucket " + toldBucket + " is full, so messages go out unrecorded and a restart would repeat them; raise its max_bytes")
)

// keepReconciling takes on the open incidents that the sink has not heard of, and ends those whose resolve was lost.
func (l *lane) keepReconciling(ctx context.Context) {
	// What was listed before this moment has been read once the lane is current, unless it precedes the cursor.
	began := time.Now()
	listedBy := began
	select {
	case <-ctx.Done():
		return
	case <-l.caughtUp:
	}
	for looks := 0; ; {
		wait := requestTimeout
		l.askToResend(l.ledger.Resending(l.Config.Name)...)
		if unsure, err := l.reconcile(ctx, listedBy); err != nil {
			l.log.Debug("could not compare with the open incidents", "sink", l.Config.Name, "error", err)
		} else if looks++; looks == 1 || unsure {
			wait = secondLook
		} else {
			wait = reconcileEvery
		}
		if !await.Sleep(ctx, wait) {
			return
		}
		// A list from before the lane began may lack the events that it needs.
		listedBy = instant.Latest(began, time.Now().Add(-secondLook/3))
	}
}

func (l *lane) reconcile(ctx context.Context, listedBy time.Time) (unsure bool, err error) {
	list, err := l.openIncidents(ctx, listedBy, false)
	if err != nil {
		return false, err
	}
	// An incident that is taken from the list would overtake its own events, if those were yet to be read.
	reading, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := l.reader.AwaitEnd(reading); err != nil {
		return false, err
	}
	// The search finds each resolve that the lane has had so far, and the lane notes those that follow.
	l.locked(func() {
		list.ReadUpTo, l.resolved = listedBy, map[string]bool{}
		list.Open = slices.DeleteFunc(slices.Clone(list.Open), func(item route.Item) bool {
			return !l.owns(item.Partition) || item.At.After(listedBy) || !l.router.Lacks(item.Event)
		})
	})
	defer l.locked(func() { l.resolved = nil })
	if list.Ended, err = l.findEnded(ctx, list.Open); err != nil {
		return false, err
	}
	var toRecall []route.Page
	compare := func(now time.Time) {
		if !l.current || l.router.Full() {
			err = errors.New("the sink is behind")
			return
		}
		maps.Copy(list.Ended, l.resolved)
		unsure, toRecall = l.router.Reconcile(list, now)
	}
	if l.update(compare); len(toRecall) == 0 {
		return unsure, err
	}
	records := map[string]*route.Page{}
	for _, page := range toRecall {
		asking, cancel := context.WithTimeout(ctx, requestTimeout)
		records[page.Key], err = l.pages.Find(asking, pageKey(l.Config.Name, page))
		if cancel(); err != nil {
			return false, err
		}
	}
	l.update(func(now time.Time) {
		for key, stored := range records {
			l.router.Recall(key, stored)
		}
		compare(now)
	})
	return unsure || len(toRecall) > 0, err
}

// keepForgetting removes what ended long ago. It begins only after a while: when everything starts again after a power cut,
// the classifier may repeat events from before it, however long ago that was.
func (l *lane) keepForgetting(ctx context.Context) {
	for await.Sleep(ctx, forgetEvery) {
		if err := l.forgetOld(ctx); err != nil {
			l.log.Debug("could not remove the records of ended incidents", "sink", l.Config.Name, "error", err)
		}
	}
}

func (l *lane) forgetOld(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	events, err := eventstream.Open(asking, l.stream.Bus.JS)
	if err != nil {
		return err
	}
	return l.forget(ctx, func(done uint64, now time.Time) []route.Page {
		return l.router.Forget(done, events.CachedInfo().Config.MaxAge, now)
	})
}

func (l *lane) owns(partition int) bool { return partition%l.id.Count == l.id.Index }

func (l *lane) forget(ctx context.Context, choose func(done uint64, now time.Time) []route.Page) error {
	var gone []route.Page
	done := l.reader.Done()
	l.update(func(now time.Time) { gone = choose(done, now) })
	for _, page := range gone {
		if err := l.pages.Remove(ctx, pageKey(l.Config.Name, page)); err != nil {
			return err
		}
	}
	return nil
}

// watchRoomAndRecovery shows a full bucket and makes what room it can. It also finds out when a sink that refused this
// lane's events has taken those of another.
func (l *lane) watchRoomAndRecovery(ctx context.Context) {
	task := l.stream.Task(l.id.String() + ": waiting for room")
	defer task.End()
	for await.Sleep(ctx, roomEvery) {
		l.mu.Lock()
		letters, records := l.router.LacksRoom()
		refused := l.router.AwaitsSuccess()
		l.mu.Unlock()
		switch {
		case records:
			task.Block(client.StorageFull, errNoRoomForRecords)
			l.storeWarnings.Do(func() { l.log.Warn(errNoRoomForRecords.Error(), "sink", l.Config.Name) })
			if err := l.forget(ctx, l.router.MakeRoom); err != nil {
				l.log.Debug("could not make room for records", "sink", l.Config.Name, "error", err)
			}
		case letters:
			task.Block(client.StorageFull, errNoRoomForLetters)
			l.storeWarnings.Do(func() { l.log.Warn(errNoRoomForLetters.Error(), "sink", l.Config.Name) })
		default:
			task.Idle()
		}
		if records || l.reader.LacksRoom() {
			l.makeRoom(ctx)
		}
		if !refused {
			continue
		}
		if health, err := l.ledger.SinkHealth(ctx, l.Config.Name); err == nil {
			l.update(func(time.Time) { l.router.SucceededAt(health.SucceededAt) })
		}
	}
}
