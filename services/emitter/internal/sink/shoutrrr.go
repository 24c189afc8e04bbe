package sink

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/matrix"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/specialized/generic"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// shoutrrr posts each notice through the library of that name.
//
// The library's services keep one message's parameters and headers for the next, so each send gets a new one.
type shoutrrr struct {
	writer
	shoutrrrService
	url   url.URL
	words urlWords
	// session holds the one service that is kept: Matrix with a password, where a new one would log in as a new device.
	// It holds nil before the login, and is empty during a send. It is nil for every other URL.
	session chan types.Service
}

func newShoutrrr(s *setup) Sender {
	raw := s.secret("url", s.URL)
	name, u, err := policy.ParseShoutrrrURL(raw)
	if err != nil {
		s.fail("url", err)
		return nil
	}
	s.secrets.addURL(u)
	boundDefaultClient()
	out := &shoutrrr{writer: s.writer, shoutrrrService: shoutrrrServices[name], url: *u, words: wordsOf(u)}
	if name == "matrix" && u.User.Username() != "" {
		out.session = make(chan types.Service, 1)
		out.session <- nil
	}
	if err := contained(out.check); err != nil {
		s.fail("url", fmt.Errorf("%s does not take it: %s", name, out.words.hide(err.Error())))
	}
	return out
}

// check contacts nobody.
func (s *shoutrrr) check() error {
	if s.session != nil {
		return new(matrix.Config).SetURL(new(s.url))
	}
	service, err := s.open()
	if hook, ok := service.(*generic.Service); ok && err == nil && hook.Config.Template != "" && !strings.EqualFold(hook.Config.Template, "json") {
		return errors.New("the only template is JSON; for a body of your own, use type: webhook")
	}
	return err
}

func (s *shoutrrr) open() (service types.Service, err error) {
	service, u := s.create(), new(s.url)
	if hook, ok := service.(*generic.Service); ok && strings.Contains(u.Scheme, "+") {
		if u, err = hook.GetConfigURLFromCustom(u); err != nil {
			return nil, err
		}
	}
	return service, service.Initialize(u, nil)
}

func (s *shoutrrr) message(n Notice) message.Message {
	return s.compose(n, message.Limit{Size: s.size, Cost: func(text string) int { return len(fencedMarks.Replace(text)) }})
}

func (s *shoutrrr) Send(ctx context.Context, n Notice) (Handle, error) {
	m := s.message(n)
	params := types.Params{}
	if s.titled {
		params[types.TitleKey] = m.Title
	}
	if s.linkKey != "" && len(m.Links) > 0 && !s.url.Query().Has(s.linkKey) {
		params[s.linkKey] = m.Links[0].URL
	}
	bounded, cancel := context.WithTimeout(ctx, n.wait)
	defer cancel()
	watch := &answerWatch{ctx: bounded}
	// The library takes no context, so it runs apart from Send, which can give up on it.
	done := make(chan error, 1)
	go func() { done <- contained(func() error { return s.post(bounded, watch, s.word(m), params) }) }()
	select {
	case err := <-done:
		if err == nil {
			return "", nil
		}
		if bounded.Err() == nil {
			return "", watch.failure(err, s.words)
		}
	case <-bounded.Done():
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	return "", noAnswer(n.wait)
}

func (s *shoutrrr) post(ctx context.Context, watch *answerWatch, text string, params types.Params) error {
	var service, keep types.Service
	if s.session != nil {
		select {
		case service = <-s.session:
		case <-ctx.Done():
			return ctx.Err()
		}
		defer func() { s.session <- keep }()
	}
	if service == nil {
		var err error
		if service, err = s.open(); err != nil {
			return err
		}
		lendClient(service, watch)
	}
	err := service.Send(text, &params)
	// A session may have been logged out. One that only met a failure of the network is still good.
	if _, unreachable := errors.AsType[*url.Error](err); err == nil || unreachable {
		keep = service
	}
	return err
}

// contained turns a panic into an error. The library has some: for an empty Matrix room, and when Zulip cannot be reached.
func contained(call func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("shoutrrr failed without a reason; check the url, and that the service can be reached")
		}
	}()
	return call()
}
