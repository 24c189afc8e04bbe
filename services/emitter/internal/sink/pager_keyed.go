package sink

import (
	"context"
	"fmt"
	"slices"
)

// alertAPI is a service whose alerts are named by dedupKey.
type alertAPI interface {
	// trigger opens an alert, or brings it up to date.
	trigger(ctx context.Context, n Notice, outage int) error
	resolve(ctx context.Context, n Notice, outage int) error
	// acknowledge does what the notice's Action says: Acknowledge or Unacknowledge.
	acknowledge(ctx context.Context, n Notice, outage int) error
}

// keyedPager keeps an alert for each page. Its handle is a pagerState.
type keyedPager struct{ alertAPI }

func (p keyedPager) Send(ctx context.Context, n Notice) (Handle, error) {
	switch {
	case n.Action == Acknowledge, n.Action == Unacknowledge:
		return n.Handle, p.acknowledgeAll(ctx, n)
	case n.Shared != nil && n.Action == Resolve:
		return "", p.resolve(ctx, n, 0)
	case n.Shared != nil:
		return "", p.trigger(ctx, n, 0)
	case n.Handle == resolvedHandle && n.Action != Resolve:
		return resolvedHandle, nil
	}
	state := pagerStateOf(n.Handle)
	if n.Action == Resolve {
		for _, outage := range state.opened(n) {
			if err := p.resolve(ctx, n, outage); err != nil {
				return "", err
			}
		}
		return resolvedHandle, nil
	}
	next := state.after(n)
	// The alert of an earlier outage goes first, so that a failure never repeats a trigger that was taken.
	if state.Outage != 0 && state.Outage != next.Outage {
		if err := p.resolve(ctx, n, state.Outage); err != nil {
			return "", err
		}
	}
	err := p.trigger(ctx, n, next.Outage)
	return next.handle(), err
}

// dedupKey names the incident's own alert, or that of one of its later outages.
func dedupKey(n Notice, outage int) string {
	if outage == 0 {
		return n.incidentKey()
	}
	return fmt.Sprintf("%s-down-%d", n.incidentKey(), outage)
}

// acknowledgeAll takes the incident's own alert, and that of its latest outage if there is one.
func (p keyedPager) acknowledgeAll(ctx context.Context, n Notice) error {
	for _, outage := range slices.Compact([]int{0, pagerStateOf(n.Handle).Outage}) {
		if err := p.acknowledge(ctx, n, outage); err != nil {
			return err
		}
	}
	return nil
}
