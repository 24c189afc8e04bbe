package deliver

import (
	"context"
	"fmt"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

var errNoPage = fmt.Errorf("%w: the message belongs to no open page", ledger.ErrConflict)

// AckPage acknowledges the members of the stored page that a sink's handle belongs to, and no other incident. It works on
// any replica, and a request with an ID counts once. It returns ledger.ErrConflict if the page has ended.
func (s *Service) AckPage(ctx context.Context, sinkName string, handle sink.Handle, r ledger.AckRequest) (client.Ack, error) {
	members, err := s.aimAtPage(ctx, sinkName, handle, &r)
	if err != nil {
		return client.Ack{}, err
	}
	return s.ledger.Acknowledge(ctx, members, r)
}

// UnackPage undoes AckPage.
func (s *Service) UnackPage(ctx context.Context, sinkName string, handle sink.Handle, r ledger.AckRequest) error {
	members, err := s.aimAtPage(ctx, sinkName, handle, &r)
	if err != nil {
		return err
	}
	return s.ledger.Unacknowledge(ctx, members, r)
}

// aimAtPage returns a page's members. If it is an outage's, it makes the request reach those that join it later.
func (s *Service) aimAtPage(ctx context.Context, sinkName string, handle sink.Handle, r *ledger.AckRequest) ([]*event.Incident, error) {
	pages, err := s.pages.Values(ctx, sinkName+".>")
	if err != nil {
		return nil, err
	}
	name, members := route.MembersOf(pages, handle)
	if name == "" {
		return nil, errNoPage
	}
	if len(members) > 1 {
		r.Reach = &ledger.AckReach{Page: ledger.PageName(sinkName, name)}
	}
	return members, nil
}
