package deliver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
)

const (
	// searchTimeout is enough for a stream that holds nothing but resolves.
	searchTimeout = 5 * time.Minute
	// For incidents on more subjects than maxSearched, the resolves of every namespace are read.
	maxSearched = 16
)

var errSearched = errors.New("the search is over")

// findEnded returns those of the listed incidents whose resolve is in the stream.
func (s *Service) findEnded(ctx context.Context, listed []route.Item) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	wanted, ended, subjects := map[string]bool{}, map[string]bool{}, resolveSubjects(listed)
	for _, item := range listed {
		wanted[item.Event.Incident.ID] = true
	}
	js := s.stream.Bus.JS
	// A consumer may be put on a replica that is behind, so only the leader can say where the search ends.
	last, err := bus.LastSequence(ctx, js, bus.EventsStream, subjects...)
	if err != nil || last == 0 {
		return ended, err
	}
	searching, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err = eventstream.Follower{
		Subjects: subjects, Background: true, Start: func(uint64) {},
		Handle: func(_ context.Context, msg jetstream.Msg, meta *jetstream.MsgMetadata) {
			var resolve struct {
				Data struct {
					ID string `json:"id"`
				} `json:"data"`
			}
			// The lanes set aside an event that cannot be read.
			if json.Unmarshal(msg.Data(), &resolve) == nil && wanted[resolve.Data.ID] {
				ended[resolve.Data.ID] = true
			}
			if meta.Sequence.Stream >= last {
				stop(errSearched)
			}
		},
		Monitor: func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		},
	}.Run(searching, js)
	if cause := context.Cause(searching); !errors.Is(cause, errSearched) {
		return nil, fmt.Errorf("search stream %s for resolves: %w", bus.EventsStream, errors.Join(err, cause))
	}
	return ended, nil
}

func resolveSubjects(listed []route.Item) []string {
	subjects := map[string]bool{}
	for _, item := range listed {
		subjects[bus.EventSubject(event.Event{Type: event.TypeResolved, Incident: item.Event.Incident}, item.Partition)] = true
	}
	if len(subjects) > maxSearched {
		return []string{bus.AllResolves}
	}
	return slices.Collect(maps.Keys(subjects))
}
