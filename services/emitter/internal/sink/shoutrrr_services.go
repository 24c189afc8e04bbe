package sink

import (
	"crypto/tls"
	"net/http"
	"sync"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/lark"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/matrix"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/rocketchat"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/signal"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/wecom"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/zulip"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/bark"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/gotify"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/ifttt"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/join"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/ntfy"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/pushbullet"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/pushover"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/specialized/generic"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/specialized/notifiarr"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"

	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// shoutrrrService is what the library does not say of a service.
type shoutrrrService struct {
	create func() types.Service
	// size is the most bytes in a message.
	size int
	word func(message.Message) string
	// titled is true if it takes the title as a parameter, and linkKey names the parameter for what a tap opens.
	titled  bool
	linkKey string
}

// The services are imported one by one. The library's router would link them all, and hides why it refuses a URL.
var shoutrrrServices = map[string]shoutrrrService{
	"bark":       {create: func() types.Service { return new(bark.Service) }, size: 2500, word: bodyText, titled: true, linkKey: "url"},
	"generic":    {create: func() types.Service { return new(generic.Service) }, size: 4000, word: message.Message.String, titled: true},
	"gotify":     {create: func() types.Service { return new(gotify.Service) }, size: 4000, word: bodyText, titled: true},
	"ifttt":      {create: func() types.Service { return new(ifttt.Service) }, size: 4000, word: message.Message.String},
	"join":       {create: func() types.Service { return new(join.Service) }, size: 1000, word: bodyText, titled: true},
	"lark":       {create: func() types.Service { return new(lark.Service) }, size: 4000, word: chatText},
	"matrix":     {create: func() types.Service { return new(matrix.Service) }, size: 4000, word: chatText},
	"notifiarr":  {create: func() types.Service { return new(notifiarr.Service) }, size: 2000, word: fencedText},
	"ntfy":       {create: func() types.Service { return new(ntfy.Service) }, size: 3500, word: bodyText, titled: true, linkKey: "click"},
	"pushbullet": {create: func() types.Service { return new(pushbullet.Service) }, size: 4000, word: bodyText, titled: true},
	"pushover":   {create: func() types.Service { return new(pushover.Service) }, size: 1024, word: bodyText, titled: true},
	"rocketchat": {create: func() types.Service { return new(rocketchat.Service) }, size: 4000, word: fencedText},
	"signal":     {create: func() types.Service { return new(signal.Service) }, size: 2000, word: message.Message.String},
	"wecom":      {create: func() types.Service { return new(wecom.Service) }, size: 2000, word: chatText},
	"zulip":      {create: func() types.Service { return new(zulip.Service) }, size: 4000, word: fencedText},
}

// bodyText is for a service that shows the title itself. None takes an empty message.
func bodyText(m message.Message) string {
	if body := m.Body(); body != "" {
		return body
	}
	return m.Title
}

// chatText is for a service that shows plain text, but finds mentions in it.
func chatText(m message.Message) string {
	return withLinks(m, func(s string) string { return keepWords(defuseMentions(s)) })
}

// fencedText is for Markdown. Its dialects agree on no escape but the code block.
func fencedText(m message.Message) string {
	return withLinks(m, func(s string) string { return fenced(escapeFenced(s)) })
}

// withLinks keeps the links out of the escaping, so that they can be followed.
func withLinks(m message.Message, escape func(string) string) string {
	links := m.Links
	m.Links = nil
	out := escape(m.String())
	for _, link := range links {
		out += "\n" + link.Name + ": " + link.URL
	}
	return out
}

// boundDefaultClient is for the many services that use the default client and take no other. Without it, a request that
// Send gave up on would stay for ever, and a redirect would turn a message into a GET that counts as delivered.
//
// It changes the whole process, so it waits for the first shoutrrr sink. Nothing else in crashfeed may use that client.
var boundDefaultClient = sync.OnceFunc(func() {
	http.DefaultClient.Timeout = maxWait
	http.DefaultClient.CheckRedirect = func(_ *http.Request, via []*http.Request) error {
		if via[0].Method != http.MethodGet || len(via) >= maxRedirects {
			return errRedirect
		}
		return nil
	}
})

const maxRedirects = 10

// lendClient replaces the HTTP clients that can be replaced. Those of ntfy and Gotify would ignore HTTPS_PROXY, and leave a
// connection open after every message.
func lendClient(service types.Service, watch *answerWatch) {
	client := func(skipVerify bool) *http.Client {
		watch.next = &http.Transport{
			Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true,
			TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: skipVerify}, //nolint:gosec // The URL asks for it.
		}
		return &http.Client{Transport: watch, CheckRedirect: func(*http.Request, []*http.Request) error { return errRedirect }}
	}
	switch service := service.(type) {
	case *ntfy.Service:
		service.SetHTTPClient(client(service.Config.DisableTLSVerification))
	case *gotify.Service:
		*service.GetHTTPClient() = *client(service.Config.InsecureSkipVerify)
	case *pushover.Service:
		service.Client = client(false)
	case *rocketchat.Service:
		service.Client = client(false)
	}
}
