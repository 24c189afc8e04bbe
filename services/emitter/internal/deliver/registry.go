package deliver

import (
	"context"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	cleanEvery = time.Hour
	// A sink that this emitter lacks may be on its way in or out of a rolling change, so its state outlasts its
	// last use. It lasts far longer if an emitter of another cluster, with a policy of its own, used it.
	keepRemoved = 24 * time.Hour
	keepForeign = 30 * 24 * time.Hour
)

// register gives each new sink a cursor at the end of the stream. On a first install that is the start instead,
// since the other services may have been quicker.
func (s *Service) register(ctx context.Context, sinks []Sink) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	events, err := eventstream.Open(ctx, s.stream.Bus.JS)
	if err != nil {
		return err
	}
	cursors, err := s.ledger.Cursors.Entries(ctx, ">")
	if err != nil {
		return err
	}
	known := map[string]bool{}
	for _, c := range cursors {
		known[readerOf(c.Key)] = true
	}
	var done uint64
	var doneAt time.Time
	if state := events.CachedInfo().State; known[ledger.SinkLists] {
		done, doneAt = state.LastSeq, state.LastTime
	}
	list := ledger.Cursor{Home: s.stream.Home, At: time.Now(), Routes: map[string]ledger.Route{}}
	for _, to := range sinks {
		name := to.Config.Name
		if list.Sinks = append(list.Sinks, name); to.Config.Wants(policy.IncidentEvents) {
			list.Routes[name] = ledger.StoreRoute(route.Of(to.Config))
		}
		if !known[name] {
			if err := s.stream.Register(ctx, name, done, doneAt); err != nil {
				return err
			}
		}
	}
	// Last, so that a replica which sees it also sees the cursors.
	key := ledger.SinkLists + "." + s.stream.Home
	if err = s.ledger.Cursors.Put(ctx, key, &list); noRoom(err) {
		list.Routes = nil
		err = s.ledger.Cursors.Put(ctx, key, &list)
	}
	if noRoom(err) {
		s.log.Warn("there is no room to list the sinks, so the status may lack some", "error", err)
		return nil
	}
	return err
}

func noRoom(err error) bool { return bus.IsFull(err) || bus.IsTooLarge(err) }

// sweep frees a nearly full bucket of the records that these sinks do not need. Each lane does that for its own, but one
// pass over the whole is far quicker than hundreds that each search it.
func (s *Service) sweep(ctx context.Context, sinks []Sink) error {
	if full, err := s.pages.NearlyFull(ctx); !full {
		return err
	}
	s.log.Info("removing the records that no sink needs", "bucket", toldBucket)
	routers := map[string]*route.Router{}
	for _, to := range sinks {
		routers[to.Config.Name] = route.New(to.Config, s.stream.Created, to.Settings)
	}
	now := time.Now()
	return s.pages.Sift(ctx, ">", func(e ledger.Entry[route.Page]) bool {
		router := routers[readerOf(e.Key)]
		return router == nil || e.Err != nil || router.Needs(e.Value, 0, now)
	})
}

// makeRoom does not wait out the time for which the state of a removed sink is kept.
func (s *Service) makeRoom(ctx context.Context) {
	s.makingRoom.Do(func() {
		if err := s.clean(ctx, time.Now(), true); err != nil {
			s.log.Warn("cannot remove the state of removed sinks", "error", err)
		}
	})
}

func readerOf(key string) string {
	reader, _, _ := strings.Cut(key, ".")
	return reader
}

// clean removes the state of readers that nobody has run for long. For a full bucket, it is enough that no emitter lists the sink.
func (s *Service) clean(ctx context.Context, now time.Time, full bool) error {
	cursors, err := s.ledger.Cursors.Entries(ctx, ">")
	if err != nil {
		return err
	}
	inUse := map[string]bool{ledger.SinkLists: true}
	s.mu.Lock()
	for name := range s.sinks {
		inUse[name] = true
	}
	s.mu.Unlock()
	for _, c := range cursors {
		keep := keepForeign
		if c.Value != nil && c.Value.Sink != "" && c.Value.Home == s.stream.Home {
			keep = keepRemoved
		}
		if c.Value != nil && full {
			for _, listed := range c.Value.Sinks {
				inUse[listed] = true
			}
			if c.Value.Sink != "" {
				keep = 0
			}
		}
		reader := readerOf(c.Key)
		inUse[reader] = inUse[reader] || c.Value == nil || now.Sub(c.Value.At) < keep
	}
	for reader, used := range inUse {
		if used {
			continue
		}
		if err := s.pages.Remove(ctx, reader+".>"); err != nil {
			return err
		}
		if err := s.ledger.Cursors.Remove(ctx, reader+".>"); err != nil {
			return err
		}
		s.log.Info("removed the state of a sink that is no longer used", "sink", reader)
	}
	return s.cleanSinkLists(ctx, cursors, now)
}

// cleanSinkLists removes those of the clusters whose emitters have long written nothing.
func (s *Service) cleanSinkLists(ctx context.Context, cursors []ledger.Entry[ledger.Cursor], now time.Time) error {
	active := map[string]bool{s.stream.Home: true}
	for _, c := range cursors {
		if c.Value != nil && now.Sub(c.Value.At) < keepForeign {
			active[c.Value.Home] = true
		}
	}
	for _, c := range cursors {
		if readerOf(c.Key) == ledger.SinkLists && c.Value != nil && !active[c.Value.Home] {
			if err := s.ledger.Cursors.Remove(ctx, c.Key); err != nil {
				return err
			}
		}
	}
	return nil
}
