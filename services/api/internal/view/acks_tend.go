package view

import (
	"context"
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

const (
	spreadEvery = 500 * time.Millisecond
	tidyEvery   = time.Hour
	tendTimeout = time.Minute
)

// TendAcks passes the acks of outages on to their later members, and removes those of incidents that ended long ago,
// until ctx ends. It is the api's job, since an emitter that reads only some partitions cannot tell who is in an outage.
func (s *Sources) TendAcks(ctx context.Context) {
	warnings, tidiedAt := rate.Sometimes{Interval: time.Minute}, time.Now()
	var done spread
	await.Every(ctx, spreadEvery, func() {
		round, cancel := context.WithTimeout(ctx, tendTimeout)
		defer cancel()
		err := s.spreadAcks(round, &done)
		if now := time.Now(); now.Sub(tidiedAt) > tidyEvery {
			tidiedAt, err = now, s.Ledger.TidyAcks(round, now)
		}
		if err != nil && ctx.Err() == nil {
			warnings.Do(func() { s.Log.Warn("cannot bring the acks up to date; trying again", "error", err) })
		}
	})
}

// spread is what the last round that succeeded went by.
type spread struct {
	acks    ledger.Acks
	outages *history.Grouping
}

func (s *Sources) spreadAcks(ctx context.Context, done *spread) error {
	acks, err := s.Ledger.Acks(ctx)
	if err != nil || !acks.MaySpread() {
		return err
	}
	outages, err := s.allOutages(ctx)
	if err != nil || outages == done.outages && maps.Equal(acks, done.acks) {
		return err
	}
	seen := map[*outage.Outage]bool{nil: true}
	for id := range acks {
		if o := outages.Of(id); !seen[o] {
			seen[o] = true
			if err := s.Ledger.SpreadAcks(ctx, acks, ackGroup(o)); err != nil {
				return err
			}
		}
	}
	*done = spread{acks, outages}
	return nil
}
