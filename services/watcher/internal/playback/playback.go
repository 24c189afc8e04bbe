// Package playback feeds a recording to a builder as if it were happening, faster, and ending at the present.
package playback

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
	"github.com/crashfeed/crashfeed/services/watcher/internal/sender"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

// Demo names the bundled recording.
const Demo = "demo"

// demo is five minutes of a small shop. A rollout lowers the database's memory limit and four workloads fail with it, while a fifth
// panics for a reason of its own. Someone rolls back, and all recover. It was recorded on a real kubelet with a test program.
// The images' names and the logs' prefixes were edited, and the panics were cut short after the second.
//
//go:embed demo.jsonl.gz
var demo []byte

// Player is a sender's origin. Its clock depends only on when the play began, so one that is started again
// picks up where the last would be by now.
type Player struct {
	name       string
	start, end time.Time
	pace       pace
	began      time.Time
	// shift moves the recording's times onto the player's clock.
	shift time.Duration
	// upTo holds the clock at the next change, until that is applied.
	upTo atomic.Pointer[time.Time]
}

// Open reads the recording through, so that a bad one is refused before any of it plays. A speed of 0 fits it into its usual length.
func Open(name string, speed float64) (*Player, error) {
	p := &Player{name: name}
	err := p.read(func(r io.Reader) error {
		return objects.ReadRecording(name, r, func(change objects.Change) error {
			p.start, p.end = cmp.Or(p.start, change.At), change.At
			return nil
		})
	})
	if err == nil && p.start.IsZero() {
		err = fmt.Errorf("%s: the recording is empty", name)
	}
	if p.pace = evenPace(p.end.Sub(p.start), speed); name == Demo && speed == 0 {
		p.pace = demoPace(p.end.Sub(p.start))
	}
	return p, err
}

func (p *Player) read(use func(io.Reader) error) error {
	if p.name == Demo {
		return use(bytes.NewReader(demo))
	}
	file, err := os.Open(p.name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return use(file)
}

// Begin sets the clock, and comes before all other use.
func (p *Player) Begin(began time.Time) {
	p.began = began
	ends := began.Add(p.pace.played(p.end.Sub(p.start)))
	// Objects' times are in whole seconds.
	p.shift = ends.Sub(p.end).Truncate(time.Second)
	p.start, p.end = p.start.Add(p.shift), p.end.Add(p.shift)
	p.upTo.Store(&p.start)
}

// clock runs at the player's pace until the recording's end, and is the real one from then on.
func (p *Player) clock() time.Time {
	now := time.Now()
	if at := p.start.Add(p.pace.recorded(now.Sub(p.began))); at.Before(p.end) {
		return at
	}
	return now
}

// Now is the clock, unless changes from before then have yet to be applied.
func (p *Player) Now() time.Time {
	now := p.clock()
	if limit := p.upTo.Load(); limit != nil && limit.Before(now) {
		return *limit
	}
	return now
}

// Until is never zero, so that nobody spins while the clock is held.
func (p *Player) Until(t time.Time) time.Duration {
	now := p.clock()
	wait := t.Sub(now)
	if now.Before(p.end) {
		wait = p.pace.played(t.Sub(p.start)) - p.pace.played(now.Sub(p.start))
	}
	return max(wait, time.Millisecond)
}

// Alive is always the present: a recording has no gaps.
func (p *Player) Alive([]snapshot.Unlisted) time.Time { return p.Now() }

// Current is always true.
func (p *Player) Current() bool { return true }

// Problem is always nil.
func (p *Player) Problem() error { return nil }

// Play returns at the recording's end. What was due before it was called is applied unpublished; then it calls
// lead, once, which must return when the sender has listed it.
func (p *Player) Play(ctx context.Context, f *sender.Sender, compactor *kubecache.Compactor, logs *timeline.Logs, resumed bool, lead func()) error {
	s := &run{Player: p, ctx: ctx, sender: f, logs: logs, lead: lead}
	if resumed {
		s.past = p.clock()
	}
	err := p.read(func(r io.Reader) error {
		_, err := timeline.Walk(p.name, r, p.shift, compactor, logs, s)
		return err
	})
	if err != nil {
		return err
	}
	p.upTo.Store(nil)
	s.do(func(b *kubecache.Builder, now time.Time) { b.Release(now, now) })
	s.startSending()
	return nil
}

// run is one call of Play, as the timeline's listener.
type run struct {
	*Player
	ctx    context.Context
	sender *sender.Sender
	logs   *timeline.Logs
	// past is how far an earlier process had played.
	past time.Time
	// lead is nil once it has been called.
	lead func()
}

func (s *run) startSending() {
	if s.lead != nil {
		s.sender.Do(func(b *kubecache.Builder, _ time.Time) { timeline.AwaitOwners(b) })
		s.lead()
		s.lead = nil
	}
}

func (s *run) Listed(time.Time) error { return nil }

func (s *run) Reach(at time.Time) error {
	if at.After(s.past) {
		s.startSending()
	}
	s.upTo.Store(&at)
	for s.clock().Before(at) {
		if !await.Sleep(s.ctx, s.Until(at)) {
			break
		}
	}
	s.do(func(b *kubecache.Builder, now time.Time) { b.Release(now, now.Add(-timeline.OwnerWait)) })
	return s.ctx.Err()
}

func (s *run) Take(_ time.Time, object kubecache.Object, deleted bool) {
	s.do(func(b *kubecache.Builder, now time.Time) { b.Take(now, object, deleted) })
}

// do changes the builder, and then gives it the logs that are due.
func (s *run) do(change func(*kubecache.Builder, time.Time)) {
	s.sender.Do(func(b *kubecache.Builder, now time.Time) {
		change(b, now)
		s.logs.Answer(b, now)
	})
}
