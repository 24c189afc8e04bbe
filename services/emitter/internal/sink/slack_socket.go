package sink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gorilla/websocket"

	"github.com/crashfeed/crashfeed/services/internal/await"
)

const (
	// echoWithin is how long Slack waits for the echo of an envelope.
	echoWithin = 3 * time.Second
	// A connection that has answered no ping for socketSilence is dead, although nothing may have closed it.
	socketPingEvery = 10 * time.Second
	socketSilence   = 30 * time.Second
	// socketLinger is how long a connection is still read after Slack has said that it will end. Slack gives ten seconds' notice.
	socketLinger = 15 * time.Second
	// maxEnvelopeBytes is far more than a click takes, with the message that it quotes.
	maxEnvelopeBytes = 1 << 20

	minSocketPause = 250 * time.Millisecond
	maxSocketPause = time.Minute
)

// slackApp is what it takes to open a Socket Mode connection.
type slackApp struct {
	header http.Header
	dialer websocket.Dialer
}

func newSlackApp(s *setup) *slackApp {
	if s.AppToken.IsZero() {
		return nil
	}
	return &slackApp{
		header: slackHeader(s.headerValue("appToken", s.AppToken)),
		dialer: websocket.Dialer{Proxy: s.proxy(), TLSClientConfig: s.tlsConfig()},
	}
}

type slackEnvelope struct {
	Type    string          `json:"type,omitempty"`
	ID      string          `json:"envelope_id"`
	Reason  string          `json:"reason,omitempty"`
	Payload json.RawMessage `json:"payload,omitempty"`
}

// Listen keeps a connection to Slack until ctx ends. It calls state with nil whenever it has connected, and with the reason
// whenever it cannot or has been cut off. It calls clicked, which must not block, once Slack has had its echo.
func (b *Buttons) Listen(ctx context.Context, state func(error), clicked func(Click)) {
	var connections sync.WaitGroup
	defer connections.Wait()
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = minSocketPause, maxSocketPause
	for {
		bot, secrets := b.bot()
		socket, err := bot.connect(ctx, b.timeout())
		began := time.Now()
		if err == nil {
			state(nil)
			// The next connection is made while this one lingers, so that no click falls between them.
			over := make(chan error, 1)
			connections.Go(func() { serveSocket(ctx, socket, over, clicked) })
			err = <-over
		}
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			state(secrets.publicError(err))
		}
		if time.Since(began) > maxSocketPause {
			pace.Reset()
		}
		if !await.Sleep(ctx, max(pace.NextBackOff(), RetryAfter(err))) {
			return
		}
	}
}

// connect returns a connection on which Slack has said hello.
func (s *slackBot) connect(ctx context.Context, wait time.Duration) (*websocket.Conn, error) {
	address, err := s.socketURL(ctx, wait)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	socket, response, err := s.app.dialer.DialContext(ctx, address, http.Header{"User-Agent": {"crashfeed"}})
	if err != nil && response != nil {
		return nil, fmt.Errorf("open the socket: HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	} else if err != nil {
		return nil, fmt.Errorf("open the socket: %w", withoutURL(err))
	}
	socket.SetReadLimit(maxEnvelopeBytes)
	keep := context.AfterFunc(ctx, func() { _ = socket.Close() })
	var first slackEnvelope
	err = socket.ReadJSON(&first)
	switch {
	case !keep():
		err = fmt.Errorf("no hello on the socket within %s", wait)
	case err != nil:
		err = fmt.Errorf("no hello on the socket: %w", err)
	case first.Type != "hello":
		err = disconnected(first.Reason)
	default:
		return socket, nil
	}
	_ = socket.Close()
	return nil, err
}

// socketURL asks for an address, which holds a ticket and is good for one connection.
func (s *slackBot) socketURL(ctx context.Context, wait time.Duration) (string, error) {
	const method = "apps.connections.open"
	body, err := s.send(ctx, request{to: s.api.JoinPath(method), header: s.app.header, wait: wait}, []byte("{}"))
	if err != nil {
		return "", fmt.Errorf("%s: %w", method, err)
	}
	var reply struct{ URL, Error string }
	if json.Unmarshal(body, &reply) == nil && reply.Error != "" {
		return "", fmt.Errorf("%s: %s (appToken must be an app-level token, xapp-, with connections:write)", method, reply.Error)
	}
	if u, err := url.Parse(reply.URL); err != nil || u.Scheme != "wss" && (u.Scheme != "ws" || s.api.Scheme != "http") {
		return "", errors.New(method + ": the reply names no wss:// address")
	}
	return reply.URL, nil
}

func disconnected(reason string) error {
	if reason == "link_disabled" {
		return errors.New("the app has Socket Mode turned off")
	}
	return fmt.Errorf("the socket was disconnected: %s", reason)
}

// serveSocket reads a connection to its end, and closes it. It says once, on over, that another is needed: with nil if that is routine.
func serveSocket(ctx context.Context, socket *websocket.Conn, over chan<- error, clicked func(Click)) {
	var pings sync.WaitGroup
	defer pings.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pings.Go(func() {
		// A ping that cannot be written shows as a read that times out.
		for await.Sleep(ctx, socketPingEvery) {
			_ = socket.WriteControl(websocket.PingMessage, nil, time.Now().Add(echoWithin))
		}
		_ = socket.Close()
	})
	lingering := false
	alive := func(string) error {
		if lingering {
			return nil
		}
		return socket.SetReadDeadline(time.Now().Add(socketSilence))
	}
	socket.SetPongHandler(alive)
	for {
		envelope, err := nextEnvelope(socket, alive)
		switch {
		case err != nil:
			if !lingering {
				over <- fmt.Errorf("the socket broke: %w", err)
			}
			return
		case envelope.Type == "interactive":
			if click, ours := clickOf(envelope); ours {
				clicked(click)
			}
		case envelope.Type == "disconnect" && !lingering:
			lingering = true
			_ = socket.SetReadDeadline(time.Now().Add(socketLinger))
			if envelope.Reason != "warning" && envelope.Reason != "refresh_requested" {
				err = disconnected(envelope.Reason)
			}
			over <- err
		}
	}
}

// nextEnvelope echoes every envelope, since Slack shows an error for one that it hears nothing of. A frame that is none comes back empty.
func nextEnvelope(socket *websocket.Conn, alive func(string) error) (envelope slackEnvelope, err error) {
	if err := alive(""); err != nil {
		return envelope, err
	}
	_, frame, err := socket.ReadMessage()
	if err == nil && json.Unmarshal(frame, &envelope) == nil && envelope.ID != "" {
		// The click counts even if the echo fails. The next read then finds the connection broken.
		_ = socket.SetWriteDeadline(time.Now().Add(echoWithin))
		if socket.WriteJSON(slackEnvelope{ID: envelope.ID}) != nil {
			_ = socket.Close()
		}
	}
	return envelope, err
}
