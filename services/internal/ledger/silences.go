package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	maxSilences     = 1000
	maxSilenceSpan  = 365 * day
	maxAuthorBytes  = 200
	maxCommentBytes = 2000
	maxMatchBytes   = 4000
	// keepExpired lets "why was I not told?" be answered for as long as the events are kept.
	keepExpired = 7 * day
)

// MatchOf returns a silence's matcher in the form that can be evaluated.
func MatchOf(m client.Matcher) policy.Match {
	return policy.Match{
		Clusters: m.Clusters, Namespaces: m.Namespaces, Workloads: m.Workloads, Containers: m.Containers,
		Labels: m.Labels, Causes: m.Causes, Exact: m.Exact, Stored: true,
	}
}

// AddSilence checks and stores a silence, and returns it with its id. A zero StartsAt is now.
func (l *Ledger) AddSilence(ctx context.Context, s client.Silence) (client.Silence, error) {
	now := time.Now().UTC()
	if s.StartsAt.IsZero() {
		s.StartsAt = now
	}
	if err := checkSilence(s, now); err != nil {
		return client.Silence{}, fmt.Errorf("%w silence: %w", ErrInvalid, err)
	}
	if err := l.makeRoomForSilence(ctx, now); err != nil {
		return client.Silence{}, err
	}
	s.ID = strings.ToLower(rand.Text()[:12])
	return s, l.silences.Put(ctx, s.ID, storeSilence(s))
}

func checkSilence(s client.Silence, now time.Time) error {
	match := MatchOf(s.Match)
	if err := match.Validate(); err != nil {
		return fmt.Errorf("match.%w", err)
	}
	switch {
	case match.IsZero():
		return fmt.Errorf("match is empty; to mute everything, match the clusters %q", "*")
	case len(match.String()) > maxMatchBytes:
		return fmt.Errorf("match is over %d bytes", maxMatchBytes)
	case strings.TrimSpace(s.Author) == "":
		return errors.New("author is empty; say who asks for the silence")
	case len(s.Author) > maxAuthorBytes:
		return fmt.Errorf("author is too long; %d plain letters fit", maxAuthorBytes)
	case len(s.Comment) > maxCommentBytes:
		return fmt.Errorf("comment is too long; %d plain letters fit", maxCommentBytes)
	case !s.ExpiresAt.After(now) || !s.ExpiresAt.After(s.StartsAt):
		return fmt.Errorf("expiresAt %s is not in the future", s.ExpiresAt.Format(time.RFC3339))
	case s.ExpiresAt.Sub(now) > maxSilenceSpan:
		return fmt.Errorf("expiresAt is too far away; a silence lasts %d days at most", maxSilenceSpan/day)
	}
	return nil
}

// makeRoomForSilence reads the others only at a limit. It then removes those that ended first, enough for many more.
func (l *Ledger) makeRoomForSilence(ctx context.Context, now time.Time) error {
	crowded := func() (bool, error) {
		info, err := l.silences.info(ctx)
		// The last quarter is for expiring them, which writes each again.
		return err == nil && (info.State.Msgs >= maxSilences || info.Config.MaxBytes > 0 && int64(info.State.Bytes) > info.Config.MaxBytes/4*3), err
	}
	if full, err := crowded(); !full {
		return err
	}
	all, err := l.silences.Values(ctx, ">")
	if err != nil {
		return err
	}
	slices.SortFunc(all, func(a, b storedSilence) int { return a.ExpiresAt.Compare(b.ExpiresAt) })
	removed := 0
	for _, s := range all {
		if s.ExpiresAt.After(now) || removed >= maxSilences/10 {
			break
		}
		if err := l.silences.Remove(ctx, s.ID); err != nil {
			return err
		}
		removed++
	}
	if full, err := crowded(); !full {
		return err
	}
	return fmt.Errorf("%w silence: %d are in force, and there is no room for more; expire one first", ErrInvalid, len(all)-removed)
}

// Silences returns those in force and those that ended lately, newest first.
func (l *Ledger) Silences(ctx context.Context) ([]client.Silence, error) {
	stored, err := l.silences.Values(ctx, ">")
	all := make([]client.Silence, 0, len(stored))
	for _, s := range stored {
		if time.Since(s.ExpiresAt) <= keepExpired {
			all = append(all, s.public())
		}
	}
	slices.SortStableFunc(all, func(a, b client.Silence) int { return b.StartsAt.Compare(a.StartsAt) })
	return all, err
}

// SilencesAfter reports the silences that were added or changed after a revision, including all that have been accepted by now.
func (l *Ledger) SilencesAfter(ctx context.Context, revision uint64, changed func(Entry[client.Silence])) error {
	return l.silences.after(ctx, revision, publicSilences(changed))
}

// ExpireSilence ends a silence now, and records who did. One that has ended stays as it is.
func (l *Ledger) ExpireSilence(ctx context.Context, id, as string) (client.Silence, error) {
	expire := func(s *storedSilence) {
		if now := time.Now().UTC(); s.ExpiresAt.After(now) {
			s.ExpiresAt, s.ExpiredAs = now, as
		}
	}
	expired, err := l.silences.Change(ctx, id, expire)
	if bus.IsFull(err) {
		// The new time has more digits than the old one, so something else has to go.
		expired, err = l.silences.Change(ctx, id, func(s *storedSilence) {
			expire(s)
			s.Comment, s.Match, s.ExpiredAs = "", storedMatch{}, ""
		})
	}
	return expired.public(), err
}
