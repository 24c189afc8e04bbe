package ledger

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Mute is a silence that is ready for many events.
type Mute struct {
	client.Silence
	Matcher *policy.Matcher
}

// NewMute prepares a silence.
func NewMute(s client.Silence) *Mute { return &Mute{s, MatchOf(s.Match).Compile()} }

// SilenceSet holds silences that are in force together.
type SilenceSet []*Mute

// ActiveSilences returns those in force now.
func (l *Ledger) ActiveSilences(ctx context.Context) (SilenceSet, error) {
	all, err := l.Silences(ctx)
	var set SilenceSet
	now := time.Now()
	for _, s := range all {
		if s.ExpiresAt.After(now) {
			set = append(set, NewMute(s))
		}
	}
	return set, err
}

// Muting returns the silences that mute the event between them, with the help of any excludes. It is empty if they
// leave some of the event uncovered. Of two that cover the same, it takes the one that lasts longer.
func (set SilenceSet) Muting(e event.Event, excludes ...*policy.Matcher) []client.Silence {
	var concerned SilenceSet
	for _, m := range set {
		if m.Matcher.Concerns(e) {
			concerned = append(concerned, m)
		}
	}
	slices.SortFunc(concerned, func(a, b *Mute) int { return cmp.Or(b.ExpiresAt.Compare(a.ExpiresAt), cmp.Compare(a.ID, b.ID)) })
	matchers := slices.Clone(excludes)
	for _, m := range concerned {
		matchers = append(matchers, m.Matcher)
	}
	used, muted := policy.Covering(matchers, e)
	var silences []client.Silence
	for _, i := range used {
		if muted && i >= len(excludes) {
			silences = append(silences, concerned[i-len(excludes)].Silence)
		}
	}
	return silences
}

// Touching returns the silences that cover any of the event, whether or not it is muted.
func (set SilenceSet) Touching(e event.Event) (silences []client.Silence) {
	for _, m := range set {
		if used, _ := policy.Covering([]*policy.Matcher{m.Matcher}, e); len(used) > 0 {
			silences = append(silences, m.Silence)
		}
	}
	return silences
}
