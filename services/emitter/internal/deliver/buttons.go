package deliver

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

const (
	// clickTimeout bounds the storing of a click, and then the answer to one that failed.
	clickTimeout = 5 * time.Second
	// A page is stored just after its message is posted, so a quick click looks for it a few times.
	pageLookups     = 4
	pageLookupPause = 250 * time.Millisecond
)

// What became of a click.
const (
	clickStored = "stored"
	// clickRefused is for a page that has ended, or a bucket that is full.
	clickRefused = "refused"
	clickFailed  = "failed"
)

// listener is this replica's connection to one Slack app. Sink is the first that has the app's token.
type listener struct {
	Sink
	stop    context.CancelFunc
	stopped chan struct{}
}

// listen keeps one connection for each appToken, since an app may have only ten. Every replica listens, and Slack gives
// a click to any of them. It needs the Service's lock.
func (s *Service) listen(ctx context.Context, sinks []Sink) {
	var wanted []Sink
	for _, to := range sinks {
		sameApp := func(other Sink) bool { return other.Config.AppToken.Equal(to.Config.AppToken) }
		if sink.ButtonsOf(to.Sender) != nil && !slices.ContainsFunc(wanted, sameApp) {
			wanted = append(wanted, to)
		}
	}
	var ending []*listener
	s.listeners = slices.DeleteFunc(s.listeners, func(l *listener) bool {
		i := slices.IndexFunc(wanted, func(to Sink) bool { return to.Settings == l.Settings && reflect.DeepEqual(to.Config, l.Config) })
		if i >= 0 {
			wanted = slices.Delete(wanted, i, i+1)
			return false
		}
		l.stop()
		ending = append(ending, l)
		return true
	})
	for _, to := range wanted {
		ctx, stop := context.WithCancel(ctx)
		l := &listener{to, stop, make(chan struct{})}
		s.listeners = append(s.listeners, l)
		s.background.Go(func() {
			defer close(l.stopped)
			// An earlier one of this name removes its metric as it ends.
			for _, old := range ending {
				<-old.stopped
			}
			s.runListener(ctx, to)
		})
	}
}

func (s *Service) runListener(ctx context.Context, to Sink) {
	name := to.Config.Name
	task := s.stream.Health.Task(client.Emitter, "buttons of sink "+name)
	defer task.End()
	connected := s.metrics.sockets.WithLabelValues(name)
	defer s.metrics.sockets.DeleteLabelValues(name)
	warnings := rate.Sometimes{First: 3, Interval: time.Minute}
	var announce sync.Once
	sink.ButtonsOf(to.Sender).Listen(ctx, func(err error) {
		if err == nil {
			connected.Set(1)
			task.Idle()
			announce.Do(func() { s.log.Info("listening for Slack's buttons", "sink", name) })
			return
		}
		connected.Set(0)
		// A restart would not mend it, and would hold up the messages, which need no socket.
		task.Block(client.ButtonsFailing, err)
		announce = sync.Once{}
		warnings.Do(func() { s.log.Warn("cannot listen for Slack's buttons; trying again", "sink", name, "error", err) })
	}, func(c sink.Click) {
		// Slack has had its echo and never sends a click again, so this outlasts a shutdown.
		s.background.Go(func() { s.click(context.WithoutCancel(ctx), to, c) })
	})
}

// click stores a click, or tells its user why not. The sink's lane then edits the message, as for any ack.
func (s *Service) click(ctx context.Context, to Sink, c sink.Click) {
	s.mu.Lock()
	named := s.sinks[c.Sink]
	s.mu.Unlock()
	if named != nil && sink.ButtonsOf(named.Sender) != nil {
		to = named.Sink
	}
	name := to.Config.Name
	result, answer := clickFailed, "crashfeed could not store your click. Try again in a moment."
	err := s.storeClick(ctx, name, c)
	switch {
	case err == nil:
		s.metrics.clicks.WithLabelValues(name, clickStored).Inc()
		return
	case errors.Is(err, errNoPage):
		result, answer = clickRefused, "Nothing was changed: this message's incident has ended, or a newer message has taken its place."
	case errors.Is(err, ledger.ErrConflict):
		result, answer = clickRefused, "Nothing was changed: "+err.Error()
	}
	s.metrics.clicks.WithLabelValues(name, result).Inc()
	s.log.Warn("a click in Slack was not stored", "sink", name, "as", c.As, "error", err)
	ctx, cancel := context.WithTimeout(ctx, clickTimeout)
	defer cancel()
	if err := sink.ButtonsOf(to.Sender).Tell(ctx, c, answer); err != nil {
		s.log.Warn("cannot tell a Slack user that their click was not stored", "sink", name, "as", c.As, "error", err)
	}
}

func (s *Service) storeClick(ctx context.Context, sinkName string, c sink.Click) (err error) {
	ctx, cancel := context.WithTimeout(ctx, clickTimeout)
	defer cancel()
	request := ledger.AckRequest{ID: c.ID, By: c.By, As: c.As, For: c.Snooze}
	for lookups := 1; ; lookups++ {
		if c.TakeBack {
			err = s.UnackPage(ctx, sinkName, c.Handle, request)
		} else {
			_, err = s.AckPage(ctx, sinkName, c.Handle, request)
		}
		if !errors.Is(err, errNoPage) || lookups == pageLookups || !await.Sleep(ctx, pageLookupPause) {
			return err
		}
	}
}
